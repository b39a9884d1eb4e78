"""The windows in which a field is searched."""

from dataclasses import dataclass

import numpy as np

from lesionary.features.fields import Field

_SIDE_STEP_PX = 16  # The networks' coarsest stride.


@dataclass(frozen=True)
class Windows:
    """Pixels are `downsample` times as large as the slide's."""

    downsample: float
    size_px: tuple[int, int]
    corners_px: np.ndarray  # (window, xy).


def windows_with_margins(field: Field, downsample: float, *, most_core_px: int, margin_px: int) -> Windows:
    """Cores of one size tile the field without waste, and each window adds a margin of context to its core."""
    low, extent = _span(field, downsample)
    low, extent = _in_step(low), extent + low - _in_step(low)
    counts = np.ceil(extent / most_core_px).astype(int)
    core = _whole_steps(extent / counts)
    corners = _touching(field, downsample, low + _grid(counts) * core, core)
    width, height = (core + 2 * margin_px).tolist()
    return Windows(downsample, (width, height), corners - margin_px)


def sliding_windows(field: Field, downsample: float, *, side_px: int, overlap: float, margin_px: int) -> Windows:
    """They reach `margin_px` beyond a region, whose objects may overhang it, and shrink to fit a small field."""
    low, extent = _span(field, downsample, margin_px)
    stride = max(round(side_px * (1 - overlap)), 1)
    size = np.minimum(_whole_steps(extent), side_px)
    counts = np.ceil(np.maximum(extent - size, 0) / stride).astype(int) + 1
    width, height = size.tolist()
    return Windows(downsample, (width, height), _touching(field, downsample, low + _grid(counts) * stride, size))


def _span(field: Field, downsample: float, margin_px: int = 0) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.nan_to_num(field.searched.bounds).reshape(2, 2) / downsample  # What is empty has no bounds.
    if margin_px:
        low, high = np.clip([low - margin_px, high + margin_px], 0, np.divide(field.reading.size_px, downsample))
    return np.floor(low).astype(int), np.maximum(np.ceil(high) - np.floor(low), 1)


def _in_step(corner_px: np.ndarray) -> np.ndarray:
    """With the network's stride, so that an object's score does not depend on where the windows lie."""
    return corner_px - corner_px % _SIDE_STEP_PX


def _whole_steps(lengths_px: np.ndarray) -> np.ndarray:
    return np.ceil(lengths_px / _SIDE_STEP_PX).astype(int) * _SIDE_STEP_PX


def _grid(counts: np.ndarray) -> np.ndarray:
    return np.indices(counts.tolist()).reshape(2, -1).T


def _touching(field: Field, downsample: float, corners: np.ndarray, size: np.ndarray) -> np.ndarray:
    import shapely

    shapely.prepare(field.searched)
    return corners[
        shapely.intersects(field.searched, shapely.box(*np.hstack([corners, corners + size]).T * downsample))
    ]
