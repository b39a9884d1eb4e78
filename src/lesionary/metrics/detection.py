"""Metrics of detected objects. `owners` gives each detection's case, and `totals` each case's annotated objects."""

import numpy as np

from lesionary.metrics.bootstrap import ratio
from lesionary.metrics.ranking import hits_and_alarms

_LIMIT_DEVIATIONS = 1.96


def hit_rates(hits: np.ndarray, found: np.ndarray, totals: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """From counts for each case, pooled."""
    hits, found, totals = weights @ hits, weights @ found, weights @ totals
    return {"f1": ratio(2 * hits, found + totals), "precision": ratio(hits, found), "recall": ratio(hits, totals)}


def average_precision(
    is_hit: np.ndarray, scores: np.ndarray, owners: np.ndarray, totals: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The mean, over the annotated objects, of the precision at the score that finds each; 0 for one never found."""
    order = np.argsort(-scores, kind="stable")
    is_hit, scores, owners = is_hit[order], scores[order], owners[order]
    last_of_tie = np.searchsorted(-scores, -scores[is_hit], side="right") - 1
    sums = []
    for row in weights:  # One at a time: there may be a million detections.
        each = row[owners]
        precision = ratio((each * is_hit).cumsum()[last_of_tie], each.cumsum()[last_of_tie])
        sums.append(np.nansum(each[is_hit] * precision))
    return ratio(np.array(sums), weights @ totals)


def froc_curve(is_hit: np.ndarray, scores: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False positives a case, and recall, as the threshold falls."""
    hits, alarms = hits_and_alarms(is_hit, scores)
    return alarms / len(totals), ratio(hits, totals.sum())


def limits_of_agreement(differences: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Bland and Altman's bias and 95% limits. A case whose difference is NaN is left out."""
    is_defined = np.isfinite(differences)
    differences, weights = differences[is_defined], weights[:, is_defined]
    count = weights.sum(axis=1)
    bias = ratio(weights @ differences, count)
    spread = _LIMIT_DEVIATIONS * np.sqrt(ratio((weights * (differences - bias[:, None]) ** 2).sum(axis=1), count - 1))
    return {"bias": bias, "lower_limit": bias - spread, "upper_limit": bias + spread}
