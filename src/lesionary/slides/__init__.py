"""Whole slides and plain pictures, read at any scale, and the tissue on them."""
