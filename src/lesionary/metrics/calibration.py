"""Whether probabilities can be taken at face value, and what acting on them would gain."""

import numpy as np
from scipy.special import expit, logit

from lesionary.metrics.bootstrap import ratio

_MOST_STEPS = 40
_TOLERANCE = 1e-6


def fit_logistic(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, *, fixed_slope: float | None = None, penalty: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Fit P(y) = σ(intercept + slope·x) for each row of `weights` by Newton's method; NaN where it has no optimum.

    `penalty` adds penalty·slope²/2 to the loss.
    """
    intercept, slope = np.zeros(len(weights)), np.full(len(weights), fixed_slope or 0, float)
    powers = np.column_stack([np.ones_like(x), x, x * x])
    active = np.arange(len(weights))
    for _ in range(_MOST_STEPS):
        fitted = expit(intercept[active, None] + slope[active, None] * x)
        pull, slope_pull = ((weights[active] * (y - fitted)) @ powers[:, :2]).T
        curve, cross, slope_curve = ((weights[active] * fitted * (1 - fitted)) @ powers).T
        if fixed_slope is None:
            slope_pull, slope_curve = slope_pull - penalty * slope[active], slope_curve + penalty
            determinant = curve * slope_curve - cross**2
            determinant = np.where(determinant > 1e-12 * curve * slope_curve, determinant, 0)
            steps = ratio(
                np.array([slope_curve * pull - cross * slope_pull, curve * slope_pull - cross * pull]), determinant
            )
        else:
            steps = np.array([np.clip(ratio(pull, curve), -2, 2), np.zeros(len(active))])
        intercept[active] += steps[0]
        slope[active] += steps[1]
        active = active[np.abs(steps).max(axis=0) > _TOLERANCE]
        if not active.size:
            break
    intercept[active] = slope[active] = np.nan
    return intercept, slope


def calibration_line(is_positive: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Slope 1 and intercept 0 are ideal. The intercept is fitted with the slope held at 1, as is usual."""
    log_odds = logit(np.clip(probabilities, 1e-6, 1 - 1e-6))
    return {
        "calibration_slope": fit_logistic(log_odds, is_positive, weights)[1],
        "calibration_intercept": fit_logistic(log_odds, is_positive, weights, fixed_slope=1)[0],
    }


def net_benefit(is_positive: np.ndarray, probabilities: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """True positives per case, less false positives weighted by the threshold's odds (decision curve analysis)."""
    acted = probabilities >= thresholds[:, None]
    return (acted & is_positive).mean(axis=1) - (acted & ~is_positive).mean(axis=1) * thresholds / (1 - thresholds)
