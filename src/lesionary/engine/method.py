"""A recipe made concrete for one cohort, and what it becomes once fitted."""

from dataclasses import dataclass
from typing import Any

from lesionary.engine.featurise import distinct
from lesionary.features.base import Featuriser
from lesionary.learners.base import Learner
from lesionary.learners.catalogue import AnyScorer
from lesionary.learners.examples import Inputs
from lesionary.store.records import Record
from lesionary.targets.base import Head, HeadFitter


@dataclass(frozen=True)
class Method:
    name: str
    description: str  # For the methods paragraph; lines that several methods share appear there once.
    settings: dict[str, object]
    learners: tuple[Learner, ...]
    head: HeadFitter

    @property
    def featurisers(self) -> list[Featuriser]:
        return distinct(featuriser for learner in self.learners for featuriser in learner.featurisers)


class Predictor(Record):
    scorers: tuple[AnyScorer, ...]
    head: Head  # A task's own predictor names its kind of head, so that it can be read back.

    @property
    def featurisers(self) -> list[Featuriser]:
        return distinct(featuriser for scorer in self.scorers for featuriser in scorer.featurisers)

    def predict(self, inputs: Inputs) -> Any:
        return self.head.answer([scorer.score(inputs) for scorer in self.scorers])
