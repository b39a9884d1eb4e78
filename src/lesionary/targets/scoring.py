"""The metrics of class predictions, with their intervals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lesionary.metrics import agreement
from lesionary.metrics.bootstrap import Estimate, Scores, mean_of_defined, ratio, resample_patients
from lesionary.metrics.calibration import calibration_line
from lesionary.metrics.ranking import auc, rankable_folds
from lesionary.targets.base import Round
from lesionary.targets.classes import ClassAnswers, ClassTarget

RATES = ("sensitivity", "specificity", "ppv", "npv")
_PAPER_BETAS = (0.5, 1, 2)  # Precision counts more for the first class, recall for the last.


def is_pooled(one: Round[ClassAnswers], is_positive: np.ndarray) -> bool:
    return one.folds is None or not rankable_folds(is_positive, one.folds)


def rankings(one: Round[ClassAnswers], is_positive: np.ndarray, index: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The groups of cases that are ranked among themselves, each with its scores for class `index`."""
    folds = [] if one.folds is None else rankable_folds(is_positive, one.folds)
    within = [(cases, one.answers.probabilities[cases, index]) for cases in folds]
    return within or [(np.arange(len(is_positive)), one.answers.scores[:, index])]


def score_classes(
    target: ClassTarget,
    labels: np.ndarray,
    patients: np.ndarray,
    rounds: Sequence[Round[ClassAnswers]],
    *,
    seed: int,
    with_calibration: bool = True,
) -> Scores:
    draws = resample_patients(
        patients, rounds, lambda one, weights: _measure(target, labels, one, weights, with_calibration), seed=seed
    )
    estimates = Scores.from_draws(draws).estimates
    for name, (_, among) in _proportions(target, labels, rounds[0].answers).items():
        if estimates[name].low == estimates[name].high:
            estimates[name] = _exact_at_the_edge(estimates[name], len(np.unique(patients[among])))
    if estimates["auc"].low == estimates["auc"].high:
        counts = [len(np.unique(patients[labels == label])) for label in np.unique(labels)]
        estimates["auc"] = _exact_at_the_edge(estimates["auc"], min(counts))
    return Scores(estimates, draws)


def _measure(
    target: ClassTarget, labels: np.ndarray, one: Round[ClassAnswers], weights: np.ndarray, with_calibration: bool
) -> dict[str, np.ndarray]:
    probabilities, class_count = one.answers.probabilities, len(target.classes)
    counts = agreement.confusion(labels, one.answers.predicted, class_count, weights)
    metrics = _aucs(target, labels, one, weights)
    metrics |= {"macro_f1": agreement.mean_f_score(counts), "balanced_accuracy": agreement.balanced_accuracy(counts)}
    if target.is_graded:
        metrics["quadratic_kappa"] = agreement.quadratic_kappa(counts)
        metrics["f_beta"] = agreement.mean_f_score(counts, _PAPER_BETAS)
    proportions = _proportions(target, labels, one.answers)
    hits, among = (weights @ np.array(masks, float).T for masks in zip(*proportions.values(), strict=True))
    metrics |= dict(zip(proportions, ratio(hits, among).T, strict=True))
    metrics["majority_rate"] = counts.sum(axis=2).max(axis=1) / weights.sum(axis=1)
    if with_calibration:
        errors = ((probabilities - np.eye(class_count)[labels]) ** 2).sum(axis=1) / (2 if class_count == 2 else 1)
        metrics["brier"] = weights @ errors / weights.sum(axis=1)
        for index in calibrated_classes(target):
            line = calibration_line(labels == index, probabilities[:, index], weights)
            metrics |= line if target.is_ordered else {f"{name}_{target.classes[index]}": line[name] for name in line}
    return metrics


def ranked_classes(target: ClassTarget) -> Sequence[int]:
    """The classes that have an AUC of their own."""
    return (1,) if len(target.classes) == 2 else (0, 2) if target.is_graded else range(len(target.classes))


def calibrated_classes(target: ClassTarget) -> range:
    """The classes whose probabilities are examined: the positive one, or all if there is none."""
    return range(len(target.classes) - 1 if target.is_ordered else 0, len(target.classes))


def _aucs(
    target: ClassTarget, labels: np.ndarray, one: Round[ClassAnswers], weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Each class against the rest. `auc` is their mean; for graded classes, the mean of the two outer ones."""

    def of_class(index: int) -> np.ndarray:
        groups = rankings(one, labels == index, index)
        return mean_of_defined([auc(labels[cases] == index, scores, weights[:, cases]) for cases, scores in groups])

    if len(target.classes) == 2:
        return {"auc": of_class(1)}
    each = {f"auc_{target.classes[index]}": of_class(index) for index in ranked_classes(target)}
    return {"auc": mean_of_defined(list(each.values()))} | each


def _proportions(target: ClassTarget, labels: np.ndarray, answers: ClassAnswers) -> dict[str, tuple[np.ndarray, ...]]:
    """For each metric that is a share of cases: the cases that count, and those they are counted among."""
    predicted, class_count = answers.predicted, len(target.classes)
    everyone, answered = np.ones(len(labels), bool), predicted < class_count
    shares = {"accuracy": (predicted == labels, answered)}
    for index, name in enumerate(target.classes):
        actual, called = labels == index, predicted == index
        denied = answered & ~called
        rates = dict(
            zip(RATES, [(called, actual), (denied, ~actual), (actual, called), (~actual, denied)], strict=True)
        )
        shares |= {f"{rate}_{name}": masks for rate, masks in rates.items()}
        if target.is_ordered and index == class_count - 1:
            shares |= rates
    decided = predicted != 1 if target.is_graded else answered
    shares["coverage"] = decided, everyone
    if target.is_ordered and target.is_cumulative:
        shares["miss_rate"] = predicted == 0, labels == class_count - 1
        shares["unsure_share"] = ~decided, everyone
    if target.is_graded:
        shares["decided_accuracy"] = predicted == labels, decided
    return {name: (counts & among, among) for name, (counts, among) in shares.items()}


def _exact_at_the_edge(estimate: Estimate, patient_count: int) -> Estimate:
    """Resampling gives 0% and 100% no spread at all, so they get the exact binomial bound for that many patients."""
    bound = 0.025 ** (1 / max(patient_count, 1))
    if estimate.value == 1:
        return replace(estimate, low=bound)
    return replace(estimate, high=1 - bound) if estimate.value == 0 else estimate
