"""The report sections of the tasks that answer with a class."""
