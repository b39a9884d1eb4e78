"""Squares and cubes at a physical size."""

import numpy as np
from scipy import ndimage


def cut_crop(
    values: np.ndarray, spacing: tuple[float, ...], centre: np.ndarray, side: float, side_px: int
) -> np.ndarray:
    """Resample a square or cube of `side`, in the spacing's unit, around an index. Edge pixels repeat outward."""
    steps = side / side_px / np.asarray(spacing)
    values = values.astype(np.float32, copy=False)
    if steps.max() > 1.5:
        values = ndimage.gaussian_filter(values, np.maximum(steps - 1, 0) / 2, mode="nearest")  # Against aliasing.
    corner = centre - steps * (side_px - 1) / 2
    return ndimage.affine_transform(values, steps, corner, (side_px,) * values.ndim, order=1, mode="nearest")
