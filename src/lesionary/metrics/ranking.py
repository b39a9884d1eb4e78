"""How well scores put positive cases above negative ones."""

from collections.abc import Iterable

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


def auc_within(
    is_positive: np.ndarray, scores: np.ndarray, groups: Iterable[np.ndarray], weights: np.ndarray
) -> np.ndarray:
    """The AUC over the pairs of cases that share one of the groups."""
    in_order, pairs = np.zeros((2, len(weights)))
    for cases in groups:
        own_weights, own_positives = weights[:, cases], is_positive[cases]
        own_pairs = (own_weights @ own_positives) * (own_weights @ ~own_positives)
        in_order += own_pairs * np.nan_to_num(auc(own_positives, scores[cases], own_weights))
        pairs += own_pairs
    return ratio(in_order, pairs)


def rankable_folds(is_positive: np.ndarray, folds: np.ndarray) -> list[np.ndarray]:
    """The cases of each fold that holds both kinds; empty if that would leave more than a tenth of the cases out.

    Each fold has a model of its own, and comparing different models' probabilities also measures their offsets.
    """
    mixed = np.intersect1d(folds[is_positive], folds[~is_positive])
    return [np.flatnonzero(folds == fold) for fold in mixed] if np.isin(folds, mixed).mean() >= _LEAST_SHARE else []


def hits_and_alarms(is_positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of true and of false positives, from none on, as the threshold falls past each distinct score."""
    order = np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    hits, alarms = (np.append(0, kind[order].cumsum()[ends]) for kind in (is_positive, ~is_positive))
    return hits, alarms


def roc_curve(is_positive: np.ndarray, scores: np.ndarray, false_positive_rates: np.ndarray) -> np.ndarray:
    """Sensitivity at the given false-positive rates, which lets folds' curves be averaged."""
    hits, alarms = hits_and_alarms(is_positive, scores)
    return np.interp(false_positive_rates, alarms / alarms[-1], hits / hits[-1])
