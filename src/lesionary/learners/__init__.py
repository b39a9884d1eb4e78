"""The Learn step: fits scores to training patients."""
