"""The 75 named features of one map of tile scores (Klimov et al. 2021, stage 3).

A map is (row, column), with NaN where there is no tile. A count of nothing is 0, and what else is undefined is NaN.
"""

from collections.abc import Mapping
from typing import ClassVar, Literal

import numpy as np
from scipy import ndimage

from lesionary.cohort.map_survey import MapReading
from lesionary.features.base import Features, Featuriser, named
from lesionary.images.score_maps import read_score_maps
from lesionary.store.cache import Cache
from lesionary.store.records import digest_of

_PERCENTILES = (5, 10, 25, 50, 75, 90, 95)
_TAILS = (0.5, 0.75, 0.9, 0.99, 0.999, 0.9999)
_CLUSTER_CUTS = (0.5, 0.9, 0.99, 0.999)
_COUNTS = ("count", "tile count", "largest cluster", "mean cluster size")
_SQUARE = np.ones((3, 3), bool)


class MapFeatures(Featuriser):
    kind: Literal["score maps"] = "score maps"
    version: Literal[1] = 1
    compartments: tuple[str, ...]
    keeps_slides: bool  # Whether a patient's slides stay apart, as (slide, feature), or are averaged.
    seconds_per_case: ClassVar[float] = 0.015

    def measure(self, reading: MapReading, cache: Cache) -> Features:
        def compute() -> Features:
            read = read_score_maps(reading.path)
            return named([slide_features({name: read.maps[name] for name in self.compartments}, read.tissue_tiles)])

        return cache.remember(digest_of(self.kind, self.version, self.compartments, reading.key), Features, compute)


def slide_features(maps: Mapping[str, np.ndarray], tissue_tiles: int, stands_for: float = 1) -> dict[str, float]:
    """Named 'compartment: feature'. If the maps are a sample, each cell `stands_for` that many tiles in counts."""
    return {
        f"{compartment}: {name}": float(value) * (stands_for if name.startswith(_COUNTS) else 1)
        for compartment, grid in maps.items()
        for name, value in map_features(grid, tissue_tiles).items()
    }


def map_features(grid: np.ndarray, tissue_tiles: int) -> dict[str, float]:
    grid = grid.astype(np.float32, copy=False)  # Cuts are compared in this type too, so a stored 0.9 is at least 0.9.
    scores = np.sort(grid[~np.isnan(grid)])
    count = len(scores)
    values = scores.astype(float) if count else np.array([np.nan])
    deviations = values - values.mean()
    variance = (deviations**2).mean() if values[-1] > values[0] else np.nan
    percentiles = dict(zip(_PERCENTILES, np.percentile(values, _PERCENTILES), strict=True))
    edges = np.searchsorted(scores, np.arange(1, 10, dtype=np.float32) / 10)
    tenths = np.diff(edges, prepend=0, append=count) / (count or np.nan)

    features = {
        "mean": values.mean(),
        "SD": values.std(),
        "skewness": (deviations**3).mean() / variance**1.5,
        "excess kurtosis": (deviations**4).mean() / variance**2 - 3,
        "minimum": values[0],
        "maximum": values[-1],
        "interquartile range": percentiles[75] - percentiles[25],
        "entropy": -(tenths * np.log2(np.where(tenths > 0, tenths, 1))).sum(),
    }
    features |= {f"percentile {rank}": value for rank, value in percentiles.items()}
    features |= {f"share in {index / 10:g} to {(index + 1) / 10:g}": share for index, share in enumerate(tenths)}
    for cut in _TAILS:
        for name, chosen in {f"≥ {cut:g}": scores >= cut, f"< {1 - cut:.4g}": scores < 1 - cut}.items():
            features |= {f"count {name}": chosen.sum(), f"share {name}": chosen.sum() / (count or np.nan)}
    for cut in _CLUSTER_CUTS:
        features |= {f"{name} ≥ {cut:g}": value for name, value in _clusters(grid >= cut).items()}
    return (
        features
        | {"tile count": count, "share of tissue": count / (tissue_tiles or np.nan)}
        | _neighbourhoods(grid, values.mean(), variance)
        | {"mean of the top 1%": values[-max(1, count // 100) :].mean()}
    )


def _square_sums(grid: np.ndarray) -> np.ndarray:
    """Over each tile and its eight neighbours."""
    padded = np.pad(grid.astype(float), 1)
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]


def _clusters(is_hot: np.ndarray) -> dict[str, float]:
    labels, count = ndimage.label(is_hot, _SQUARE)
    largest, hot = np.bincount(labels[is_hot], minlength=1).max(), is_hot.sum() or np.nan
    return {
        "clusters": count,
        "largest cluster": largest,
        "mean cluster size": hot / (count or np.nan),
        "share in the largest cluster": largest / hot,
        "neighbours of a tile": (_square_sums(is_hot)[is_hot] - 1).sum() / hot,
    }


def _neighbourhoods(grid: np.ndarray, mean: float, variance: float) -> dict[str, float]:
    present = ~np.isnan(grid)
    centred = np.where(present, grid - mean, 0)
    own, sums, counts = centred[present], _square_sums(centred)[present], _square_sums(present)[present]
    links = (counts - 1).sum() or np.nan
    products, squares = own @ (sums - own), own**2 @ (counts - 1)
    return {
        "Moran's I": products / links / variance,
        "Geary's C": (squares - products) / links / variance * (1 - 1 / max(len(own), 1)),
        "highest 3×3 mean": mean + np.max(sums / counts, initial=0),
    }
