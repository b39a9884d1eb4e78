"""The Decide step for classes: from the learners' scores to probabilities, and from those to a class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from scipy.special import logit

from lesionary.store.records import Record
from lesionary.targets.base import Head
from lesionary.targets.blending import blend_weights
from lesionary.targets.calibrating import Calibration
from lesionary.targets.classes import ClassAnswers, ClassTarget, ClassTruth
from lesionary.targets.deciding import Cuts, MostRaised, Rule, Threshold, balanced_rule
from lesionary.targets.miss_rate import MissBound
from lesionary.targets.unsure import Offsets, UnsureThresholds

# A given rule; the Unsure Data Model's offsets, or those it "learnt"; or a rule fitted to be "balanced".
RulePlan = Threshold | Cuts | MostRaised | Offsets | Literal["learnt", "balanced"]

_TIE_BREAK = 1e-7


class Blend(Record):
    """Weighs several learners' scores of the encoded columns, and calibrates the sum."""

    kind: Literal["blend"] = "blend"
    source_weights: dict[str, float]
    learner_weights: tuple[float, ...]
    calibration: Calibration

    def read(self, scores: Sequence[np.ndarray], target: ClassTarget) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities to report, and those to decide by."""
        probabilities = target.decode(self.calibration.apply(_weighted_sum(scores, self.learner_weights)))
        return probabilities, probabilities

    def uncalibrated(self, scores: Sequence[np.ndarray], target: ClassTarget) -> np.ndarray:
        """As (case, class). Learners' scores are differences from their training mean."""
        blended = _weighted_sum(scores, self.learner_weights)
        return -np.diff(blended, prepend=0, append=0) if target.is_cumulative else blended


class Direct(Record):
    """One learner whose scores are probabilities already, or shares of votes followed by mean probabilities."""

    kind: Literal["probabilities", "hard votes", "soft votes"]

    def read(self, scores: Sequence[np.ndarray], target: ClassTarget) -> tuple[np.ndarray, np.ndarray]:
        means = scores[0][:, -len(target.classes) :]
        if self.kind != "hard votes":
            return means, means
        votes = scores[0][:, : len(target.classes)]
        return votes, votes + _TIE_BREAK * (means - votes)


class ClassHead(Head):
    target: ClassTarget
    link: Annotated[Blend | Direct, Field(discriminator="kind")]
    rule: Rule
    unsure_thresholds: UnsureThresholds | None = None  # Where `rule` came from, for the Unsure Data Model.
    miss_bound: MissBound | None = None

    def answer(self, scores: Sequence[np.ndarray]) -> ClassAnswers:
        """`scores` holds each learner's scores of the same cases."""
        reported, deciding = self.link.read(scores, self.target)
        answers = self.rule.decide(deciding)
        answers = self.miss_bound.hold_back(answers, self.target) if self.miss_bound else answers
        uncalibrated = self.link.uncalibrated(scores, self.target) if isinstance(self.link, Blend) else None
        return replace(answers, probabilities=reported, uncalibrated=uncalibrated)

    @property
    def summary(self) -> dict[str, Any]:
        return {"classes": self.target.classes, "thresholds": self.thresholds}

    @property
    def source_weights(self) -> dict[str, float]:
        return self.link.source_weights if isinstance(self.link, Blend) else {}

    @property
    def thresholds(self) -> dict[str, float]:
        thresholds, first = self.rule.thresholds(self.target), self.target.classes[0]
        return thresholds | ({first: max(thresholds[first], self.miss_bound.clear_above)} if self.miss_bound else {})


@dataclass(frozen=True)
class Source:
    """Learners whose scores are averaged and then trusted as one. See `blend_weights` for `doubt`."""

    name: str
    doubt: float = 0.0


@dataclass(frozen=True)
class HeadPlan:
    # To blend: how many learners each source has, in the learners' order, with the simplest source first.
    link: dict[Source, int] | Direct
    rule: RulePlan
    max_miss_rate: float | None = None

    @property
    def needs_held_out(self) -> bool:
        return not isinstance(self.link, Direct) or self.rule == "balanced" or self.max_miss_rate is not None

    def fit(
        self,
        held_out: Sequence[np.ndarray],
        truth: ClassTruth,
        patients: np.ndarray,
        learnt_thresholds: Mapping[str, Any],
    ) -> ClassHead:
        """`held_out` holds each learner's cross-fitted scores of the training cases, if the plan needs them."""
        target = truth.target
        link = self.link if isinstance(self.link, Direct) else _fit_blend(self.link, held_out, truth, patients)
        probabilities = link.read(held_out, target)[1] if self.needs_held_out else np.empty((0, len(target.classes)))

        unsure = None
        if self.rule == "learnt":
            unsure = UnsureThresholds.of(**learnt_thresholds)
        elif isinstance(self.rule, Offsets):
            tau = learnt_thresholds.get("tau") or _implied_tau(probabilities)
            unsure = UnsureThresholds.of(tau, self.rule.log_xi(truth.class_counts, tau[1] - tau[0]), self.rule.gamma)
        if unsure:
            rule: Rule = Cuts(first_above=unsure.probability_cuts[0], last_above=unsure.probability_cuts[1])
        else:
            rule = (
                self.rule
                if isinstance(self.rule, Threshold | Cuts | MostRaised)
                else balanced_rule(target, probabilities)
            )

        bound = None
        if self.max_miss_rate is not None:
            positive = truth.labels == len(target.classes) - 1
            bound = MissBound.fit(probabilities[positive, 0], patients[positive], self.max_miss_rate)
        return ClassHead(target=target, link=link, rule=rule, unsure_thresholds=unsure, miss_bound=bound)


def _fit_blend(
    sources: Mapping[Source, int], held_out: Sequence[np.ndarray], truth: ClassTruth, patients: np.ndarray
) -> Blend:
    encoded, patient_count = truth.encoded(), len(np.unique(patients))
    counts = np.array(list(sources.values()))
    by_source = [group.mean(axis=0) for group in np.split(np.array(held_out), counts.cumsum()[:-1])]
    weights = blend_weights(
        by_source, encoded, doubts=[source.doubt for source in sources][1:], patient_count=patient_count
    )
    case_weights = truth.target.calibrates_on(truth.labels) * patient_count / len(patients)
    return Blend(
        source_weights={source.name: weight for source, weight in zip(sources, weights, strict=True)},
        learner_weights=tuple(np.repeat(weights / counts, counts)),
        calibration=Calibration.fit(_weighted_sum(by_source, weights), encoded, case_weights),
    )


def _implied_tau(probabilities: np.ndarray) -> tuple[float, float]:
    """For calibrated probabilities that come from no single score: the typical width of their unsure band."""
    first, last = np.clip(probabilities[:, [0, 2]], 1e-9, 1 - 1e-9).T
    half_gap = max(float(np.median(-logit(first) - logit(last))), 1e-3) / 2
    return -half_gap, half_gap


def _weighted_sum(scores: Sequence[np.ndarray], weights: Sequence[float] | np.ndarray) -> np.ndarray:
    return np.einsum("l,lck->ck", weights, scores)
