"""Generated images with a known truth, for demos and tests. None of it is patient data."""
