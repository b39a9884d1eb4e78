"""A score of each tile, over the slide."""

import numpy as np
from PIL import ImageColor

from lesionary.cohort.slide_reading import SlideReading
from lesionary.features.tile_bags import TileBag
from lesionary.report.blocks import Overlay
from lesionary.report.pictures import to_jpeg
from lesionary.report.slide_maps import map_png
from lesionary.store.cache import Cache

_END_COLOURS = ("#0072b2", "#d55e00")


def bag_overlay(
    bag: TileBag,
    strengths: np.ndarray,
    reading: SlideReading,
    title: str,
    line: str,
    ends: tuple[str, str],
    cache: Cache,
) -> Overlay:
    """A heatmap of each tile's strength, from −1 to 1. `ends` names those two."""
    grid = np.pad(bag.grid(strengths), ((0, 1), (0, 1)), constant_values=np.nan)
    low, high = map(ImageColor.getrgb, _END_COLOURS)
    channels = [np.interp(np.nan_to_num(grid), (-1, 0, 1), (a, 255, b)) for a, b in zip(low, high, strict=True)]
    rgba = np.dstack([*channels, 255 * ~np.isnan(grid)]).astype(np.uint8)  # Opaque: the reader can fade the slide out.
    thumbnail = reading.thumbnail(cache)
    png = map_png(rgba, bag.spacing * bag.side_px, reading.size_px, thumbnail)
    return Overlay(to_jpeg(thumbnail), png, title, [line], list(zip(ends, _END_COLOURS, strict=True)))
