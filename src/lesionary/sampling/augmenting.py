"""Random changes to a batch that leave its labels true."""

import numpy as np


def flip_and_turn(batch: np.ndarray, rng: np.random.Generator, *, also_z: bool = False) -> np.ndarray:
    """Give each of (sample, ..., y, x) one of the square's eight flips and quarter turns."""
    changed = np.empty_like(batch)
    draws = rng.integers((4, 2, 1 + also_z), size=(len(batch), 3))
    for turns, mirror, upend in set(map(tuple, draws.tolist())):
        chosen = (draws == (turns, mirror, upend)).all(axis=1)
        changed[chosen] = np.flip(np.rot90(batch[chosen], turns, axes=(-2, -1)), (-1,) * mirror + (-3,) * upend)
    return changed


def shifted_crop(cubes: np.ndarray, slack_px: int, rng: np.random.Generator | None) -> np.ndarray:
    """Cut `slack_px` off every side of (sample, channel, z, y, x), off centre by up to that much if `rng` is given."""
    side_px = cubes.shape[-1] - 2 * slack_px
    corners = (
        np.full((len(cubes), 3), slack_px) if rng is None else rng.integers(2 * slack_px + 1, size=(len(cubes), 3))
    )
    return np.stack(
        [
            cube[:, z : z + side_px, y : y + side_px, x : x + side_px]
            for cube, (z, y, x) in zip(cubes, corners, strict=True)
        ]
    )
