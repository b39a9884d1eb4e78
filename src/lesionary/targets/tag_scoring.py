"""Metrics of tags: each tag's own, and their averages with equal weight."""

from collections.abc import Mapping, Sequence

import numpy as np

from lesionary.metrics.bootstrap import Scores, mean_of_defined, ratio, resample_patients
from lesionary.metrics.ranking import auc_within
from lesionary.targets.base import Round
from lesionary.targets.tags import TagAnswers, TagTruth

TAG_METRICS = {"auc": "AUC", "precision": "Precision", "recall": "Recall", "f1": "F1"}


def draw_tag_metrics(
    truth: TagTruth, patients: np.ndarray, rounds: Sequence[Round[TagAnswers]], *, seed: int
) -> dict[str, np.ndarray]:
    """Each of `TAG_METRICS` as (resample, tag), NaN for a tag that lacks positives or negatives; and `micro_f1`."""
    present, is_scored = truth.present, truth.is_scored

    def of_round(one: Round[TagAnswers], weights: np.ndarray) -> dict[str, np.ndarray]:
        weights = np.asfortranarray(weights)  # Columns are picked many times.
        predicted = one.answers.predicted & is_scored
        hits, called, actual = weights @ (predicted & present), weights @ predicted, weights @ present
        is_defined = (actual > 0) & (actual < weights @ is_scored)
        columns = zip(present.T, is_scored.T, one.answers.probabilities.T, strict=True)
        each = {
            "auc": np.column_stack([_auc_within_folds(*column, one.folds, weights) for column in columns]),
            "precision": hits / np.maximum(called, 1),
            "recall": ratio(hits, actual),
            "f1": ratio(2 * hits, called + actual),
        }
        micro_f1 = ratio(2 * hits.sum(axis=1), (called + actual).sum(axis=1))
        return {name: np.where(is_defined, values, np.nan) for name, values in each.items()} | {"micro_f1": micro_f1}

    return resample_patients(patients, rounds, of_round, seed=seed)


def _auc_within_folds(
    is_positive: np.ndarray, is_scored: np.ndarray, scores: np.ndarray, folds: np.ndarray | None, weights: np.ndarray
) -> np.ndarray:
    """Only pairs that one model scored are compared. If there are none, all are."""
    mixed = np.empty(0) if folds is None else np.intersect1d(folds[is_positive], folds[is_scored & ~is_positive])
    groups = [is_scored & (folds == fold) for fold in mixed] or [is_scored] * bool(is_positive.any())
    return auc_within(is_positive, scores, groups, weights)


def macro_scores(draws: Mapping[str, np.ndarray], groups: Mapping[str, np.ndarray]) -> Scores:
    """Average over each group of tags; the group's name ends those of its metrics."""
    # A resample that loses a rare tag's positives keeps the tag's value, or the average would be of easier tags.
    filled = {name: np.where(np.isnan(draws[name]), draws[name][0], draws[name]) for name in TAG_METRICS}
    averages = {
        f"macro_{name}{suffix}": mean_of_defined(values[:, members], axis=1)
        for suffix, members in groups.items()
        for name, values in filled.items()
    }
    return Scores.from_draws(averages | {"micro_f1": draws["micro_f1"]})
