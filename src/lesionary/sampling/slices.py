"""Square pictures cut from a lesion's slices."""

import numpy as np
from scipy import ndimage

from lesionary.images.lesion import Lesion


def slices_by_volume(lesion: Lesion, count: int) -> np.ndarray:
    """The slices that split the lesion's volume evenly, so that its bulk counts for more than its tips."""
    share_below = np.cumsum(lesion.slice_areas_px) / lesion.slice_areas_px.sum()
    return np.searchsorted(share_below, (np.arange(count) + 0.5) / count)


def cut_square(
    plane: np.ndarray, spacing_yx: tuple[float, ...], centre_yx: np.ndarray, side: float, side_px: int
) -> np.ndarray:
    """Resample a square of `side` (in the spacing's unit) around an index, repeating edge pixels past the plane."""
    steps = side / side_px / np.asarray(spacing_yx)
    plane = plane.astype(np.float32, copy=False)
    if steps.max() > 1.5:
        plane = ndimage.gaussian_filter(plane, np.maximum(steps - 1, 0) / 2, mode="nearest")  # Against aliasing.
    corner = centre_yx - steps * (side_px - 1) / 2
    return ndimage.affine_transform(plane, steps, corner, (side_px, side_px), order=1, mode="nearest")
