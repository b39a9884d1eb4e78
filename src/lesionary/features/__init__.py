"""Label-free measurements of one lesion."""
