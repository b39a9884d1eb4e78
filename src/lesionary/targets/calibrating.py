"""Turns scores into probabilities."""

from typing import Self

import numpy as np
from scipy.special import expit

from lesionary.metrics.calibration import fit_logistic
from lesionary.store.records import Record

_LEAST_SLOPE_PER_SD = 0.05
_SLOPE_PENALTY = 0.1


class Calibration(Record):
    """Platt scaling of each encoded column."""

    intercepts: tuple[float, ...]
    slopes: tuple[float, ...]

    @classmethod
    def fit(cls, held_out: np.ndarray, encoded: np.ndarray, weights: np.ndarray) -> Self:
        """All are (case, column). The weights should sum to about the number of patients."""
        intercepts, slopes = [], []
        for scores, truth, counts in zip(held_out.T, encoded.T, weights.T, strict=True):
            mean, deviation = scores.mean(), max(scores.std(), 1e-6)
            positives, negatives = counts @ truth, counts @ (1 - truth)
            # Platt's softened labels keep a perfectly separated small cohort from claiming certainty.
            soft = np.where(truth, (positives + 1) / (positives + 2), 1 / (negatives + 2))
            standard = (scores - mean) / deviation
            (intercept,), (slope,) = fit_logistic(standard, soft, counts[None], penalty=_SLOPE_PENALTY)
            if not slope >= _LEAST_SLOPE_PER_SD:
                # Scores that look useless give nearly constant probabilities, but are never turned upside down.
                (intercept,), (slope,) = fit_logistic(standard, soft, counts[None], fixed_slope=_LEAST_SLOPE_PER_SD)
            intercepts.append(intercept - slope * mean / deviation)
            slopes.append(slope / deviation)
        return cls(intercepts=tuple(intercepts), slopes=tuple(slopes))

    def apply(self, scores: np.ndarray) -> np.ndarray:
        return expit(np.clip(self.intercepts + scores * self.slopes, -30, 30))
