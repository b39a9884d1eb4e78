"""Resampling whose result at a place does not depend on the block that it is computed in."""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image

from lesionary.slides.levels import Box

# Pillow takes its source box in single precision, so one call for a block would round differently for each block.
# The result is therefore made of cells on a fixed grid, whose source edges are multiples of 1/64 pixel: any part of a
# cell then has a box that single precision holds exactly. Cells also stay in the processor's cache.
_CELL_PX = 256
_EDGE_STEPS = 64
_FILTER = Image.Resampling.BILINEAR
REACH_PX = 2  # No source pixel further than this from a result pixel's own area enters it, for ratios below 2.


def source_box(box: Box, ratio_xy: tuple[float, float]) -> Box:
    """The source pixels that `resampled` needs. A ratio is the number of source pixels in one of the result."""
    left, top = (math.floor(edge * ratio) - REACH_PX for edge, ratio in zip(box[:2], ratio_xy, strict=True))
    right, bottom = (math.ceil(edge * ratio) + REACH_PX for edge, ratio in zip(box[2:], ratio_xy, strict=True))
    return left, top, right, bottom


def resampled(source: np.ndarray, box: Box, ratio_xy: tuple[float, float]) -> np.ndarray:
    """The pixels of `box`, from those of its `source_box`, through an antialiasing triangle filter."""
    left, top, _, _ = source_box(box, ratio_xy)
    rgb = np.empty((box[3] - box[1], box[2] - box[0], 3), np.uint8)
    across = list(_cells(box[0], box[2], ratio_xy[0], left))
    for rows, source_rows, y0, y1 in _cells(box[1], box[3], ratio_xy[1], top):
        for columns, source_columns, x0, x1 in across:
            cell = Image.fromarray(np.ascontiguousarray(source[source_rows, source_columns]))
            width, height = columns.stop - columns.start, rows.stop - rows.start
            # In one call, the order of the two passes, and so their rounding, would depend on the cell's shape.
            cell = cell.resize((width, cell.height), _FILTER, (x0, 0, x1, cell.height))
            rgb[rows, columns] = np.asarray(cell.resize((width, height), _FILTER, (0, y0, width, y1)))
    return rgb


def _cells(start: int, stop: int, ratio: float, source_start: int) -> Iterator[tuple[slice, slice, float, float]]:
    """Along one axis: each cell's part of the result, its part of the source, and its exact edges within that."""
    for cell in range(start - start % _CELL_PX, stop, _CELL_PX):
        low, high = (round(edge * ratio * _EDGE_STEPS) / _EDGE_STEPS for edge in (cell, cell + _CELL_PX))
        first, last = max(cell, start), min(cell + _CELL_PX, stop)
        low, high = (low + (edge - cell) * (high - low) / _CELL_PX - source_start for edge in (first, last))
        taken = slice(max(math.floor(low) - REACH_PX, 0), math.ceil(high) + REACH_PX)
        yield slice(first - start, last - start), taken, low - taken.start, high - taken.start
