"""Where a lesion is, in patient space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lesionary.errors import CaseError
from lesionary.geometry import Grid, bounding_box, resample

_MOST_LESION_VOXELS = 200_000_000


def check_lesion_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > _MOST_LESION_VOXELS:
        raise CaseError(f"the lesion's bounding box has more than {_MOST_LESION_VOXELS:,} voxels. Check the mask.")


@dataclass(frozen=True)
class Outline:
    """A non-empty mask, cut to its bounding box, on a grid of its own."""

    mask: np.ndarray
    grid: Grid
    notes: tuple[str, ...] = ()

    @classmethod
    def around(cls, mask: np.ndarray, grid: Grid, notes: tuple[str, ...] = ()) -> Self:
        box = bounding_box(mask)
        if box is None:
            raise CaseError("the mask is empty. Outline the lesion, or remove the row.")
        return cls(mask[box].copy(), grid.crop(box), notes)

    def on(self, grid: Grid) -> np.ndarray:
        """The mask on another grid. A lesion smaller than that grid's voxels keeps the voxels that it lies in."""
        mask = np.zeros(grid.shape_zyx, bool)
        box = grid.box_covering(self.grid.corners_lps())
        if box is not None:
            mask[box] = resample(self.mask, self.grid, grid.crop(box))
            if not mask[box].any():
                indices, on_grid = self._voxels_on(grid)
                mask[tuple(indices[on_grid].T)] = True
        return mask

    def share_outside(self, grid: Grid) -> float:
        corners = grid.to_index(self.grid.corners_lps())
        if ((corners > -0.51) & (corners < np.subtract(grid.shape_zyx, 0.49))).all():
            return 0.0
        return 1 - float(self._voxels_on(grid)[1].mean())

    def _voxels_on(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        indices = np.rint(grid.to_index(self.grid.to_lps(np.argwhere(self.mask)))).astype(int)
        return indices, ((indices >= 0) & (indices < grid.shape_zyx)).all(axis=1)
