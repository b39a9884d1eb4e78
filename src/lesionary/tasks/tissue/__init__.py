"""The task `tissue`: which tissue is where."""
