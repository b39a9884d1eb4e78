"""The task `tag`: body part, type and attributes."""
