"""Functions for the tile pipeline: a slide's colours, and its tiles' features once those are normalised."""

from dataclasses import dataclass

import numpy as np

from lesionary.engine.tiling import TileFunction
from lesionary.features.tiles import TileFeaturiser
from lesionary.sampling.stains import lab_statistics, lab_sums, reinhard_normalised
from lesionary.store.cache import Cache
from lesionary.store.records import digest_of


@dataclass(frozen=True)
class Measuring:
    """Normalises an image's tiles, measures them, and hands the result to `then`."""

    featuriser: TileFeaturiser
    colours: tuple[float, ...] | None  # The image's own Lab statistics, if the featuriser has a reference.
    then: TileFunction | None = None

    @property
    def key(self) -> str:
        return digest_of(self.featuriser.key, self.colours, self.then and self.then.key)

    def __call__(self, rgb: np.ndarray, cache: Cache) -> np.ndarray:
        if self.colours and self.featuriser.stain_reference:
            rgb = reinhard_normalised(rgb, np.array(self.colours), np.array(self.featuriser.stain_reference))
        values = self.featuriser.measure(rgb, cache).values
        return self.then(values, cache) if self.then else values


class LabSums:
    key = "Lab sums"

    def __call__(self, rgb: np.ndarray, cache: Cache) -> np.ndarray:
        return lab_sums(rgb)


def colours_of(sums: np.ndarray) -> tuple[float, ...] | None:
    """From the `LabSums` of readable tiles. Each task samples those in its own way, which its saved models rely on."""
    return tuple(lab_statistics(sums).tolist()) if len(sums) else None
