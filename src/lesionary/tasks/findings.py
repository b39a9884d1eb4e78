"""What a validation found."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from lesionary.engine.learning_curve import CurvePoint
from lesionary.engine.redrawing import Redrawn
from lesionary.engine.validation import Validated
from lesionary.learners.examples import Inputs
from lesionary.metrics.bootstrap import Scores
from lesionary.store.run_folder import RunFolder
from lesionary.tables.writing import csv_text
from lesionary.targets.base import Round
from lesionary.tasks.study import Study

_FEW_PATIENTS = 10


@dataclass(frozen=True)
class Findings:
    """A task's own findings say how predictions are scored. The shared report sections need no more."""

    command: Literal["train", "compare", "evaluate"]
    study: Study
    inputs: Inputs
    protocol: str
    fold_of_row: Sequence[np.ndarray]  # For each repeat; empty for an external validation.
    tested: np.ndarray  # The rows that `validated` holds predictions for.
    validated: dict[str, Validated]
    descriptions: dict[str, str]  # Of the methods that were asked for; the others in `validated` are baselines.
    seed: int
    redrawn: Redrawn | None = None
    curve_points: Sequence[CurvePoint] = ()
    noun: ClassVar[str] = "lesion"  # What a row is.

    @property
    def metric_names(self) -> dict[str, str]:
        """The metrics that tables compare, with their titles. The primary one is first, and higher is better."""
        raise NotImplementedError

    def score(self, rounds: Sequence[Round], among: np.ndarray, *, is_brief: bool = False) -> Scores:
        """`rounds` hold predictions of the rows `among`. If `is_brief`, only `metric_names` are needed."""
        raise NotImplementedError

    def columns(self, answers: Any) -> Mapping[str, Any]:
        """The task's columns of predictions.csv, for the tested rows."""
        raise NotImplementedError

    @property
    def primary_metric(self) -> str:
        return next(iter(self.metric_names))

    @property
    def sampled(self) -> str:
        """What folds keep together."""
        return "patient"

    @property
    def badge(self) -> str:
        return "External validation" if self.command == "evaluate" else "Internal validation"

    @property
    def is_cross_validated(self) -> bool:
        return len(self.validated[self.main].heads) > 1

    @cached_property
    def patients(self) -> np.ndarray:
        return self.study.patients[self.tested]

    @cached_property
    def scores(self) -> dict[str, Scores]:
        return {name: self.score(one.rounds, self.tested) for name, one in self.validated.items()}

    @cached_property
    def main(self) -> str:
        """The method that the report is about: the best of those asked for."""
        return max(
            self.descriptions, key=lambda name: np.nan_to_num(self.scores[name].estimates[self.primary_metric].value)
        )

    @property
    def description_lines(self) -> list[str]:
        """Lines that several methods share appear once."""
        return list(dict.fromkeys(line for text in self.descriptions.values() for line in text.split("\n")))

    @property
    def cautions(self) -> list[str]:
        """The last lines of every verdict."""
        winner = (
            f"'{self.main}' is the winner among {len(self.descriptions)} methods on these same patients, so its score "
            "is optimistic. Confirm it on new patients."
        )
        one_table = "All patients come from one table. Expect lower figures at another hospital."
        tested = len(set(self.patients))
        few = f"Only {tested} patients were tested. Intervals from so few are too narrow, so take this as a first look."
        return [
            *[winner] * (len(self.descriptions) > 1),
            *[few] * (1 < tested < _FEW_PATIENTS),
            *[one_table] * (self.command != "evaluate"),
        ]

    def sizes(self, among: np.ndarray) -> dict[str, int]:
        """What the figures of a group rest on. `among` indexes the tested rows."""
        return {"patients": len(set(self.patients[among])), f"{self.noun}s": len(among)}

    def by_case(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table of the study's rows, as the output files list it."""
        return table

    def write_tables(self, folder: RunFolder, more_scores: Mapping[str, Scores] | None = None) -> None:
        """metrics.json, predictions.csv and splits.csv."""
        scores, ids, folds = {**self.scores, **(more_scores or {})}, self.study.ids, self.fold_of_row
        folder.write("metrics.json", json.dumps({name: each.to_json() for name, each in scores.items()}, indent=1))
        parts = []
        for name in self.validated if self.command == "compare" else [self.main]:
            for repeat, one in enumerate(self.validated[name].rounds):
                columns = dict(self.columns(one.answers))
                columns |= {"repeat": repeat + 1, "fold": folds[repeat][self.tested]} if folds else {}
                columns |= {"method": name} if self.command == "compare" else {}
                parts.append(pd.concat([ids.iloc[self.tested], pd.DataFrame(columns, self.tested)], axis=1))
        folder.write("predictions.csv", csv_text(self.by_case(pd.concat(parts))))
        if folds:
            splits = [ids.assign(repeat=repeat, fold=names) for repeat, names in enumerate(folds, 1)]
            folder.write("splits.csv", csv_text(self.by_case(pd.concat(splits)).drop_duplicates()))
