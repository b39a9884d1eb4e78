"""Where the tiles of an image lie: all of its tissue, or a sample of what is labelled."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lesionary.annotations.grids import cover_shares
from lesionary.cohort.slide_reading import SlideReading
from lesionary.engine.tiling import Tiles
from lesionary.features.tiles import TileScale
from lesionary.store.cache import Cache
from lesionary.tasks.tissue.marks import Marks

LEAST_TISSUE_SHARE = 0.25
_LEAST_ANNOTATED_SHARE = 0.5
_NAMES_OF_GLASS = ("background", "blank", "empty", "glass")
_LARGEST_SINGLE_TILE = 1.5  # A plain picture of up to this many tiles' side is one tile.


@dataclass(frozen=True)
class LabelledTiles:
    centres_px: np.ndarray  # (tile, xy) at full resolution.
    covers: np.ndarray  # (tile, class): the share of the tile that each class takes.
    stands_for: np.ndarray  # How many tiles of the image, since not all are taken.

    def take(self, chosen: np.ndarray) -> "LabelledTiles":
        return LabelledTiles(self.centres_px[chosen], self.covers[chosen], self.stands_for[chosen])


def is_one_tile(reading: SlideReading, scale: TileScale) -> bool:
    return reading.is_plain and max(reading.size_px) <= _LARGEST_SINGLE_TILE * scale.side_px(reading.mpp)


def tiles_at(reading: SlideReading, scale: TileScale, centres_px: np.ndarray) -> Tiles:
    downsample = scale.downsample(reading.mpp)
    corners = np.round(centres_px / downsample - scale.input_px / 2).astype(int)
    return Tiles(reading, downsample, (scale.input_px,) * 2, corners)


def tissue_tiles(reading: SlideReading, scale: TileScale, cache: Cache) -> tuple[Tiles, np.ndarray]:
    """The tiles of a grid from (0, 0) that hold enough tissue, and the whole grid's (row, column) shares of it."""
    shares = reading.tissue(cache).shares(scale.side_px(reading.mpp))
    corners = np.argwhere(shares >= LEAST_TISSUE_SHARE)[:, ::-1] * scale.input_px
    return Tiles(reading, scale.downsample(reading.mpp), (scale.input_px,) * 2, corners), shares


def picture_tile(reading: SlideReading, scale: TileScale) -> np.ndarray:
    """The middle of a picture, mirrored outward if it is smaller than a tile."""
    downsample = scale.downsample(reading.mpp)
    with reading.open() as picture:
        size = np.array(picture.size_at(downsample))
        taken = np.minimum(size, scale.input_px)
        rgb = picture.read(*((size - taken) // 2).tolist(), *taken.tolist(), downsample=downsample).rgb
    lacking = (scale.input_px - taken)[::-1].tolist()
    return np.pad(rgb, [*((one // 2, one - one // 2) for one in lacking), (0, 0)], "symmetric") if any(lacking) else rgb


def labelled_tiles(
    reading: SlideReading, marks: Marks, classes: Sequence[str], scale: TileScale, most: int, cache: Cache
) -> LabelledTiles:
    """Tiles that overlap by half and are at least half annotated. Classes share the `most` that are taken evenly."""
    if is_one_tile(reading, scale):
        share_of = {name: 1 if area is None else area.area / math.prod(reading.size_px) for name, area in marks.items()}
        covers = np.array([[share_of.get(name, 0.0) for name in classes]])
        covers = covers[covers.sum(axis=1) >= _LEAST_ANNOTATED_SHARE]
        return LabelledTiles(np.tile(np.divide(reading.size_px, 2), (len(covers), 1)), covers, np.ones(len(covers)))

    step_px = scale.side_px(reading.mpp) / 2
    quarters = reading.tissue(cache).shares(step_px)
    tissue = _whole_tiles(quarters)
    of_class = {
        classes.index(name): tissue if area is None else _whole_tiles(cover_shares(area, step_px, quarters.shape))
        for name, area in marks.items()
    }
    rows, columns = np.nonzero(sum(of_class.values(), 0 * tissue) >= _LEAST_ANNOTATED_SHARE)
    covers = np.zeros((len(rows), len(classes)))
    for index, shares in of_class.items():
        covers[:, index] = shares[rows, columns]

    labels, on_tissue = covers.argmax(axis=1), tissue[rows, columns] >= LEAST_TISSUE_SHARE
    candidates = []
    for label in np.unique(labels):
        # An outline may stray over glass, which is never predicted and would be easy to get right.
        among = np.flatnonzero((labels == label) & (on_tissue | (classes[label].lower() in _NAMES_OF_GLASS)))
        candidates += [among] if among.size else []
    rng = np.random.default_rng(zlib.crc32(reading.key.encode()))
    stands_for = np.zeros(len(rows))
    for done, among in enumerate(sorted(candidates, key=len)):
        count = min(len(among), max((most - int((stands_for > 0).sum())) // (len(candidates) - done), 1))
        stands_for[rng.choice(among, count, replace=False)] = len(among) / count / 4  # Each place is in four tiles.
    taken = np.flatnonzero(stands_for)
    return LabelledTiles((np.column_stack([columns, rows])[taken] + 1) * step_px, covers[taken], stands_for[taken])


def _whole_tiles(quarters: np.ndarray) -> np.ndarray:
    return ((quarters[:-1, :-1] + quarters[1:, :-1] + quarters[:-1, 1:] + quarters[1:, 1:]) / 4).astype(np.float32)
