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
    def fit(cls, held_out: np.ndarray, encoded: np.ndarray, *, patient_count: int) -> Self:
        weights = np.full((1, len(encoded)), patient_count / len(encoded))
        intercepts, slopes = [], []
        for scores, truth in zip(held_out.T, encoded.T, strict=True):
            mean, deviation = scores.mean(), max(scores.std(), 1e-6)
            positives = truth.mean() * patient_count
            # Platt's softened labels keep a perfectly separated small cohort from claiming certainty.
            soft = np.where(truth, (positives + 1) / (positives + 2), 1 / (patient_count - positives + 2))
            standard = (scores - mean) / deviation
            (intercept,), (slope,) = fit_logistic(standard, soft, weights, penalty=_SLOPE_PENALTY)
            if not slope >= _LEAST_SLOPE_PER_SD:
                # Scores that look useless give nearly constant probabilities, but are never turned upside down.
                (intercept,), (slope,) = fit_logistic(standard, soft, weights, fixed_slope=_LEAST_SLOPE_PER_SD)
            intercepts.append(intercept - slope * mean / deviation)
            slopes.append(slope / deviation)
        return cls(intercepts=tuple(intercepts), slopes=tuple(slopes))

    def apply(self, scores: np.ndarray) -> np.ndarray:
        return expit(np.clip(self.intercepts + scores * self.slopes, -30, 30))
