"""The reports of the task `tag`."""
