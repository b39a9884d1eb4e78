"""What the verbs return: views of their output folders, so that a stored run opens as a fresh one does."""

import html
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from lesionary.errors import Problem, problem_lines
from lesionary.metrics.bootstrap import Estimate
from lesionary.store.run_folder import read_record
from lesionary.tables.writing import unescape_formula

_TEXT_COLUMNS: tuple[str, ...] = ("case_id", "patient_id", "label", "prediction", "method", "problem", "note", "status")
_TEXT_COLUMNS += ("tags", "similar_case_id", "similar_patient_id", "similar_label", "similar_report")


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path

    @cached_property
    def record(self) -> dict[str, Any]:
        """run.json."""
        return read_record(self.folder)

    @property
    def verdict(self) -> str:
        return str(self.record["verdict"])

    @property
    def notes(self) -> list[str]:
        return list(self.record["notes"])

    @property
    def report_path(self) -> Path:
        return self.folder / "report.html"

    @property
    def model_path(self) -> Path | None:
        return self.folder / "model" if "model/model.json" in self.record["files"] else None

    @cached_property
    def metrics(self) -> dict[str, dict[str, Estimate]]:
        """By method and then by metric. Empty if the run scored nothing."""
        stored = (
            json.loads((self.folder / "metrics.json").read_bytes()) if "metrics.json" in self.record["files"] else {}
        )
        return {
            method: {metric: Estimate.from_json(parts) for metric, parts in metrics.items()}
            for method, metrics in stored.items()
        }

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self.table("predictions.csv")

    @cached_property
    def similar(self) -> pd.DataFrame:
        return self.table("similar.csv")

    @cached_property
    def failures(self) -> pd.DataFrame:
        return self.table("failures.csv")

    def table(self, name: str) -> pd.DataFrame:
        """Any CSV file of the run, with ids as the text they were. Empty if the run wrote no such file."""
        if name not in self.record["files"]:
            return pd.DataFrame()
        blank_alone_is_missing: dict[str, Any] = {"keep_default_na": False, "na_values": [""]}
        table = pd.read_csv(
            self.folder / name,
            dtype=dict.fromkeys(_TEXT_COLUMNS, str),
            **blank_alone_is_missing,
        )
        return table.assign(
            **{one: table[one].fillna("").map(unescape_formula) for one in _TEXT_COLUMNS if one in table}
        )

    def __str__(self) -> str:
        lines = [self.verdict, "", f"Report: {self.report_path}"]
        return "\n".join(lines + ([f"Model:  {self.model_path}"] if self.model_path else []))

    def _repr_html_(self) -> str:
        page = html.escape(self.report_path.read_text(encoding="utf-8"))
        return f'<iframe srcdoc="{page}" sandbox style="width:100%;height:720px;border:0"></iframe>'


@dataclass(frozen=True)
class CheckResult:
    cases: pd.DataFrame  # cases.csv
    problems: list[Problem]  # Of the table, and of single cases.
    notes: list[str]
    verdict: str
    is_usable: bool  # Whether the cases that were read could be used, with --skip-bad if need be.
    report_path: Path | None

    def __str__(self) -> str:
        lines = [*(f"Note: {note}" for note in self.notes), *problem_lines(self.problems), self.verdict]
        return "\n".join(lines + ([f"Report: {self.report_path}"] if self.report_path else []))

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>{self.cases.to_html(max_rows=20, index=False)}"
