"""Where a slide's tissue is."""

import math
from typing import Self

import numpy as np
from PIL import Image

from lesionary.errors import CaseError
from lesionary.slides.slide import Pixels, Slide
from lesionary.store.records import Array, Record

MASK_MPP = 8.0  # The membranes of fat cells still show at this scale.
_SINGLE_TILE_PX = 256
_MOST_MASK_PIXELS = 3_000_000
_FEWEST_MASK_PIXELS = 150_000  # A small slide is looked at more closely.


class Tissue(Record):
    mask: Array  # (y, x) bool. Its pixel i spans i × downsample to (i + 1) × downsample at full resolution.
    downsample: float
    size_px: tuple[int, int]  # The slide's width and height, beyond which nothing counts.

    @classmethod
    def everywhere(cls, size_px: tuple[int, int]) -> Self:
        return cls(mask=np.ones((1, 1), bool), downsample=max(size_px), size_px=size_px)

    @classmethod
    def from_mask(cls, mask: np.ndarray, size_px: tuple[int, int]) -> Self:
        """From a (y, x) mask of any size that covers the whole slide."""
        (width, height), (rows, columns) = size_px, mask.shape
        if abs(rows - columns * height / width) > 0.02 * rows + 1 + height / width:
            raise CaseError(
                f"the mask is {columns:,} × {rows:,} pixels and the slide {width:,} × {height:,}, which is another "
                "shape. Give a mask of the whole slide, at any scale."
            )
        downsample = max(width / columns, math.sqrt(width * height / _MOST_MASK_PIXELS))
        size = max(round(width / downsample), 1), max(round(height / downsample), 1)
        small = np.asarray(Image.fromarray(mask * np.uint8(255)).resize(size, Image.Resampling.BOX)) > 127
        if not small.any():
            raise CaseError("the mask is empty. Tissue is whatever is not zero in it.")
        return cls(mask=small, downsample=downsample, size_px=size_px)

    @property
    def area_px(self) -> float:
        """In full-resolution pixels."""
        return float(self.areas_in(np.array([[0, 0, *self.size_px]]))[0])

    def shares(self, side_px: float) -> np.ndarray:
        """The share of tissue in each (row, column) of a grid from (0, 0), whose side is in full-resolution pixels."""
        x, y = (np.arange(math.ceil(length_px / side_px - 1e-9) + 1) * side_px for length_px in self.size_px)
        areas = np.diff(np.diff(self._area_up_to(x, y[:, None]), axis=0), axis=1)
        return (areas / side_px**2).round(7).clip(0, 1)

    def areas_in(self, boxes: np.ndarray) -> np.ndarray:
        """The tissue's area in each (left, top, right, bottom), all in full-resolution pixels."""
        return self._area_up_to(boxes[:, [2, 0, 0, 2]], boxes[:, [3, 1, 3, 1]]) @ [1, 1, -1, -1]

    def _area_up_to(self, x_px: np.ndarray, y_px: np.ndarray) -> np.ndarray:
        """The area between the origin and each point, which is exactly bilinear within a pixel of the mask."""
        rows, columns = self.mask.shape
        sums = np.zeros((rows + 1, columns + 1), np.int32)
        np.cumsum(self.mask.cumsum(axis=1, dtype=np.int32), axis=0, out=sums[1:, 1:])
        x, y = np.clip(x_px, 0, self.size_px[0]) / self.downsample, np.clip(y_px, 0, self.size_px[1]) / self.downsample
        column, row = np.minimum(x.astype(int), columns - 1), np.minimum(y.astype(int), rows - 1)
        above, below = (
            sums[at, column] * (1 + column - x) + sums[at, column + 1] * (x - column) for at in (row, row + 1)
        )
        area: np.ndarray = (above + (below - above) * (y - row)) * self.downsample**2
        return area

    def pieces(self) -> np.ndarray:
        """The mask with its separate pieces numbered from 1."""
        from scipy import ndimage

        labels: np.ndarray = ndimage.label(self.mask, np.ones((3, 3)))[0]
        return labels


def mask_downsample(slide: Slide) -> float:
    """A power of two, which pyramids and JPEG decoders give without resampling."""
    assert slide.mpp is not None
    pixels = math.prod(slide.size_px)
    wanted = min(round(math.log2(MASK_MPP / slide.mpp)), math.floor(math.log2(pixels / _FEWEST_MASK_PIXELS) / 2))
    return float(2 ** max(wanted, math.ceil(math.log2(pixels / _MOST_MASK_PIXELS) / 2), 0))


def find_tissue(slide: Slide, overview: Pixels | None = None) -> Tissue:
    """All of a picture or a single tile; else what is not glass, ink or dirt.

    A caller that has the slide's overview at `mask_downsample` spares reading it again.
    """
    if slide.is_plain or slide.mpp is None or max(slide.size_px) <= _SINGLE_TILE_PX:
        return Tissue.everywhere(slide.size_px)
    from lesionary.slides.detection import tissue_mask  # scipy is slow to load, and tile workers do without it.

    downsample = mask_downsample(slide)
    overview = overview or slide.overview(downsample)
    mask = tissue_mask(overview, slide.mpp * downsample, slide.levels[0].background)
    if not mask.any():
        if overview.damaged is not None:
            raise CaseError("no tissue can be read, and the file is damaged. Copy or export it again.")
        raise CaseError(
            "no tissue was found on the slide. If there is some, give a picture of it in the column 'mask'."
        )
    return Tissue(mask=mask, downsample=downsample, size_px=slide.size_px)
