"""The one report builder, and the parts that all tasks share."""
