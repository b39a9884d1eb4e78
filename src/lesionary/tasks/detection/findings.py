"""What a validation of a detector found."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lesionary.cohort.cases import Case
from lesionary.cohort.slide_reading import SlideReading
from lesionary.metrics.bootstrap import Scores
from lesionary.targets.base import Round
from lesionary.targets.box_scoring import Tally, score_boxes
from lesionary.targets.boxes import BoxAnswers, BoxTruth
from lesionary.tasks.detection.counting import count_columns
from lesionary.tasks.detection.study import BoxStudy
from lesionary.tasks.findings import Findings


class BoxFindings(Findings):
    study: BoxStudy

    @property
    def noun(self) -> str:  # type: ignore[override]
        return "image" if self.study.regions is None else "region"

    @property
    def sampled(self) -> str:
        return "region" if self.study.is_within_one_patient else "patient"

    @property
    def metric_names(self) -> dict[str, str]:
        return {"f1": "F1", "precision": "Precision", "recall": "Recall", "average_precision": "Average precision"}

    @property
    def badge(self) -> str:
        return "Validation within one patient" if self.study.is_within_one_patient else super().badge

    @property
    def cautions(self) -> list[str]:
        within = (
            "This is not a test on new patients: all regions come from one patient, with one staining and one scanner. "
            "Expect lower figures on other slides, and annotate a few to find out."
        )
        return [*super().cautions[:-1], within] if self.study.is_within_one_patient else super().cautions

    def score(self, rounds: Sequence[Round], among: np.ndarray, *, is_brief: bool = False) -> Scores:
        truth, patients = self.study.truth.take(among), self.study.patients[among]
        return score_boxes(truth, patients, [one.answers for one in rounds], seed=self.seed, is_brief=is_brief)

    def columns(self, answers: BoxAnswers) -> dict[str, object]:
        counts = count_columns(list(answers.found), self.truth.classes)
        stains = {"stain": [self.study.rows[row].cells.get("stain") for row in self.tested]}
        return {
            **(stains if "stain" in self.study.cohort.roles else {}),
            "prediction": counts["count"],
            **counts,
            **count_columns(self.truth.objects, self.truth.classes, "annotated_"),
        }

    @cached_property
    def truth(self) -> BoxTruth:
        """Of the tested rows."""
        return self.study.truth.take(self.tested)

    @property
    def answers(self) -> BoxAnswers:
        """The main method's, in the first repeat."""
        return self.validated[self.main].rounds[0].answers

    def tested_cases(self) -> list[tuple[Case, SlideReading, list[int]]]:
        """Each tested case, with the places of its rows among the tested ones."""
        cases: dict[int, tuple[Case, SlideReading, list[int]]] = {}
        for place, row in enumerate(self.tested):
            case = self.study.rows[row]
            cases.setdefault(case.row, (case, self.study.fields[row].reading, []))[2].append(place)
        return list(cases.values())

    @cached_property
    def tally(self) -> Tally:
        return Tally.of(self.truth, self.answers)
