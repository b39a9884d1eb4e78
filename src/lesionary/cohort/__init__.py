"""The validated table of cases."""
