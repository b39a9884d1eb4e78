"""Intervals from resampling patients."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TypeVar

import numpy as np

RoundT = TypeVar("RoundT")

RESAMPLES = 1000
_MOST_CELLS = 2_000_000  # Of weights at a time, which bounds memory on large cohorts.
_LEAST_DEFINED_SHARE = 0.5


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. Undefined parts are NaN."""

    value: float
    low: float
    high: float

    @classmethod
    def from_draws(cls, draws: np.ndarray) -> "Estimate":
        """`draws[0]` is the value on the cohort itself, and the rest are resamples."""
        defined = draws[1:][np.isfinite(draws[1:])]
        if np.isnan(draws[0]) or len(defined) < _LEAST_DEFINED_SHARE * (len(draws) - 1):
            return cls(float(draws[0]), np.nan, np.nan)
        low, high = np.percentile(defined, [2.5, 97.5])
        return cls(float(draws[0]), float(low), float(high))

    def to_json(self) -> dict[str, float | None]:
        """With None for what is undefined, since JSON has no NaN."""
        return {part: None if np.isnan(value) else value for part, value in asdict(self).items()}

    @classmethod
    def from_json(cls, parts: Mapping[str, float | None]) -> "Estimate":
        return cls(**{part: np.nan if value is None else value for part, value in parts.items()})


@dataclass(frozen=True)
class Scores:
    """One method's metrics."""

    estimates: dict[str, Estimate]
    draws: dict[str, np.ndarray]

    @classmethod
    def from_draws(cls, draws: dict[str, np.ndarray]) -> "Scores":
        return cls({name: Estimate.from_draws(values) for name, values in draws.items()}, draws)

    def minus(self, other: "Scores", metric: str) -> Estimate:
        """The paired difference. Both must have been scored on the same cases with the same seed."""
        return Estimate.from_draws(self.draws[metric] - other.draws[metric])

    def to_json(self) -> dict[str, dict[str, float | None]]:
        return {metric: estimate.to_json() for metric, estimate in self.estimates.items()}


def resample_patients(
    patients: np.ndarray,
    rounds: Sequence[RoundT],
    measure: Callable[[RoundT, np.ndarray], Mapping[str, np.ndarray]],
    *,
    seed: int,
) -> dict[str, np.ndarray]:
    """Draw each of `measure`'s metrics, averaged over the rounds of a validation inside each resample.

    The same patients and seed give the same resamples, which pairs methods.
    """

    def averaged(weights: np.ndarray) -> dict[str, np.ndarray]:
        each = [measure(one, weights) for one in rounds]
        return {name: mean_of_defined([metrics[name] for metrics in each]) for name in each[0]}

    _, patient_of = np.unique(patients, return_inverse=True)
    count, rng = patient_of.max() + 1, np.random.default_rng(seed)
    per_chunk = max(1, _MOST_CELLS // len(patients))
    chunks = [averaged(np.ones((1, len(patients))))]
    for done in range(0, RESAMPLES, per_chunk):
        copies = rng.multinomial(count, np.full(count, 1 / count), size=min(per_chunk, RESAMPLES - done))
        chunks.append(averaged(copies[:, patient_of].astype(float)))
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(denominator > 0, numerator / denominator, np.nan)


def mean_of_defined(values: list[np.ndarray] | np.ndarray, axis: int = 0) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanmean(values, axis=axis)


def beats_chance(auc: Estimate, *, is_cross_validated: bool) -> bool:
    """In cross-validation each patient also trains the others' models. Where there is no signal, that about doubles
    the variance that resampling shows, so the margin over chance must be √2 times as wide."""
    margin = (auc.value - auc.low) * (np.sqrt(2) if is_cross_validated else 1)
    return bool(auc.value - margin > 0.5)
