"""The metrics of risk predictions, with their intervals."""

from collections.abc import Sequence

import numpy as np

from lesionary.metrics.bootstrap import Scores, ratio, resample_patients
from lesionary.metrics.calibration import calibration_line
from lesionary.metrics.concordance import within_folds
from lesionary.metrics.ranking import auc_within
from lesionary.metrics.survival import censoring_weights
from lesionary.targets.base import Round
from lesionary.targets.outcome import OutcomeTruth, RiskAnswers


def c_index(truth: OutcomeTruth, one: Round[RiskAnswers], weights: np.ndarray) -> np.ndarray:
    return within_folds(truth.times, truth.events, one.answers.risks, one.folds, weights)


def auc_at(time: float, truth: OutcomeTruth, one: Round[RiskAnswers], weights: np.ndarray) -> np.ndarray:
    """Time-dependent AUC: patients with the event by `time` against those still free of it, weighted for censoring."""
    has_failed = truth.events & (truth.times <= time)
    weights = weights * censoring_weights(truth.times, truth.events, time)
    folds = np.zeros(len(has_failed)) if one.folds is None else one.folds
    return auc_within(has_failed, one.answers.risks, [folds == fold for fold in np.unique(folds[has_failed])], weights)


def score_risks(
    truth: OutcomeTruth, rounds: Sequence[Round[RiskAnswers]], time: float, *, seed: int, is_brief: bool = False
) -> Scores:
    """Probabilities must be those for `time`."""

    def measure(one: Round[RiskAnswers], weights: np.ndarray) -> dict[str, np.ndarray]:
        metrics = {"c_index": c_index(truth, one, weights), "auc": auc_at(time, truth, one, weights)}
        if not is_brief:
            metrics |= _of_groups(truth.events, one.answers.is_high, weights)
            metrics |= _of_probabilities(truth, one.answers.probabilities, time, weights)
        return metrics

    return Scores.from_draws(resample_patients(np.arange(len(truth.times)), rounds, measure, seed=seed))


def _of_groups(events: np.ndarray, is_high: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """As the paper counts: whether the event was ever seen, however short the follow-up."""
    total, with_event = weights.sum(axis=1), weights @ events
    sensitivity = ratio(weights @ (is_high & events), with_event)
    specificity = ratio(weights @ (~is_high & ~events), total - with_event)
    return {
        "sensitivity": sensitivity,
        "specificity": specificity,
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "accuracy": weights @ (is_high == events) / total,
        "majority_rate": np.maximum(with_event, total - with_event) / total,
    }


def _of_probabilities(
    truth: OutcomeTruth, probabilities: np.ndarray, horizon: float, weights: np.ndarray
) -> dict[str, np.ndarray]:
    if np.isnan(probabilities).any() or horizon > truth.times.max():
        return {}
    has_failed = truth.events & (truth.times <= horizon)
    weights = weights * censoring_weights(truth.times, truth.events, horizon)
    brier = ratio(weights @ (probabilities - has_failed) ** 2, weights.sum(axis=1))
    return {"brier": brier} | calibration_line(has_failed, probabilities, weights)
