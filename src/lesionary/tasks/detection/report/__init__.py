"""The reports of `detect`."""
