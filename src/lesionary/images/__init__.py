"""Pixels at a physical scale: reading scans and finding the lesion in them."""
