"""Metrics of the confusion matrix. A prediction equal to the number of classes means that the model declined."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from lesionary.metrics.bootstrap import mean_of_defined, ratio


def confusion(labels: np.ndarray, predicted: np.ndarray, class_count: int, weights: np.ndarray) -> np.ndarray:
    """Weighted counts as (resample, true class, predicted class or declined)."""
    cells = labels * (class_count + 1) + predicted
    shape = class_count * (class_count + 1), len(cells)
    membership = sparse.csr_array((np.ones(len(cells)), (cells, np.arange(len(cells)))), shape)
    return np.reshape((membership @ weights.T).T, (len(weights), class_count, class_count + 1))


def balanced_accuracy(counts: np.ndarray) -> np.ndarray:
    recalls = ratio(np.diagonal(counts, axis1=1, axis2=2), counts.sum(axis=2))
    return np.where(np.isfinite(recalls).sum(axis=1) > 1, mean_of_defined(recalls, axis=1), np.nan)


def mean_f_score(counts: np.ndarray, betas: Sequence[float] | float = 1.0) -> np.ndarray:
    """F_β averaged over the classes that occur or are predicted. With β = 1 this is macro F1."""
    squared = np.square(betas)
    hits, actual, called = np.diagonal(counts, axis1=1, axis2=2), counts.sum(axis=2), counts.sum(axis=1)
    return mean_of_defined(ratio((1 + squared) * hits, squared * actual + called[:, : hits.shape[1]]), axis=1)


def quadratic_kappa(counts: np.ndarray) -> np.ndarray:
    counts, ranks = counts[:, :, :-1], np.arange(counts.shape[1])
    costs = (ranks[:, None] - ranks) ** 2
    by_chance = np.einsum("ri,rj,ij->r", counts.sum(axis=2), counts.sum(axis=1), costs)
    return 1 - ratio((counts * costs).sum(axis=(1, 2)) * counts.sum(axis=(1, 2)), by_chance)
