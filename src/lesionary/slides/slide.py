"""A slide: pixels at any scale."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lesionary.slides.levels import Box, Level, fill
from lesionary.slides.resampling import REACH_PX, resampled, source_box

_COARSER_ALLOWED = 1.05


@dataclass(frozen=True)
class Pixels:
    rgb: np.ndarray  # (y, x, 3) uint8.
    damaged: np.ndarray | None = None  # (y, x) bool: what a corrupt stored tile has spoilt. None if nothing is.


@dataclass(frozen=True, kw_only=True)
class Slide:
    """Reads from one thread at a time."""

    levels: Sequence[Level]  # The finest first.
    mpp: float | None = None
    mpp_source: str = ""
    is_plain: bool = False  # A picture, not a scan.
    scanned_from_px: tuple[int, int] = (0, 0)  # Where the scanned area begins; some viewers count from there.
    notes: tuple[str, ...] = ()
    close: Callable[[], None] = lambda: None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def size_px(self) -> tuple[int, int]:
        """Width and height at full resolution."""
        return self.levels[0].size_px

    def size_at(self, downsample: float) -> tuple[int, int]:
        """Width and height in pixels of that scale, counting those whose centre is on the slide."""
        width, height = (max(math.ceil(side / downsample - 0.5), 1) for side in self.size_px)
        return width, height

    def read(self, x: int, y: int, width: int, height: int, *, downsample: float) -> Pixels:
        """All four are in pixels of the scale that is `downsample` times coarser than full resolution.

        What hangs over the slide's edge has the background's colour.
        """
        return self._read(self._levels_for(downsample)[0], (x, y, x + width, y + height), downsample)

    def overview(self, downsample: float) -> Pixels:
        """The whole slide. Damage to a coarse level, where one tile covers much, is mended from finer ones."""
        coarsest, *finer = self._levels_for(downsample)
        whole = self._read(coarsest, (0, 0, *self.size_at(downsample)), downsample)
        for level in finer:
            if whole.damaged is not None and whole.damaged.any():
                rows, columns = (np.flatnonzero(whole.damaged.any(axis=axis)).tolist() for axis in (1, 0))
                patch = self._read(level, (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1), downsample)
                part = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
                mended = whole.damaged[part] & (True if patch.damaged is None else ~patch.damaged)
                whole.rgb[part][mended], whole.damaged[part][mended] = patch.rgb[mended], False
        return whole if whole.damaged is not None and whole.damaged.any() else Pixels(whole.rgb)

    def _levels_for(self, downsample: float) -> list[Level]:
        """Those that are fine enough, the coarsest first."""
        coarse = [level for level in self.levels[1:] if max(self._steps(level)) <= downsample * _COARSER_ALLOWED]
        return [*reversed(coarse), self.levels[0]]

    def _steps(self, level: Level) -> tuple[float, float]:
        """Full-resolution pixels in one of the level's, along x and y. Sizes are rounded, so whole steps are tried."""
        (width, height), (own_width, own_height) = self.size_px, level.size_px
        step = max(self.size_px) / max(level.size_px)
        for whole in (2 ** round(math.log2(step)), round(step)):
            if abs(width / whole - own_width) <= 1 and abs(height / whole - own_height) <= 1:
                return whole, whole
        return width / own_width, height / own_height

    def _read(self, level: Level, box: Box, downsample: float) -> Pixels:
        inside = _clipped(box, self.size_at(downsample))
        if inside == box:
            return self._read_inside(level, box, downsample)
        rgb, damaged = np.empty((box[3] - box[1], box[2] - box[0], 3), np.uint8), None
        fill(rgb, level.background)
        if inside[0] < inside[2] and inside[1] < inside[3]:
            pixels, part = self._read_inside(level, inside, downsample), _within(inside, box)
            rgb[part] = pixels.rgb
            if pixels.damaged is not None:
                damaged = np.zeros(rgb.shape[:2], bool)
                damaged[part] = pixels.damaged
        return Pixels(rgb, damaged)

    def _read_inside(self, level: Level, box: Box, downsample: float) -> Pixels:
        step_x, step_y = self._steps(level)
        # Halving is nearly free while decoding, and leaves the filter a ratio below 2.
        shrink = 2 ** max(math.floor(math.log2(downsample / min(step_x, step_y) * _COARSER_ALLOWED)), 0)
        ratio_x, ratio_y = ratios = downsample / step_x / shrink, downsample / step_y / shrink
        is_exact = math.isclose(ratio_x, 1, rel_tol=1e-7) and math.isclose(ratio_y, 1, rel_tol=1e-7)
        rgb, spoilt = _with_edges_repeated(level, box if is_exact else source_box(box, ratios), shrink)
        if not is_exact:
            rgb = resampled(rgb, box, ratios)
        if not spoilt:
            return Pixels(rgb)
        damaged, reach = np.zeros(rgb.shape[:2], bool), 0 if is_exact else REACH_PX - 1
        for left, top, right, bottom in spoilt:
            low = math.floor((left - reach) / ratio_x + 1e-6), math.floor((top - reach) / ratio_y + 1e-6)
            high = math.ceil((right + reach) / ratio_x - 1e-6), math.ceil((bottom + reach) / ratio_y - 1e-6)
            damaged[_within((*low, *high), box)] = True
        return Pixels(rgb, damaged if damaged.any() else None)


def _with_edges_repeated(level: Level, box: Box, shrink: int) -> tuple[np.ndarray, list[Box]]:
    """A filter that reached past the edge into background would draw a pale frame around every picture."""
    width, height = (math.ceil(side / shrink) for side in level.size_px)
    left, top, right, bottom = _clipped(box, (width, height))
    left, top = min(left, width - 1), min(top, height - 1)
    rgb, damaged = level.read((left, top, right, bottom), shrink)
    if (left, top, right, bottom) != box:
        margins = (max(top - box[1], 0), box[3] - bottom), (max(left - box[0], 0), box[2] - right), (0, 0)
        rgb = np.pad(rgb, margins, "edge")[max(box[1] - top, 0) :, max(box[0] - left, 0) :]
    return rgb, damaged


def _clipped(box: Box, size_px: tuple[int, int]) -> Box:
    return max(box[0], 0), max(box[1], 0), min(box[2], size_px[0]), min(box[3], size_px[1])


def _within(part: Box, whole: Box) -> tuple[slice, slice]:
    """The rows and columns of `whole`'s array that `part` covers."""
    left, top, right, bottom = (max(edge - whole[index % 2], 0) for index, edge in enumerate(part))
    return slice(top, bottom), slice(left, right)
