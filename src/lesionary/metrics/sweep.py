"""The confidence sweep: how tiles are classified when only the sure ones count (Klimov et al. 2021)."""

import numpy as np

from lesionary.metrics.bootstrap import ratio

CONFIDENCES = (0.5, 0.75, 0.9, 0.95, 0.99, 0.999, 0.9999)


def confident_counts(probabilities: np.ndarray) -> np.ndarray:
    """The tiles that are kept at each confidence, as (confidence, [called negative, called positive])."""
    sides = 1 - probabilities[probabilities < 0.5], probabilities[probabilities >= 0.5]
    return np.array([[np.count_nonzero(side >= confidence) for side in sides] for confidence in CONFIDENCES])


def sweep_table(counts: np.ndarray) -> dict[str, np.ndarray]:
    """From counts as (confidence, outcome, call). F1 is NaN where no tile is left to have one."""
    true_negatives, false_positives, false_negatives, true_positives = counts.reshape(-1, 4).T
    return {
        "confidence": np.array(CONFIDENCES),
        "share_kept": ratio(counts.sum(axis=(1, 2)), counts[0].sum()),
        "f1": ratio(2 * true_positives, 2 * true_positives + false_positives + false_negatives),
        "true_positives": true_positives,
        "false_positives": false_positives,
        "false_negatives": false_negatives,
        "true_negatives": true_negatives,
    }
