"""A scan whose header has been read, and whose voxels are read on demand."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lesionary.errors import CaseError
from lesionary.geometry import Grid
from lesionary.images.intensity import Modality


@dataclass(frozen=True, kw_only=True)
class Volume:
    grid: Grid
    # Takes a range along z and returns those whole slices as (z, y, x): rescaled, with NaN for declared padding.
    read_slices: Callable[[slice], np.ndarray]
    has_scale: bool = True  # False when the file gives no spacing: `grid` then counts voxels.
    is_picture: bool = False  # PNG, JPEG and the like, which may be measured in pixels.
    is_flat: bool = False  # A 2D image, not a stack that happens to have one slice.
    modality: Modality | None = None
    series_uid: str | None = None
    frame_of_reference: str | None = None
    acquired_z: tuple[float, ...] = ()  # Where the scanner's slices lie, as indices. Empty means on the grid's.
    gaps_z: tuple[tuple[float, float], ...] = ()  # The acquired slices on either side of missing ones.
    inverted_from: float | None = None  # If the file holds a negative, the value that its own were subtracted from.
    notes: tuple[str, ...] = ()

    def read_all(self) -> np.ndarray:
        return self.read_slices(slice(0, self.grid.shape_zyx[0]))


def pick_volume(count: int, volume_index: int | None) -> int:
    """Choose along a fourth axis of length `count`."""
    if volume_index is None and count > 1:
        raise CaseError(f"it holds {count} volumes. Enter one, from 0 to {count - 1}, in the column 'volume_index'.")
    if not 0 <= (volume_index or 0) < count:
        raise CaseError(f"it has no volume {volume_index}. Enter 0 to {count - 1} in the column 'volume_index'.")
    return volume_index or 0
