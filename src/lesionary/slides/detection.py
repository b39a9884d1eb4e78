"""Tells tissue from glass, ink and dirt in a slide's overview.

Tissue has colour, or a dense web of fine dark lines: fat and silver stains may have only that. Shadows and a scanner's
borders have neither.
"""

import numpy as np
from scipy import ndimage

from lesionary.slides.ink import ink_mask
from lesionary.slides.levels import Colour
from lesionary.slides.morphology import closed, eroded, grown, odd_side, parts_with, with_holes_filled
from lesionary.slides.slide import Pixels
from lesionary.slides.tissue import MASK_MPP

# In grey levels of 255. Chroma is the brightest channel less the darkest.
_FAINT_CHROMA = 8
_CLEAR_CHROMA = 14
_LINE_DEPTHS = (3, 10)  # How much darker than its sides a line must be, on the cleanest glass and on the noisiest.
_MOST_GLASS_CHROMA = 30
_DARKEST_GLASS = 150

_LINE_PX = 5
_JPEG_REACH_PX = 15
_GAP_UM = 70.0
_WEB_WIDTH_UM = 200.0
_LEAST_WEB_DENSITY = 0.15
_LARGEST_FILLED_HOLE_UM2 = 40_000.0  # A large fat cell.
_SMALLEST_PIECE_UM2 = 10_000.0
_SMALLEST_COLOURLESS_PIECE_UM2 = 250_000.0


def tissue_mask(overview: Pixels, mpp: float, background: Colour) -> np.ndarray:
    """(y, x) bool, from an overview at `mpp`."""
    red, green, blue = _on_white(overview.rgb, background)
    darkest = np.minimum(np.minimum(red, green), blue)
    # A grey border gets a colour when tinted glass is made white.
    chroma = np.minimum(_chroma(red, green, blue), _chroma(*overview.rgb.transpose(2, 0, 1)))
    no_ink = ~ink_mask(red, green, blue, mpp)
    # JPEG smears a little of a strong colour over the glass beside it, and leaves ripples there.
    reach_px, shade = odd_side(min(_JPEG_REACH_PX, 2 * _GAP_UM / mpp) - 1), 255 - darkest
    is_own = (shade >= grown(shade, reach_px) // 6) & (shade >= grown(shade, 3) // 2) & no_ink
    tinted = is_own & (chroma >= grown(chroma, reach_px) // 4)
    stained = tinted & (chroma >= _CLEAR_CHROMA + shade // 16)
    tinted = stained | (tinted & (chroma >= _FAINT_CHROMA) & (darkest > _DARKEST_GLASS))
    faint = tinted | (is_own & _lines(green, mpp))

    def pixels(area_um2: float, most_share: float) -> float:
        return min(area_um2 / mpp**2, most_share * faint.size)  # A cropped region has room only for small pieces.

    # Faint marks count only where they cover an area. Scratches, dust and a coverslip's edge do not.
    largest_hole = pixels(max(_LARGEST_FILLED_HOLE_UM2, (12 * mpp) ** 2), 0.01)
    joined = closed(faint, odd_side(min(_GAP_UM / mpp, 2 * _LINE_PX)))
    spanned = with_holes_filled(joined, largest_hole)
    window_px = odd_side(max(_WEB_WIDTH_UM / mpp, 8))
    least_density = _LEAST_WEB_DENSITY * min(mpp / MASK_MPP, 1)  # Lines are a pixel wide, however small that is.
    marks_and_cells = faint | (spanned & ~joined)
    is_dense = ndimage.uniform_filter(marks_and_cells * np.uint8(255), window_px) >= 255 * least_density
    web_px = min(window_px, odd_side(_WEB_WIDTH_UM / MASK_MPP))
    web = grown(eroded(spanned & is_dense, web_px), web_px + odd_side(window_px / 2) - 1) & spanned
    mask = with_holes_filled(web | closed(stained, 3), largest_hole) & no_ink
    smallest, smallest_colourless = pixels(_SMALLEST_PIECE_UM2, 0.002), pixels(_SMALLEST_COLOURLESS_PIECE_UM2, 0.02)
    mask = parts_with(mask, tinted, smallest) | parts_with(mask, mask, smallest_colourless)
    if overview.damaged is not None:  # Damage beside tissue counts as tissue, so that it is reported as missing.
        mask |= parts_with(overview.damaged, grown(mask, 3), 1)
    return mask


def _chroma(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> np.ndarray:
    chroma: np.ndarray = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    return chroma


def _lines(values: np.ndarray, mpp: float) -> np.ndarray:
    depths = closed(values, _LINE_PX) - values
    rows, columns = (length // 16 for length in depths.shape)
    block_means = depths[: rows * 16, : columns * 16].reshape(rows, 16, columns, 16).mean(axis=(1, 3))
    noise = np.percentile(block_means, 15) if block_means.size else 0
    # Small pixels average less noise away.
    least = np.clip(max(4 * noise, _LINE_DEPTHS[0] * MASK_MPP / mpp), *_LINE_DEPTHS)
    return depths >= least


def _on_white(rgb: np.ndarray, background: Colour) -> list[np.ndarray]:
    """The channels as they would be if the glass were white. What was not scanned becomes glass."""
    channels = [np.ascontiguousarray(rgb[..., index]) for index in range(3)]
    is_scanned = (channels[0] != background[0]) | (channels[1] != background[1]) | (channels[2] != background[2])
    tables = np.minimum(np.arange(256) * 255 / _glass_colour(rgb, background)[:, None], 255).round().astype(np.uint8)
    return [
        np.where(is_scanned, table[channel], np.uint8(255)) for table, channel in zip(tables, channels, strict=True)
    ]


def _glass_colour(rgb: np.ndarray, background: Colour) -> np.ndarray:
    step = max(round((rgb.size / 200_000) ** 0.5), 1)
    everything = rgb[::step, ::step].reshape(-1, 3).astype(int)
    sample = everything[(np.ptp(everything, axis=1) <= _MOST_GLASS_CHROMA) & (everything.min(axis=1) >= _DARKEST_GLASS)]
    if len(sample) < 0.01 * len(everything):
        return np.full(3, 255.0)
    is_background = (sample == background).all(axis=1)
    if is_background.mean() > 0.05:
        # Either the glass is pure white, or it lies between unscanned areas. Then it is what is even and hardly pink.
        is_pink = np.minimum(sample[:, 0], sample[:, 2]) - sample[:, 1] >= _FAINT_CHROMA
        rest = sample[~is_background & ~is_pink & (np.ptp(sample, axis=1) < _CLEAR_CHROMA)]
        if len(rest) > 0.05 * len(sample) and np.ptp(np.percentile(rest[:, 1], [25, 75])) <= 5:
            sample = rest
    brightness = sample.sum(axis=1)
    return np.median(sample[brightness >= np.percentile(brightness, 60)], axis=0)
