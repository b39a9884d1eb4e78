"""Finds pen marks. Trichrome and silver stains have the colours of ink, but ink is smooth."""

import numpy as np
from scipy import ndimage

from lesionary.slides.morphology import eroded, grown, odd_side, part_sizes, parts_with

_LEAST_WIDTH_PX = 5
_MOST_ROUGHNESS = 3  # Grey levels between a pixel and the mean around it.
_BLURRED_EDGE_PX = 7
_PALE_EDGE_UM = 150.0


def ink_mask(red: np.ndarray, green: np.ndarray, blue: np.ndarray, mpp: float) -> np.ndarray:
    """Black, blue, green and pure red strokes with their edges, from (y, x) channels in which glass is white."""
    r, g, b = (channel.astype(np.int16) for channel in (red, green, blue))
    brightest = np.maximum(np.maximum(r, g), b)
    is_black = (brightest < 130) & (brightest - np.minimum(np.minimum(r, g), b) < 28)
    is_blue_or_green = ((b - r > 40) & (r - g < (b - r) // 4)) | (g - r > 20)
    is_red = (r - g > 90) & (np.abs(b - g) < (r - g) // 4)  # Eosin lets much more blue than green through.
    ink, is_smooth = np.zeros(red.shape, bool), None
    # Only a share of a stroke need be smooth: the rest may lie over tissue, which shows through.
    for candidates, least_share in ((is_black, 0.3), (is_blue_or_green, 0.12), (is_red, 0.3)):
        if (inner := eroded(candidates, _LEAST_WIDTH_PX)).any():
            is_smooth = _smooth_places(r, g, b) if is_smooth is None else is_smooth
            labels, count = ndimage.label(candidates)
            whole, wide, smooth = (part_sizes(labels[part], count) for part in (candidates, inner, inner & is_smooth))
            # A fleck that happens to be smooth is no stroke, and neither is a lace of fibres around one.
            ink |= ((smooth > least_share * wide) & (wide > 0.15 * whole) & (smooth >= 40))[labels]
    if not ink.any():
        return ink
    pale_edge = grown(ink, odd_side(2 * _PALE_EDGE_UM / mpp)) & (g > r + 4) & (brightest > 200)
    return grown(parts_with(ink | pale_edge, ink, 1), _BLURRED_EDGE_PX)


def _smooth_places(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> np.ndarray:
    grey = (3 * red + 6 * green + blue) // 2  # Five times the luminance, which JPEG keeps best.
    return eroded(np.abs(grey - ndimage.uniform_filter(grey, 3)) <= 5 * _MOST_ROUGHNESS, 3)
