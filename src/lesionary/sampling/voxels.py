"""Small in-plane patches around voxels of the lesion."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def quotas(areas: np.ndarray, total: int) -> np.ndarray:
    """Share `total` in proportion to `areas`; what rounding down leaves goes to the largest remainders."""
    whole, remainders = np.divmod(areas * total, areas.sum())
    whole[np.argsort(-remainders, kind="stable")[: total - whole.sum()]] += 1
    return whole


def draw_voxels(mask: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Exactly `count` (z, y, x) voxels of the mask, shared among slices by area; repeated only if it has fewer."""
    areas = np.count_nonzero(mask, axis=(1, 2))
    drawn = []
    for index, quota in enumerate(quotas(areas, count)):
        if quota:
            chosen = rng.choice(np.argwhere(mask[index]), quota, replace=bool(areas.sum() < count))
            drawn.append(np.column_stack([np.full(quota, index), chosen]))
    return np.concatenate(drawn)


def patches_at(values: np.ndarray, voxels_zyx: np.ndarray, side_px: int) -> np.ndarray:
    """Each voxel's neighbourhood in its slice, row by row, with edge pixels repeated past the image."""
    padded = np.pad(values, ((0, 0), *[(side_px // 2, (side_px - 1) // 2)] * 2), mode="edge")
    windows = sliding_window_view(padded, (side_px, side_px), axis=(1, 2))
    return windows[tuple(voxels_zyx.T)].reshape(len(voxels_zyx), -1)
