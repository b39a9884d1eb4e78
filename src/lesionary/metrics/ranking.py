"""How well scores put positive cases above negative ones."""

import numpy as np

from lesionary.metrics.bootstrap import ratio

_LEAST_SHARE = 0.9


def auc(is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The area under the ROC curve; a tie counts half."""
    order = np.argsort(scores, kind="stable")
    starts = np.flatnonzero(np.diff(scores[order], prepend=-np.inf))
    weights = weights[:, order]
    positives = np.add.reduceat(weights * is_positive[order], starts, axis=1)
    negatives = np.add.reduceat(weights * ~is_positive[order], starts, axis=1)
    beaten = negatives.cumsum(axis=1) - negatives / 2
    return ratio((positives * beaten).sum(axis=1), positives.sum(axis=1) * negatives.sum(axis=1))


def rankable_folds(is_positive: np.ndarray, folds: np.ndarray) -> list[np.ndarray]:
    """The cases of each fold that holds both kinds; empty if that would leave more than a tenth of the cases out.

    Each fold has a model of its own, and comparing different models' probabilities also measures their offsets.
    """
    mixed = np.intersect1d(folds[is_positive], folds[~is_positive])
    return [np.flatnonzero(folds == fold) for fold in mixed] if np.isin(folds, mixed).mean() >= _LEAST_SHARE else []


def roc_curve(is_positive: np.ndarray, scores: np.ndarray, false_positive_rates: np.ndarray) -> np.ndarray:
    """Sensitivity at the given false-positive rates, which lets folds' curves be averaged."""
    order = np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    hits, alarms = (np.append(0, kind[order].cumsum()[ends] / kind.sum()) for kind in (is_positive, ~is_positive))
    return np.interp(false_positive_rates, alarms, hits)
