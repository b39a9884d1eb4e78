"""Which slices of a lesion to look at."""

import numpy as np

from lesionary.images.lesion import Lesion


def slices_by_volume(lesion: Lesion, count: int) -> np.ndarray:
    """The slices that split the lesion's volume evenly, so that its bulk counts for more than its tips."""
    share_below = np.cumsum(lesion.slice_areas_px) / lesion.slice_areas_px.sum()
    return np.searchsorted(share_below, (np.arange(count) + 0.5) / count)


def evenly_spaced_slices(lesion: Lesion, count: int) -> np.ndarray:
    """Exactly `count` of the slices that hold mask, from the first to the last, repeated if there are fewer."""
    if count == 1:
        return np.array([lesion.largest_slice])
    holding = np.flatnonzero(lesion.slice_areas_px)
    return holding[np.floor(np.arange(count) * (len(holding) - 1) / (count - 1) + 0.5).astype(int)]
