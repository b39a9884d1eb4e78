"""Shapes drawn on slides and pictures: reading them, writing them for QuPath, and laying them on a grid of tiles."""
