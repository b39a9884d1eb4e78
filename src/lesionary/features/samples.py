"""The pixels that trained networks see. A case's several images or segments become channels."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from lesionary.features.base import Features, Featuriser
from lesionary.images.intensity import WINDOW, to_unit_range
from lesionary.images.lesion import Lesion
from lesionary.sampling.channels import CELL_PX
from lesionary.sampling.crops import cut_crop
from lesionary.sampling.slices import evenly_spaced_slices
from lesionary.sampling.voxels import draw_voxels, patches_at
from lesionary.store.cache import Cache

CUBE_SLACK_PX = 2  # Kept around a cube, for random shifts.


class _Windowed(Featuriser):
    version: Literal[1] = 1
    window_hu: tuple[float, float] = WINDOW["CT"]
    seconds_per_case: ClassVar[float] = 0.01

    def unit_values(self, lesion: Lesion) -> np.ndarray:
        return to_unit_range(lesion.filled, self.window_hu if lesion.modality == "CT" else WINDOW[lesion.modality])


class SliceStack(_Windowed):
    """(slice, view, [grey, mask], y, x): a square around the lesion's box plus 10%, on evenly spaced slices."""

    kind: Literal["slice stack"] = "slice stack"
    slices: int = Field(ge=1, le=200)
    side_px: int = Field(64, ge=2 * CELL_PX, le=256, multiple_of=CELL_PX)

    def measure(self, views: list[Lesion], cache: Cache) -> Features:
        return Features(values=np.stack([self._stack(view) for view in views], axis=1).astype(np.float16))

    def _stack(self, lesion: Lesion) -> np.ndarray:
        values, side = self.unit_values(lesion), 1.1 * lesion.extent_zyx[1:].max()

        def square(plane: np.ndarray) -> np.ndarray:
            return cut_crop(plane, lesion.spacing_zyx[1:], lesion.centre_zyx[1:], side, self.side_px)

        indices = evenly_spaced_slices(lesion, self.slices)
        return np.array([(square(values[index]), square(lesion.mask[index]) >= 0.5) for index in indices])


class VoxelPatches(_Windowed):
    """(voxel, view, flattened patch), at the scan's own resolution."""

    kind: Literal["voxel patches"] = "voxel patches"
    voxels: int = Field(ge=1, le=100_000)
    side_px: int = Field(ge=3, le=31)
    seed: int

    def measure(self, views: list[Lesion], cache: Cache) -> Features:
        # One seed for all views, so that phases on one grid give the same voxels.
        drawn = [draw_voxels(view.mask, self.voxels, np.random.default_rng(self.seed)) for view in views]
        return Features(values=np.stack([self.patches(*pair) for pair in zip(views, drawn, strict=True)], axis=1))

    def patches(self, lesion: Lesion, voxels_zyx: np.ndarray) -> np.ndarray:
        return patches_at(self.unit_values(lesion), voxels_zyx, self.side_px).astype(np.float16)


class Cube(_Windowed):
    """(view, z, y, x) in 256 grey levels: an isotropic cube on the lesion's centre, with slack around it."""

    kind: Literal["cube"] = "cube"
    side_px: int = Field(ge=16, le=128, multiple_of=8)
    voxel_mm: float = Field(gt=0)

    def measure(self, views: list[Lesion], cache: Cache) -> Features:
        side_px = self.side_px + 2 * CUBE_SLACK_PX
        cubes = [
            cut_crop(self.unit_values(view), view.spacing_zyx, view.centre_zyx, side_px * self.voxel_mm, side_px)
            for view in views
        ]
        return Features(values=np.rint(255 * np.stack(cubes)).astype(np.uint8))
