"""Maps derived from grey pictures. Each takes and returns (..., y, x) in [0, 1]."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal

import numpy as np

Channel = Literal["raw", "lbp", "hog", "gradient"]

CELL_PX = 8
_ORIENTATIONS = 9
_CLOCKWISE = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))
_LARGEST_SOBEL = np.sqrt(20)  # gx = 4 allows gy = 2 at most, because the two kernels share their corners.


def _neighbours(pictures: np.ndarray) -> Callable[[int, int], np.ndarray]:
    padded = np.pad(pictures, [(0, 0)] * (pictures.ndim - 2) + [(1, 1), (1, 1)], mode="edge")
    height, width = pictures.shape[-2:]
    return lambda down, right: padded[..., 1 + down : 1 + down + height, 1 + right : 1 + right + width]


def local_binary_pattern(pictures: np.ndarray) -> np.ndarray:
    """A bit for each of the 8 neighbours that is at least as bright, clockwise from the top left."""
    at = _neighbours(pictures)
    return np.asarray(sum((at(*shift) >= pictures) * np.float32(2**bit / 255) for bit, shift in enumerate(_CLOCKWISE)))


def gradient_magnitude(pictures: np.ndarray) -> np.ndarray:
    at = _neighbours(pictures)
    across = sum(weight * (at(offset, 1) - at(offset, -1)) for offset, weight in ((-1, 1), (0, 2), (1, 1)))
    down = sum(weight * (at(1, offset) - at(-1, offset)) for offset, weight in ((-1, 1), (0, 2), (1, 1)))
    return np.hypot(across, down) / np.float32(_LARGEST_SOBEL)


def oriented_gradients(pictures: np.ndarray) -> np.ndarray:
    """HOG drawn back as a picture: in each cell, a line along each edge direction, as bright as its bin is full.

    All pictures are done at once, because scikit-image draws line by line, too slowly for every training batch.
    """
    at, (height, width) = _neighbours(pictures), pictures.shape[-2:]
    down, across = at(1, 0) - at(-1, 0), at(0, 1) - at(0, -1)
    bins = (np.arctan2(down, across) % np.pi * (_ORIENTATIONS / np.pi)).astype(int) % _ORIENTATIONS
    cells = np.arange(pictures.size // CELL_PX**2).reshape(-1, height // CELL_PX, width // CELL_PX)
    cell_of_pixel = cells.repeat(CELL_PX, axis=1).repeat(CELL_PX, axis=2).ravel()
    sums = np.bincount(
        cell_of_pixel * _ORIENTATIONS + bins.ravel(), np.hypot(down, across).ravel(), cells.size * _ORIENTATIONS
    )
    drawn = (sums.reshape(-1, _ORIENTATIONS).astype(np.float32) @ _strokes()).reshape(*cells.shape, CELL_PX, CELL_PX)
    drawn = drawn.transpose(0, 1, 3, 2, 4).reshape(pictures.shape)
    return drawn / np.maximum(drawn.max(axis=(-2, -1), keepdims=True), np.float32(1e-12))


@cache
def _strokes() -> np.ndarray:
    angles = (np.arange(_ORIENTATIONS)[:, None, None] + 0.5) * np.pi / _ORIENTATIONS
    down, across = np.indices((CELL_PX, CELL_PX)) - (CELL_PX - 1) / 2
    off_line_px = np.abs(down * np.sin(angles) + across * np.cos(angles))
    strokes = np.clip(1 - off_line_px, 0, 1) * (np.hypot(down, across) <= CELL_PX / 2)
    return strokes.reshape(_ORIENTATIONS, -1).astype(np.float32)


_MAPS: dict[Channel, Callable[[np.ndarray], np.ndarray]] = {
    "raw": np.asarray,
    "lbp": local_binary_pattern,
    "hog": oriented_gradients,
    "gradient": gradient_magnitude,
}


def derive_channels(pictures: np.ndarray, channels: Sequence[Channel]) -> np.ndarray:
    """From (..., y, x) to (..., channel, y, x)."""
    return np.stack([_MAPS[channel](pictures) for channel in channels], axis=-3)
