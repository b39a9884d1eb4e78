"""Carries a score of whole slides over to their tiles, for heatmaps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lesionary.features.tile_bags import TileBag
from lesionary.store.records import Array, Record

_MOST_TILES = 6000
_PENALTY = 0.5  # Per tile, for standardised features.


@dataclass(frozen=True)
class TileSample:
    """What `TileScores` needs of one slide, which is small enough to keep for all of them."""

    mean: np.ndarray
    tiles: np.ndarray

    @classmethod
    def of(cls, bag: TileBag, slide_count: int) -> Self:
        step = 1 + len(bag.embeddings) * slide_count // _MOST_TILES
        return cls(bag.embeddings.mean(axis=0, dtype=np.float32), bag.embeddings[::step].astype(np.float32))


class TileScores(Record):
    """A ridge regression of each tile's slide score on the tile, in standard deviations of the training tiles.

    The slide model's own weights will not do. They lie where slides differ little but tiles much, which averages out
    over a slide and drowns a single tile.
    """

    weights: Array
    centre: float

    @classmethod
    def fit(cls, slides: Sequence[TileSample], scores: np.ndarray) -> Self:
        tiles = np.concatenate([slide.tiles for slide in slides])
        means, deviations = tiles.mean(axis=0), tiles.std(axis=0)
        deviations[deviations < 1e-6] = np.inf
        scaled = (tiles - means) / deviations
        pattern = (scores - scores.mean()) @ np.array([slide.mean for slide in slides]) / deviations
        weights = np.linalg.solve(scaled.T @ scaled / len(tiles) + _PENALTY * np.eye(len(means)), pattern)
        weights /= ((scaled @ weights.astype(np.float32)).std() or 1) * deviations
        return cls(weights=weights.astype(np.float32), centre=weights @ means)

    def of(self, bag: TileBag) -> np.ndarray:
        return bag.embeddings.astype(np.float32) @ self.weights - np.float32(self.centre)
