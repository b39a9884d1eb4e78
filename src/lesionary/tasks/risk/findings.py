"""What a validation of risk found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from lesionary.cohort.cases import Case
from lesionary.engine.protocol import Protocol, Split
from lesionary.errors import counted
from lesionary.learners.base import Scorer
from lesionary.metrics.bootstrap import Scores
from lesionary.targets.base import Round
from lesionary.targets.outcome import OutcomeTruth, RiskAnswers
from lesionary.targets.outcome_scoring import score_risks
from lesionary.tasks.findings import Findings
from lesionary.tasks.risk.recipes import images_alone
from lesionary.tasks.risk.study import RiskStudy, cases_of_patients


@dataclass(frozen=True)
class HeldOutCase:
    case: Case
    reading: Any
    patient: int  # Among the tested ones.
    split: int  # Of the first repeat's, the one that tested the patient.
    scorer: Scorer  # That split's, of the images.


@dataclass(frozen=True)
class RiskFindings(Findings):
    study: RiskStudy
    noun: ClassVar[str] = "patient"

    @property
    def metric_names(self) -> dict[str, str]:
        return {"c_index": "C-index", "auc": f"AUC at {self.study.with_unit(self.auc_time)}"}

    @cached_property
    def truth(self) -> OutcomeTruth:
        return self.study.truth.take(self.tested)

    @cached_property
    def auc_time(self) -> float:
        """The horizon, or else the median time of the events, by which half of them have happened."""
        times = self.truth.times[self.truth.events] if self.truth.events.any() else self.truth.times
        return self.study.horizon or float(np.quantile(times, 0.5, method="lower"))

    @property
    def focus(self) -> str:
        """The method whose score is tested: the images alone, so that adjusting for a covariate is not circular."""
        return images_alone(self.main) if images_alone(self.main) in self.validated else self.main

    @cached_property
    def has_images(self) -> bool:
        scorer = self.validated[self.focus].scorers[0]
        return bool(scorer and scorer.featurisers)

    @cached_property
    def first_splits(self) -> list[Split]:
        """Those of the first repeat, in the order of each method's scorers."""
        if self.command == "evaluate":
            return [Split(1, "", self.tested, self.tested)]
        return Protocol("", list(self.fold_of_row[:1]), has_test_set=len(self.tested) < len(self.study.rows)).splits

    @cached_property
    def held_out_cases(self) -> list[HeldOutCase]:
        cohort, scorers = self.study.cohort, self.validated[self.focus].scorers
        cases_of = cases_of_patients(cohort.cases)
        return [
            HeldOutCase(
                cohort.cases[index], self.study.readings[index], int(self.tested.searchsorted(row)), number, scorer
            )
            for number, (split, scorer) in enumerate(zip(self.first_splits, scorers, strict=False))
            for row in split.test
            for index in cases_of[row]
            if scorer
        ]

    @property
    def events_text(self) -> str:
        return counted(self.truth.events.sum(), "event")

    def score(self, rounds: Sequence[Round], among: np.ndarray, *, is_brief: bool = False) -> Scores:
        return score_risks(self.study.truth.take(among), rounds, self.auc_time, seed=self.seed, is_brief=is_brief)

    def columns(self, answers: RiskAnswers) -> Mapping[str, Any]:
        return {"time": self.truth.times, "event": self.truth.events.astype(int), **answers.columns()}

    def sizes(self, among: np.ndarray) -> dict[str, int]:
        return super().sizes(among) | {"events": int(self.truth.events[among].sum())}

    def by_case(self, table: pd.DataFrame) -> pd.DataFrame:
        """Each of a patient's cases gets the patient's row."""
        cases = pd.DataFrame(self.study.cohort.ids)
        return table.drop(columns="case_id").merge(cases, on="patient_id")[table.columns]
