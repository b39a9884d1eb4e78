"""From tags' scores to probabilities, and to a set of tags that agrees with the ontology."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from lesionary.store.records import Array, Record
from lesionary.targets.base import Head
from lesionary.targets.tags import TagAnswers, TagTarget, TagTruth, TrainingLabels

PAPER_THRESHOLDS = np.arange(3, 10) / 10
UNTUNED_THRESHOLD = 0.5
_FINE_THRESHOLDS = np.arange(1, 19) / 20
_LEAST_THRESHOLD = 0.2  # Lower ones would win a little F1 for hard tags by burying each lesion in wrong ones.
# Prior spreads: of the shared log slope, offset and weight of the prevalence; of a tag's own log slope and offset.
_SHARED_SD, _OWN_SD = np.array([1.5, 3.0, 0.5]), np.array([[0.3], [1.0]])


class TagCalibration(Record):
    """Platt scaling of all tags together, so that a rare tag borrows its slope from the others."""

    spreads: Array
    slopes: Array
    intercepts: Array

    @classmethod
    def fit(cls, held_out: np.ndarray, labels: np.ndarray) -> Self:
        from scipy.optimize import minimize

        spreads, prior = np.maximum(held_out.std(axis=0), 1e-6), logit((labels.sum(axis=0) + 0.5) / (len(labels) + 1))
        pulled = np.arcsinh(held_out / spreads)

        def lines(standard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            shared, own = standard[:3] * _SHARED_SD, standard[3:].reshape(2, -1) * _OWN_SD
            return np.exp(np.clip(shared[0] + own[0], -20, 5)), prior * (1 + shared[2]) + shared[1] + own[1]

        def cost(standard: np.ndarray) -> tuple[float, np.ndarray]:
            slopes, intercepts = lines(standard)
            logits = pulled * slopes + intercepts
            errors = expit(logits) - labels
            own = np.stack([(errors * pulled).sum(axis=0) * slopes, errors.sum(axis=0)])
            gradient = np.append(np.append(own.sum(axis=1), own[1] @ prior) * _SHARED_SD, own * _OWN_SD)
            return np.logaddexp(0, logits).sum() - logits[labels].sum() + standard @ standard / 2, gradient + standard

        best = minimize(cost, np.zeros(3 + 2 * len(prior)), jac=True, method="L-BFGS-B", options={"ftol": 1e-6})
        slopes, intercepts = lines(best.x)
        return cls(spreads=spreads, slopes=slopes, intercepts=intercepts)

    def apply(self, scores: np.ndarray) -> np.ndarray:
        return expit(np.arcsinh(scores / self.spreads) * self.slopes + self.intercepts)


class TagHead(Head):
    target: TagTarget
    is_learnt: Array
    calibration: TagCalibration | None  # Of the learnt tags. Without one, scores are probabilities already.
    thresholds: dict[str, float]  # Of the tags that had positives to tune one on.
    top: int | None = None  # Take so many tags in place of those above their thresholds.

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Calibrated ones never exceed those of their ancestors."""
        if self.calibration is None:
            return scores
        own = np.zeros(scores.shape)
        own[:, self.is_learnt] = self.calibration.apply(scores[:, self.is_learnt])
        caps = [own[:, ancestors].min(axis=1, initial=1) for ancestors in self.target.is_ancestor]
        return np.minimum(own, np.column_stack(caps))

    def answer(self, scores: Sequence[np.ndarray]) -> TagAnswers:
        probabilities = self.probabilities(scores[0])
        if self.top:
            is_wanted = np.argsort(np.argsort(-probabilities, kind="stable")) < self.top
        else:
            is_wanted = probabilities > self.threshold_of_each
        return TagAnswers(probabilities, self.target.consistent(probabilities, is_wanted & (probabilities > 0)))

    @property
    def threshold_of_each(self) -> np.ndarray:
        return np.array([self.thresholds.get(tag, UNTUNED_THRESHOLD) for tag in self.target.tags])

    @property
    def untuned(self) -> list[str]:
        return [tag for tag in self.target.names(self.is_learnt) if tag not in self.thresholds]

    @property
    def summary(self) -> dict[str, Any]:
        thresholds = dict(zip(self.target.tags, self.threshold_of_each.tolist(), strict=True))
        return {"tags": self.target.tags, "thresholds": thresholds, "untuned_thresholds": self.untuned}


@dataclass(frozen=True)
class TagHeadPlan:
    """With held-out scores it calibrates them and sets thresholds; without, it takes the learner's thresholds."""

    labels: TrainingLabels
    needs_held_out: bool
    top: int | None = None

    def fit(
        self, held_out: Sequence[np.ndarray], truth: TagTruth, patients: np.ndarray, learnt: Mapping[str, Any]
    ) -> TagHead:
        labels, target = self.labels.of(truth), truth.target
        is_learnt, thresholds = labels.sum(axis=0) > 0, {tag: values[0] for tag, values in learnt.items()}
        head = TagHead(target=target, is_learnt=is_learnt, calibration=None, thresholds=thresholds, top=self.top)
        if not (self.needs_held_out and is_learnt.any()):
            return head
        calibration = TagCalibration.fit(held_out[0][:, is_learnt], labels[:, is_learnt])
        head = head.model_copy(update={"calibration": calibration})
        # For calibrated probabilities the best threshold is half the best F1 (Lipton et al. 2014), and that is far
        # steadier than the threshold at which a few positives happened to reach it.
        best_f1 = f1_by_threshold(head.probabilities(held_out[0]), truth, _FINE_THRESHOLDS).max(axis=0)
        halves = np.maximum(best_f1 / 2, _LEAST_THRESHOLD)[is_learnt].tolist()
        return head.model_copy(update={"thresholds": dict(zip(target.names(is_learnt), halves, strict=True))})


def f1_by_threshold(probabilities: np.ndarray, truth: TagTruth, thresholds: np.ndarray) -> np.ndarray:
    """As (threshold, tag)."""
    present, called = truth.present, (probabilities > thresholds[:, None, None]) & truth.is_scored
    return 2 * (called & present).sum(axis=1) / np.maximum(called.sum(axis=1) + present.sum(axis=0), 1)


def paper_thresholds(probabilities: np.ndarray, truth: TagTruth) -> dict[str, float]:
    """For each tag with positives, that of 0.3 … 0.9 with the best F1, or 1 if none gives a hit (Yan et al. 2019)."""
    f1, has_positives = f1_by_threshold(probabilities, truth, PAPER_THRESHOLDS), truth.present.sum(axis=0) > 0
    best = np.where(f1.any(axis=0), PAPER_THRESHOLDS[f1.argmax(axis=0)], 1.0)
    return dict(zip(truth.target.names(has_positives), best[has_positives].tolist(), strict=True))
