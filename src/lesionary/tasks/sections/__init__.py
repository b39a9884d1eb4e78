"""Report sections that any task can show."""
