"""Scored boxes: where they overlap, how they merge, and which annotated object each one hits."""
