"""Hand-made colour and texture features of tiles, which need no pretrained weights."""

import numpy as np

_CHANNELS = ("darkness", "red-green", "blue-yellow")
_FROM_RGB = np.array([[-1, -1, -1], [3, -3, 0], [-1.5, -1.5, 3]], np.float32).T / (3 * 255)
_PERCENTILES = (5, 25, 50, 75, 95)
_OCTAVES = 4
_RING = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))
_PATTERN_OCTAVES = 2
_FLAT_WITHIN = 0.01  # JPEG noise on glass is no pattern.
_TILES_AT_A_TIME = 16

COLOUR_TEXTURE_NAMES = (
    *(f"{channel}, {name}" for name in ("SD", *(f"percentile {q}" for q in _PERCENTILES)) for channel in _CHANNELS),
    *(
        f"{name}, octave {octave}"
        for octave in range(_OCTAVES)
        for name in (*(f"{one} edges" for one in _CHANNELS), "alignment")
    ),
    *(f"{count} darker neighbours, octave {octave}" for octave in range(_PATTERN_OCTAVES) for count in range(9)),
)


def colour_texture(rgb: np.ndarray) -> np.ndarray:
    """From (tile, y, x, RGB), at least 32 pixels square, to (tile, feature). Flips and quarter turns change little."""
    starts = range(0, len(rgb), _TILES_AT_A_TIME)
    return np.concatenate([_measured(rgb[start : start + _TILES_AT_A_TIME]) for start in starts]).astype(np.float32)


def _measured(rgb: np.ndarray) -> np.ndarray:
    octaves = [np.ascontiguousarray(np.moveaxis(rgb @ _FROM_RGB, -1, 1))]  # (tile, channel, y, x)
    for _ in range(_OCTAVES - 1):
        last = octaves[-1]
        rows = last[:, :, :-1:2] + last[:, :, 1::2]
        octaves.append((rows[..., :-1:2] + rows[..., 1::2]) / 4)
    values = np.sort(octaves[1].reshape(len(rgb), 3, -1))
    parts = [values.std(axis=2), *(values[..., q * values.shape[2] // 100] for q in _PERCENTILES)]
    for picture in octaves:
        down, across = np.diff(picture, axis=2)[..., :-1], np.diff(picture, axis=3)[:, :, :-1]
        yy, xx, xy = (np.mean(one, axis=(2, 3)) for one in (down**2, across**2, down * across))
        parts += [np.sqrt(xx + yy), (np.hypot(xx - yy, 2 * xy) / (xx + yy + 1e-6))[:, :1]]
    for darkness in (picture[:, 0] for picture in octaves[:_PATTERN_OCTAVES]):
        centre = darkness[:, 1:-1, 1:-1] + _FLAT_WITHIN
        darker = np.zeros(centre.shape, np.uint8)
        for y, x in _RING:
            darker += darkness[:, y : y + centre.shape[1], x : x + centre.shape[2]] > centre
        parts.append(np.array([np.bincount(tile.ravel(), minlength=9) / tile.size for tile in darker]))
    return np.hstack(parts)
