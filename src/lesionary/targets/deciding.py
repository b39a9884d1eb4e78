"""Turns probabilities into a class."""

import itertools
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from lesionary.metrics.agreement import mean_f_score
from lesionary.store.records import Record
from lesionary.targets.classes import ClassAnswers, ClassTarget

_CUTS = np.linspace(0.05, 0.7, 27)


class Threshold(Record):
    """Two classes: the last from this probability on."""

    kind: Literal["threshold"] = "threshold"
    last_from: float

    def decide(self, probabilities: np.ndarray) -> ClassAnswers:
        return ClassAnswers(probabilities, (probabilities[:, 1] >= self.last_from).astype(int))

    def thresholds(self, target: ClassTarget) -> dict[str, float]:
        return {target.classes[0]: 1 - self.last_from, target.classes[1]: self.last_from}


class Cuts(Record):
    """Three graded classes: the last above its cut, else the first above its cut, else the middle one."""

    kind: Literal["cuts"] = "cuts"
    first_above: float
    last_above: float

    def decide(self, probabilities: np.ndarray) -> ClassAnswers:
        first_or_middle = np.where(probabilities[:, 0] > self.first_above, 0, 1)
        return ClassAnswers(probabilities, np.where(probabilities[:, 2] > self.last_above, 2, first_or_middle))

    def thresholds(self, target: ClassTarget) -> dict[str, float]:
        return {target.classes[0]: self.first_above, target.classes[2]: self.last_above}


class MostRaised(Record):
    """Any number of classes: the one whose probability is the highest multiple of its share in training."""

    kind: Literal["most raised"] = "most raised"
    shares: tuple[float, ...]

    def decide(self, probabilities: np.ndarray) -> ClassAnswers:
        return ClassAnswers(probabilities, (probabilities / self.shares).argmax(axis=1))

    def thresholds(self, target: ClassTarget) -> dict[str, float]:
        return dict(zip(target.classes, self.shares, strict=True))


Rule = Annotated[Threshold | Cuts | MostRaised, Field(discriminator="kind")]


def likeliest_rule(target: ClassTarget) -> Threshold | MostRaised:
    return Threshold(last_from=0.5) if len(target.classes) == 2 else MostRaised(shares=(1.0,) * len(target.classes))


def balanced_rule(target: ClassTarget, held_out_probabilities: np.ndarray) -> Rule:
    """The rule that treats all classes as equally important, however rare."""
    shares = held_out_probabilities.mean(axis=0)
    if not target.is_graded:
        return Threshold(last_from=shares[1]) if len(shares) == 2 else MostRaised(shares=tuple(shares))
    # Macro F1 as the probabilities expect it. Counting the labels instead fits their noise, and scores lower.
    rules = [Cuts(first_above=first, last_above=last) for first, last in itertools.product(_CUTS, _CUTS)]
    expected = [held_out_probabilities.T @ np.eye(3)[rule.decide(held_out_probabilities).predicted] for rule in rules]
    return rules[int(mean_f_score(np.array(expected)).argmax())]
