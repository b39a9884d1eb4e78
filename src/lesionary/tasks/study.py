"""A labelled cohort that is ready to be validated on, and what a validation found."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from lesionary.cohort.cases import Cohort
from lesionary.cohort.survey import Reading
from lesionary.cohort.variables import Variable
from lesionary.engine.learning_curve import CurvePoint
from lesionary.engine.redrawing import Redrawn
from lesionary.engine.validation import Validated
from lesionary.learners.examples import Inputs
from lesionary.targets.classes import ClassTruth
from lesionary.targets.scoring import Scores, ranked_classes, score_classes


@dataclass(frozen=True)
class Study:
    """`readings` and `truth` follow `cohort.cases`."""

    cohort: Cohort
    readings: list[Reading]
    truth: ClassTruth
    covariates: dict[str, Variable]
    subgroups: list[Variable]
    references: list[Variable]

    @cached_property
    def patients(self) -> np.ndarray:
        return np.array([case.patient_id for case in self.cohort.cases])

    @cached_property
    def case_ids(self) -> np.ndarray:
        return np.array([case.case_id for case in self.cohort.cases])

    def covariate_values(self) -> dict[str, np.ndarray]:
        return {name: variable.values(self.cohort.cases) for name, variable in self.covariates.items()}


@dataclass(frozen=True)
class Findings:
    command: Literal["train", "compare", "evaluate"]
    study: Study
    inputs: Inputs
    protocol: str
    tested: np.ndarray  # The cases that `validated` holds predictions for.
    validated: dict[str, Validated]
    descriptions: dict[str, str]  # Of the methods that were asked for; the others in `validated` are baselines.
    primary_metric: str
    seed: int
    redrawn: Redrawn | None
    curve_points: Sequence[CurvePoint] = ()

    @property
    def is_cross_validated(self) -> bool:
        return len(self.validated[self.main].heads) > 1

    @cached_property
    def is_pooled(self) -> bool:
        """Whether some AUC ranks the cases of different folds together."""
        rounds, indices = self.validated[self.main].rounds, ranked_classes(self.study.truth.target)
        return self.is_cross_validated and any(
            one.is_pooled(self.labels == index) for one in rounds for index in indices
        )

    @cached_property
    def mean_probabilities(self) -> np.ndarray:
        """The main method's, over the repeats."""
        return np.mean([one.answers.probabilities for one in self.validated[self.main].rounds], axis=0)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.study.truth.labels[self.tested]

    @cached_property
    def patients(self) -> np.ndarray:
        return self.study.patients[self.tested]

    @cached_property
    def scores(self) -> dict[str, Scores]:
        return {
            name: score_classes(self.study.truth.target, self.labels, self.patients, one.rounds, seed=self.seed)
            for name, one in self.validated.items()
        }

    @cached_property
    def main(self) -> str:
        """The method that the report is about: the best of those asked for."""
        return max(
            self.descriptions, key=lambda name: np.nan_to_num(self.scores[name].estimates[self.primary_metric].value)
        )
