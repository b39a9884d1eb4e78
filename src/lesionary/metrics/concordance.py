"""How well risks put earlier events first."""

import numpy as np

from lesionary.metrics.bootstrap import ratio

_MOST_PAIRS_AT_ONCE = 4_000_000


def within_folds(
    times: np.ndarray, events: np.ndarray, risks: np.ndarray, folds: np.ndarray | None, weights: np.ndarray
) -> np.ndarray:
    """Harrell's C-index over the pairs that share a fold, or over all pairs if there are no folds.

    Higher is riskier, and tied risks count half. Someone censored on the day of another's event outlasted it; two
    events on one day have no order.
    """
    right, known = np.zeros((2, len(weights)))
    folds = np.zeros(len(times)) if folds is None else folds
    for fold in np.unique(folds[events]):
        rows, failed = np.flatnonzero(folds == fold), np.flatnonzero((folds == fold) & events)
        later, is_censored, own_weights = times[rows, None], ~events[rows, None], weights[:, rows]
        for first in np.array_split(failed, 1 + len(failed) * len(rows) // _MOST_PAIRS_AT_ONCE):
            outlasts = (later > times[first]) | ((later == times[first]) & is_censored)
            credit = outlasts * (1 + np.sign(risks[first] - risks[rows, None])) / 2
            right += ((own_weights @ credit) * weights[:, first]).sum(axis=1)
            known += ((own_weights @ outlasts) * weights[:, first]).sum(axis=1)
    return ratio(right, known)


def concordance(times: np.ndarray, events: np.ndarray, risks: np.ndarray, folds: np.ndarray | None = None) -> float:
    """On the cohort itself."""
    return float(within_folds(times, events, risks, folds, np.ones((1, len(times))))[0])
