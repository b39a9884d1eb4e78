"""The sections of a report on risk."""
