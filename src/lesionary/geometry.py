"""Voxel grids in patient space. Arrays are indexed (z, y, x); positions are LPS (x, y, z)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lesionary.errors import CaseError

Box = tuple[slice, ...]

MAX_VOXELS = 2_000_000_000
ROUNDING_SKEW = 1e-3
_THICK_SLICE_RATIO = 1.5


@dataclass(frozen=True, eq=False)
class Grid:
    """`affine` takes a voxel's (z, y, x, 1) index to its centre's (x, y, z, 1) position, in mm or in pixels."""

    shape_zyx: tuple[int, ...]
    affine: np.ndarray

    def __post_init__(self) -> None:
        if not np.isfinite(self.affine).all() or abs(np.linalg.det(self.affine)) < 1e-15:
            raise CaseError("its header gives a zero or undefined voxel size. Export the file again.")
        if not 0 < math.prod(self.shape_zyx) <= MAX_VOXELS:
            size = " × ".join(map(str, self.shape_zyx[::-1]))
            raise CaseError(f"it has {size} voxels; the limits are 1 and {MAX_VOXELS:,}. Crop it around the lesion.")

    @classmethod
    def from_axes(
        cls, shape_zyx: Sequence[int], steps_zyx: np.ndarray, origin_lps: Sequence[float] | np.ndarray = (0, 0, 0)
    ) -> Grid:
        """Row i of `steps_zyx` is the move in patient space for one step along array axis i."""
        affine = np.eye(4)
        affine[:3, :3], affine[:3, 3] = np.transpose(steps_zyx), origin_lps
        return cls(tuple(int(length) for length in shape_zyx), affine)

    @classmethod
    def axial(cls, shape_zyx: Sequence[int], spacing_zyx: Sequence[float] = (1, 1, 1)) -> Grid:
        return cls.from_axes(shape_zyx, np.fliplr(np.diag(spacing_zyx)))

    @property
    def steps_zyx(self) -> np.ndarray:
        return self.affine[:3, :3].T

    @property
    def spacing_zyx(self) -> np.ndarray:
        return np.linalg.norm(self.steps_zyx, axis=1)

    @property
    def directions_zyx(self) -> np.ndarray:
        return self.steps_zyx / self.spacing_zyx[:, None]

    @property
    def skew(self) -> float:
        """The largest cosine between two axes: 0 for a rectangular grid."""
        return float(np.abs(self.directions_zyx @ self.directions_zyx.T - np.eye(3)).max())

    def to_lps(self, indices_zyx: np.ndarray) -> np.ndarray:
        return indices_zyx @ self.steps_zyx + self.affine[:3, 3]

    def to_index(self, positions_lps: np.ndarray) -> np.ndarray:
        return (positions_lps - self.affine[:3, 3]) @ np.linalg.inv(self.steps_zyx)

    def corners_lps(self) -> np.ndarray:
        """The eight outer corners, as (8, 3)."""
        return self.to_lps(np.array(list(itertools.product(*((-0.5, length - 0.5) for length in self.shape_zyx)))))

    def describe_extent(self) -> str:
        corners = self.corners_lps()
        spans = zip("xyz", corners.min(axis=0), corners.max(axis=0), strict=True)
        return ", ".join(f"{axis} {low:.1f} to {high:.1f}" for axis, low, high in spans)

    def crop(self, box: Box) -> Grid:
        origin = self.to_lps(np.array([side.start for side in box]))
        return Grid.from_axes([side.stop - side.start for side in box], self.steps_zyx, origin)

    def box_covering(self, positions_lps: np.ndarray, margin_zyx: np.ndarray | float = 0.0) -> Box | None:
        """The voxels that hold the positions, with a margin in the grid's unit; None if none is on the grid."""
        indices, margin = self.to_index(positions_lps), margin_zyx / self.spacing_zyx
        # The slack keeps a position on a voxel's face from being decided by rounding in the header.
        starts = np.maximum(np.floor(indices.min(axis=0) - margin + 0.5 + 0.01), 0).astype(int)
        stops = np.minimum(np.ceil(indices.max(axis=0) + margin + 0.5 - 0.01), self.shape_zyx).astype(int)
        return tuple(map(slice, starts.tolist(), stops.tolist())) if (starts < stops).all() else None

    def with_spacing(self, spacing_zyx: Sequence[float] | np.ndarray) -> Grid:
        steps = self.directions_zyx * np.asarray(spacing_zyx)[:, None]
        return Grid.from_axes(self.shape_zyx, steps, self.affine[:3, 3])

    def rectangular(self) -> Grid:
        """The smallest rectangular grid that has this one's slice planes and covers it."""
        along_z, along_y, along_x = self.steps_zyx
        basis, triangle = np.linalg.qr(np.transpose([along_x, along_y, along_z]))
        steps = (basis * np.diag(triangle)).T[::-1]
        indices = Grid.from_axes(self.shape_zyx, steps, self.affine[:3, 3]).to_index(self.corners_lps())
        starts, stops = np.floor(indices.min(axis=0) + 0.51), np.ceil(indices.max(axis=0) + 0.49)
        return Grid.from_axes((stops - starts).astype(int).tolist(), steps, starts @ steps + self.affine[:3, 3])

    def upright(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Reorder and flip `values` so that storage order does not matter; return them with their spacing.

        The axes come out nearest to superior, posterior and left. Thick slices stay on axis 0 whatever their plane.
        """
        order, flipped = self._upright_axes()
        return np.ascontiguousarray(np.flip(values, flipped).transpose(order)), self.spacing_zyx[order]

    def upright_grid(self) -> Grid:
        """The grid that `upright` leaves values on."""
        order, flipped = self._upright_axes()
        is_flipped, shape = np.isin(range(3), flipped), np.array(self.shape_zyx)
        steps = np.where(is_flipped[:, None], -self.steps_zyx, self.steps_zyx)
        return Grid.from_axes(shape[order].tolist(), steps[order], self.to_lps(is_flipped * (shape - 1)))

    def _upright_axes(self) -> tuple[list[int], tuple[int, ...]]:
        toward_zyx = self.directions_zyx[:, ::-1]
        order = list(max(itertools.permutations(range(3)), key=lambda axes: np.abs(toward_zyx[axes, [0, 1, 2]]).sum()))
        flipped = tuple(axis for goal, axis in enumerate(order) if toward_zyx[axis, goal] < 0)
        thickest = int(self.spacing_zyx.argmax())
        if self.spacing_zyx[thickest] > _THICK_SLICE_RATIO * np.median(self.spacing_zyx):
            order = [thickest, *(axis for axis in order if axis != thickest)]
        return order, flipped


def bounding_box(mask: np.ndarray) -> Box | None:
    """The box around the non-zero voxels of a (z, y, x) array; None if there are none."""
    slices = np.flatnonzero(mask.any(axis=(1, 2)))
    if not slices.size:
        return None
    shadow = np.asarray(mask[slices[0] : slices[-1] + 1].any(axis=0))
    spans = slices, np.flatnonzero(shadow.any(axis=1)), np.flatnonzero(shadow.any(axis=0))
    return tuple(slice(int(span[0]), int(span[-1]) + 1) for span in spans)


def resample(values: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Move `values` to another grid: masks by nearest neighbour, intensities linearly with NaN outside."""
    to_source = np.linalg.inv(source.affine) @ target.affine
    if values.dtype == bool:
        return ndimage.affine_transform(values, to_source, output_shape=target.shape_zyx, order=0, mode="grid-constant")
    moved = ndimage.affine_transform(values, to_source, output_shape=target.shape_zyx, order=1, mode="nearest")
    return np.where(resample(np.ones(values.shape, bool), source, target), moved, np.nan)
