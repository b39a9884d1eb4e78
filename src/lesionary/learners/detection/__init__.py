"""Learners that find objects in slides and pictures."""
