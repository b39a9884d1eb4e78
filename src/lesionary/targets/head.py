"""The Decide step for classes: blend the learners' scores, calibrate them, and choose a class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lesionary.store.records import Record
from lesionary.targets.blending import blend_weights
from lesionary.targets.calibrating import Calibration
from lesionary.targets.classes import ClassAnswers, ClassTarget, ClassTruth
from lesionary.targets.deciding import Rule, Threshold, balanced_rule


@dataclass(frozen=True)
class Source:
    """Learners whose scores are averaged and then trusted as one. See `blend_weights` for `doubt`."""

    name: str
    doubt: float = 0.0


class ClassHead(Record):
    target: ClassTarget
    source_weights: dict[str, float]
    learner_weights: tuple[float, ...]
    calibration: Calibration
    rule: Rule

    def answer(self, scores: Sequence[np.ndarray]) -> ClassAnswers:
        """`scores` holds each learner's (case, encoded column)."""
        return self.rule.decide(self.target.decode(self.calibration.apply(_blend(scores, self.learner_weights))))

    @property
    def thresholds(self) -> dict[str, float]:
        return self.rule.thresholds(self.target)


@dataclass(frozen=True)
class HeadPlan:
    sources: dict[Source, int]  # How many learners each has, in the learners' order; the simplest source first.
    threshold: float | None = None

    def fit(self, held_out: Sequence[np.ndarray], truth: ClassTruth, patients: np.ndarray) -> ClassHead:
        """`held_out` holds each learner's cross-fitted scores of the training cases."""
        encoded, patient_count = truth.encoded(), len(np.unique(patients))
        counts = np.array(list(self.sources.values()))
        by_source = [group.mean(axis=0) for group in np.split(np.array(held_out), counts.cumsum()[:-1])]
        doubts = [source.doubt for source in self.sources][1:]
        weights = blend_weights(by_source, encoded, doubts=doubts, patient_count=patient_count)
        blended = _blend(by_source, weights)
        calibration = Calibration.fit(blended, encoded, patient_count=patient_count)
        if self.threshold is None:
            rule = balanced_rule(truth.target, truth.target.decode(calibration.apply(blended)))
        else:
            rule = Threshold(last_from=self.threshold)
        return ClassHead(
            target=truth.target,
            source_weights={source.name: weight for source, weight in zip(self.sources, weights, strict=True)},
            learner_weights=tuple(np.repeat(weights / counts, counts)),
            calibration=calibration,
            rule=rule,
        )


def _blend(scores: Sequence[np.ndarray], weights: Sequence[float] | np.ndarray) -> np.ndarray:
    return np.einsum("l,lck->ck", weights, scores)
