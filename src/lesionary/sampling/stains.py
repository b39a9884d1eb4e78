"""Colour of stained tissue: random changes for training, and Reinhard normalisation. Tiles are (tile, y, x, RGB)."""

from functools import lru_cache

import numpy as np
from PIL import Image, ImageFilter

# Optical densities of haematoxylin, eosin and DAB (Ruifrok and Johnston 2001).
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
_STAINS /= np.linalg.norm(_STAINS, axis=1, keepdims=True)
_DENSITY_OF_LEVEL = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)
_GLASS_FROM = 220  # In all three channels.
_TABLE_SIDE = 25
# A typical H&E slide. A constant, so that no patient has a say in it.
TYPICAL_STAIN_LAB = (55.0, 28.0, -14.0, 17.0, 10.0, 9.0)


def restained(rgb: np.ndarray, rng: np.random.Generator, hue_spread: float = 0.04) -> np.ndarray:
    """As another laboratory might have made them: other amounts and hues of each stain, and another lamp."""
    count = len(rgb)
    amounts = np.exp(rng.normal(0, 0.2, (count, 1, 1)) + rng.normal(0, 0.15, (count, 3, 1)))
    mixing = np.linalg.inv(_STAINS) @ (amounts * (_STAINS + rng.normal(0, hue_spread, (count, 3, 3))))
    densities = _DENSITY_OF_LEVEL[rgb].reshape(count, -1, 3) @ mixing.astype(np.float32)
    densities += rng.normal(0, 0.03, (count, 1, 3)).astype(np.float32)
    return _as_levels(256 * np.exp(-densities) - 1).reshape(rgb.shape)


def jittered(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Klimov et al.'s four changes: hue ±0.05, blur of σ ≤ 1.5 px, noise of SD ≤ 0.03 and contrast × 0.75 to 1.25."""
    changed = np.empty_like(rgb)
    for index, tile in enumerate(rgb):
        hsv = np.array(Image.fromarray(tile).convert("HSV"))
        hsv[..., 0] += np.uint8(round(256 * rng.uniform(-0.05, 0.05)) % 256)  # Hue wraps round, as uint8 does.
        picture = Image.frombytes("HSV", hsv.shape[1::-1], hsv.tobytes()).convert("RGB")
        values = np.asarray(picture.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.5))), np.float32)
        values = values.mean() + rng.uniform(0.75, 1.25) * (values - values.mean())
        changed[index] = _as_levels(values + 255 * rng.uniform(0, 0.03) * rng.standard_normal(tile.shape, np.float32))
    return changed


def lab_sums(rgb: np.ndarray) -> np.ndarray:
    """For each tile: the number of sampled tissue pixels, then the sums of L, a and b, then those of their squares."""
    from skimage.color import rgb2lab

    sampled = rgb[:, ::4, ::4].reshape(len(rgb), -1, 3)
    lab = rgb2lab(sampled)
    powers = np.concatenate([np.ones_like(lab[..., :1]), lab, lab**2], axis=2)
    return (powers * (sampled.min(axis=2, keepdims=True) < _GLASS_FROM)).sum(axis=1)


def lab_statistics(sums: np.ndarray) -> np.ndarray:
    """The means and then the standard deviations of L, a and b over tiles' `lab_sums`. NaN if they hold only glass."""
    count, *totals = sums.sum(axis=0)
    means, squares = np.split(np.array(totals) / (count or np.nan), 2)
    return np.concatenate([means, np.sqrt(np.maximum(squares - means**2, 1))])


def reinhard_normalised(rgb: np.ndarray, own: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """x' = (x − μ)·σ_ref/σ + μ_ref in Lab (Reinhard et al. 2001), given the slide's and the reference's statistics."""
    if np.isnan(own).any() or np.isnan(reference).any():
        return rgb
    in_a_column = Image.fromarray(rgb.reshape(-1, *rgb.shape[-2:]))
    return np.asarray(in_a_column.filter(_lookup_table(tuple(own), tuple(reference)))).reshape(rgb.shape)


@lru_cache(maxsize=64)
def _lookup_table(own: tuple[float, ...], reference: tuple[float, ...]) -> ImageFilter.Color3DLUT:
    """Looking colours up takes a tenth of the time of converting every pixel there and back."""
    from skimage.color import lab2rgb, rgb2lab

    colours = np.indices((_TABLE_SIDE,) * 3)[::-1].reshape(3, -1).T / (_TABLE_SIDE - 1)  # Red changes fastest.
    lab = (rgb2lab(colours) - own[:3]) * np.divide(reference[3:], own[3:]) + reference[:3]
    lab[:, 2] = np.minimum(lab[:, 2], (lab[:, 0] + 16) * 200 / 116 - 1e-6)  # Yellower than this is no colour.
    return ImageFilter.Color3DLUT(_TABLE_SIDE, lab2rgb(lab).astype(np.float32))


def _as_levels(values: np.ndarray) -> np.ndarray:
    return (values.clip(0, 255) + np.float32(0.5)).astype(np.uint8)
