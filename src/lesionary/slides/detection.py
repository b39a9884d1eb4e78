"""Tells tissue from glass, ink and dirt in a slide's overview.

Tissue has colour, or fine dark structure: fat and pale counterstains have only that. Shadows and a scanner's borders
have neither. Ink is told from tissue of its colour by being smooth.
"""

import numpy as np
from scipy import ndimage

from lesionary.slides.levels import Colour
from lesionary.slides.slide import Pixels

# In grey levels of 255.
_LEAST_CHROMA = 8
_CLEAR_CHROMA = 14
_LEAST_RIDGE = 5
_MOST_GLASS_CHROMA = 30
_DARKEST_GLASS = 150

_GAP_UM = 50.0
_LEAST_PALE_WIDTH_UM = 200.0
_LEAST_INK_WIDTH_UM = 50.0
_INK_FRINGE_UM = 24.0
_LARGEST_FILLED_HOLE_UM2 = 40_000.0  # A large fat cell.
_SMALLEST_PIECE_UM2 = 10_000.0
_MOST_INK_ROUGHNESS = 0.035


def tissue_mask(overview: Pixels, mpp: float, background: Colour) -> np.ndarray:
    """(y, x) bool, from an overview at `mpp`."""

    def side(length_um: float) -> int:
        return max(round(length_um / mpp / 2), 1) * 2 + 1

    red, green, blue = _on_white(overview.rgb, background)
    darkest = np.minimum(np.minimum(red, green), blue)
    chroma = np.maximum(np.maximum(red, green), blue) - darkest
    ink = _ink(red, green, blue, side(_LEAST_INK_WIDTH_UM), side(_INK_FRINGE_UM * 2))
    stained = (chroma >= _CLEAR_CHROMA + (255 - darkest) // 16) & ~ink
    ridges = _closed(darkest, 5) - darkest >= _LEAST_RIDGE
    faint = (ridges | ((chroma >= _LEAST_CHROMA) & (darkest > _DARKEST_GLASS))) & ~ink

    # Faint marks count only where they cover an area. Scratches, dust and a coverslip's edge do not.
    largest_hole = _LARGEST_FILLED_HOLE_UM2 / mpp**2
    area = _with_holes_filled(_closed(stained | faint, side(_GAP_UM)), largest_hole)
    mask = _opened(area, side(_LEAST_PALE_WIDTH_UM)) | _closed(stained, 3)
    mask = _with_holes_filled(mask, largest_hole) & ~ink
    mask &= ~_small_parts(mask, min(_SMALLEST_PIECE_UM2 / mpp**2, mask.size / 50))
    if overview.damaged is not None:  # Damage beside tissue counts as tissue, so that it is reported as missing.
        mask |= _parts_touching(overview.damaged, _grown(mask, 3))
    return mask


def _on_white(rgb: np.ndarray, background: Colour) -> list[np.ndarray]:
    """The channels as they would be if the glass were white. What was not scanned becomes glass."""
    glass = _glass_colour(rgb, background)
    channels = [np.ascontiguousarray(rgb[..., index]) for index in range(3)]
    is_scanned = (channels[0] != background[0]) | (channels[1] != background[1]) | (channels[2] != background[2])
    tables = np.minimum(np.arange(256) * 255 / glass[:, None], 255).round().astype(np.uint8)
    return [
        np.where(is_scanned, table[channel], np.uint8(255)) for table, channel in zip(tables, channels, strict=True)
    ]


def _glass_colour(rgb: np.ndarray, background: Colour) -> np.ndarray:
    step = max(round((rgb.size / 200_000) ** 0.5), 1)
    sample = rgb[::step, ::step].reshape(-1, 3).astype(int)
    sample = sample[(np.ptp(sample, axis=1) <= _MOST_GLASS_CHROMA) & (sample.min(axis=1) >= _DARKEST_GLASS)]
    is_background = (sample == background).all(axis=1)
    if is_background.mean() > 0.05 if len(sample) else False:
        # Either the glass is pure white, or it lies between unscanned areas. Then it is whatever else is not pink.
        is_pink = np.minimum(sample[:, 0], sample[:, 2]) - sample[:, 1] >= _LEAST_CHROMA // 2
        rest = sample[~is_background & ~is_pink]
        is_even = len(rest) > 0.1 * len(sample) and np.ptp(np.percentile(rest[:, 1], [25, 75])) <= _LEAST_RIDGE
        sample = rest if is_even else sample
    if not len(sample):
        return np.full(3, 255.0)
    brightness = sample.sum(axis=1)
    return np.median(sample[brightness >= np.percentile(brightness, 60)], axis=0)


def _ink(red: np.ndarray, green: np.ndarray, blue: np.ndarray, least_width: int, fringe: int) -> np.ndarray:
    """Smooth patches of black, blue, green or pure red, with their blurred edges."""
    r, g, b = (channel.astype(np.int16) for channel in (red, green, blue))
    brightest, darkest = np.maximum(np.maximum(r, g), b), np.minimum(np.minimum(r, g), b)
    is_black = (brightest < 130) & (brightest - darkest < 28)
    is_blue = (b - r > 40) & (r - g < (b - r) // 4)
    is_green = g - r > 20
    is_red = (r - g > 90) & (np.abs(b - g) < (r - g) // 4)  # Eosin lets much more blue than green through.
    ink = np.zeros(red.shape, bool)
    for candidates in (is_black, is_blue | is_green, is_red):
        if not (cores := _shrunk(candidates, least_width)).any():
            continue
        labels, count = ndimage.label(candidates)
        grey = (r + g + b).astype(np.float32) / 3
        roughness = np.abs(grey - ndimage.uniform_filter(grey, 3))[cores] / (255 - grey[cores])
        smooth, inner = (
            np.bincount(labels[cores], weights, count + 1) for weights in (roughness < _MOST_INK_ROUGHNESS, None)
        )
        is_ink = (smooth > 0.7 * inner) & (inner > 0.15 * np.bincount(labels.ravel(), minlength=count + 1))
        ink |= is_ink[labels]
    return _grown(ink, fringe) if ink.any() else ink


def _grown(values: np.ndarray, side: int) -> np.ndarray:
    return _swept(values, side, np.maximum)


def _shrunk(values: np.ndarray, side: int) -> np.ndarray:
    return _swept(values, side, np.minimum)


def _swept(values: np.ndarray, side: int, extreme: np.ufunc) -> np.ndarray:
    """The extreme of each square with an odd `side`. Doubling shifts are ten times faster than scipy's filters."""
    values, covered = np.pad(values, side // 2, "edge"), 1
    while covered < side:
        shift = min(covered, side - covered)
        values = extreme(values[shift:], values[:-shift])
        values = extreme(values[:, shift:], values[:, :-shift])
        covered += shift
    return values


def _closed(values: np.ndarray, side: int) -> np.ndarray:
    return _shrunk(_grown(values, side), side)


def _opened(values: np.ndarray, side: int) -> np.ndarray:
    return _grown(_shrunk(values, side), side)


def _small_parts(mask: np.ndarray, largest_px: float) -> np.ndarray:
    labels, _ = ndimage.label(mask)
    return mask & (np.bincount(labels.ravel()) < largest_px)[labels]


def _with_holes_filled(mask: np.ndarray, largest_px: float) -> np.ndarray:
    """Glass that reaches the slide's edge is no hole, however little of it there is."""
    glass = np.pad(~mask, 1, constant_values=True)
    labels, _ = ndimage.label(glass)
    is_hole = np.bincount(labels.ravel()) < largest_px
    is_hole[labels[0, 0]] = False
    return mask | is_hole[labels[1:-1, 1:-1]]


def _parts_touching(mask: np.ndarray, other: np.ndarray) -> np.ndarray:
    labels, _ = ndimage.label(mask)
    return np.isin(labels, np.unique(labels[mask & other]))
