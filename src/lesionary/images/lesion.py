"""A lesion with its neighbourhood: what every method starts from."""

from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field
from scipy import ndimage

from lesionary.geometry import Box, bounding_box
from lesionary.images.intensity import Modality
from lesionary.store.records import Array, Record

Unit = Literal["mm", "px"]
Marker = Literal["mask", "box", "point", "whole image"]


class Scale(Record):
    """What must be alike for two images' measurements to be comparable."""

    unit: Unit
    is_flat: bool
    modality: Modality

    def __str__(self) -> str:
        kind = {"other": "", "8-bit": "8-bit "}.get(self.modality, f"{self.modality} ")
        return f"{kind}{'2D images' if self.is_flat else 'volumes'} in {'mm' if self.unit == 'mm' else 'pixels'}"


class LesionFacts(Record):
    """What was read, as `check` reports it."""

    scale: Scale
    marker: Marker
    image_size_xyz: tuple[int, ...]
    spacing_xyz: tuple[float, ...]
    mask_voxels: int
    mask_size: float  # A volume, or an area for a 2D image, in the scale's unit.
    mask_mean: float  # Before standardising.
    pixel_hash: str
    series_uid: str | None
    notes: tuple[str, ...]

    @property
    def equivalent_diameter(self) -> float:
        """Of the sphere, or in 2D the circle, of the lesion's size."""
        return (
            (4 * self.mask_size / np.pi) ** (1 / 2) if self.scale.is_flat else (6 * self.mask_size / np.pi) ** (1 / 3)
        )


class Context(Record):
    """`values` (standardised, complete) is (slice, y, x): below, through and above the lesion, which is centred."""

    values: Array
    extent_yx_px: tuple[float, float]  # Of the lesion's box.
    place_yx: tuple[float, float]  # Of the lesion in its whole slice, from 0 to 1.


class Lesion(Record):
    """`values` (standardised, NaN where nothing was measured) and `mask` are (z, y, x), upright, as acquired."""

    values: Array
    mask: Array
    spacing_zyx: tuple[float, float, float]
    facts: LesionFacts
    context: Context | None = Field(None, exclude_if=lambda context: context is None)  # Read only when asked for.

    @property
    def modality(self) -> Modality:
        return self.facts.scale.modality

    @cached_property
    def box(self) -> Box:
        box = bounding_box(self.mask)
        assert box is not None
        return box

    @cached_property
    def slice_areas_px(self) -> np.ndarray:
        return np.count_nonzero(self.mask, axis=(1, 2))

    @cached_property
    def largest_slice(self) -> int:
        largest = np.flatnonzero(self.slice_areas_px == self.slice_areas_px.max())
        return int(largest[len(largest) // 2])

    @cached_property
    def centre_zyx(self) -> np.ndarray:
        """The middle of the bounding box, as an index."""
        return np.array([(side.start + side.stop - 1) / 2 for side in self.box])

    @cached_property
    def extent_zyx(self) -> np.ndarray:
        return np.array([side.stop - side.start for side in self.box]) * self.spacing_zyx

    @cached_property
    def filled(self) -> np.ndarray:
        """`values` with each NaN replaced by the nearest measured value, for filters and networks."""
        missing = np.isnan(self.values)
        if not missing.any():
            return self.values
        nearest = ndimage.distance_transform_edt(missing, self.spacing_zyx, return_distances=False, return_indices=True)
        return self.values[tuple(nearest)]
