"""Operations on (y, x) masks and grey pictures. Neighbourhoods are squares with an odd side in pixels."""

import numpy as np
from scipy import ndimage


def odd_side(length_px: float) -> int:
    return max(round(length_px / 2), 1) * 2 + 1


def grown(values: np.ndarray, side: int) -> np.ndarray:
    return _swept(values, side, np.maximum)


def eroded(values: np.ndarray, side: int) -> np.ndarray:
    return _swept(values, side, np.minimum)


def closed(values: np.ndarray, side: int) -> np.ndarray:
    return eroded(grown(values, side), side)


def _swept(values: np.ndarray, side: int, extreme: np.ufunc) -> np.ndarray:
    """Shifts that double are many times faster than scipy's filters."""
    values, covered = np.pad(values, side // 2, "edge"), 1
    while covered < side:
        shift = min(covered, side - covered)
        values = extreme(values[shift:], values[:-shift])
        values = extreme(values[:, shift:], values[:, :-shift])
        covered += shift
    return values


def part_sizes(labels: np.ndarray, count: int) -> np.ndarray:
    """How often each of 0 to `count` occurs. `np.bincount` would first copy all labels into 64 bits."""
    sizes = np.zeros(count + 1, int)
    np.add.at(sizes, labels.ravel(), 1)
    return sizes


def parts_with(mask: np.ndarray, marks: np.ndarray, least_px: float) -> np.ndarray:
    """The connected parts of `mask` that hold at least `least_px` of `marks`."""
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    return mask & (part_sizes(labels[marks], count) >= least_px)[labels]


def with_holes_filled(mask: np.ndarray, largest_px: float) -> np.ndarray:
    """What reaches the picture's edge is no hole, however small."""
    labels, count = ndimage.label(np.pad(~mask, 1, constant_values=True))
    is_hole = part_sizes(labels, count) < largest_px
    is_hole[labels[0, 0]] = False
    return mask | is_hole[labels[1:-1, 1:-1]]
