"""Kaplan-Meier curves and the log-rank test."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lesionary.metrics.bootstrap import Estimate

Z_95 = 1.959963984540054


def risk_table(times: np.ndarray, events: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many are still followed at each time of `at`, and how many have their event just then."""
    failures = np.sort(times[events])
    at_risk = len(times) - np.searchsorted(np.sort(times), at)
    return at_risk, np.searchsorted(failures, at, "right") - np.searchsorted(failures, at)


@dataclass(frozen=True)
class KaplanMeier:
    """A step function from time 0, which drops at events only. The band is Greenwood's, on the log-log scale."""

    times: np.ndarray
    survival: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, times: np.ndarray, events: np.ndarray) -> Self:
        steps = np.unique(times[events])
        at_risk, failing = risk_table(times, events, steps)
        survival = np.cumprod(1 - failing / at_risk)
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = np.exp(Z_95 * np.sqrt(np.cumsum(failing / at_risk / (at_risk - failing))) / -np.log(survival))
        curves = survival, survival**spread, survival ** (1 / spread)
        return cls(np.append(0, steps), *(np.append(1, np.nan_to_num(curve)) for curve in curves))

    def at(self, time: float) -> Estimate:
        step = np.searchsorted(self.times, time, "right") - 1
        return Estimate(float(self.survival[step]), float(self.low[step]), float(self.high[step]))

    @property
    def median(self) -> float:
        """NaN if it is not reached."""
        return float(next(iter(self.times[self.survival <= 0.5 + 1e-12]), np.nan))


def log_rank(times: np.ndarray, events: np.ndarray, in_group: np.ndarray) -> float:
    """A z-score, above 0 if the group has more events than expected; its square is the usual χ²."""
    steps = np.unique(times[events])
    at_risk, failing = risk_table(times, events, steps)
    own_at_risk, own_failing = risk_table(times[in_group], events[in_group], steps)
    share = own_at_risk / at_risk
    variance = (failing * share * (1 - share) * (at_risk - failing) / np.maximum(at_risk - 1, 1)).sum()
    return float((own_failing - failing * share).sum() / np.sqrt(variance)) if variance > 0 else np.nan


def censoring_weights(times: np.ndarray, events: np.ndarray, horizon: float) -> np.ndarray:
    """Weights by which those whose state at `horizon` is known stand in for those censored before it, who get 0."""
    followed = KaplanMeier.of(times, ~events)
    step = np.searchsorted(followed.times[1:], np.minimum(times, horizon))  # The chance of still being followed then.
    return ((times >= horizon) | events) / followed.survival[step]
