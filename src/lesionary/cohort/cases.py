"""A cohort: its cases, and an account of every row that is not one."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeVar

from lesionary.errors import CohortError, Problem, in_row_order, listed
from lesionary.images.loading import LesionSource
from lesionary.tables.reading import Table

T = TypeVar("T")
IMAGE_LIST = "the list of images"  # The name of the table that stands for image files.
_ADVICE_ON_CELLS = "The first image is row 2. To fill a column for image files, give --cell COLUMN=VALUE."


@dataclass(frozen=True)
class Case:
    row: int
    case_id: str
    patient_id: str
    source: LesionSource
    cells: dict[str, str]  # By the table's own column names and by the standard ones.


class Reason(StrEnum):
    REPEAT = "repeat of another row"
    REMARK = "totals or units"
    FAILED = "failed"
    UNLABELLED = "no label"
    NO_OUTCOME = "no outcome"
    SEEN = "seen in training"


@dataclass(frozen=True)
class LeftOut:
    row: int
    case_id: str
    patient_id: str
    reason: Reason
    detail: str = ""


@dataclass
class Cohort:
    """Each check adds what it finds, so that all problems are shown together.

    `problems` stop any run. A case that is left out as failed stops only training, and only without --skip-bad.
    """

    table: Table
    roles: dict[str, str]  # Standard column name → the table's name for it.
    cases: list[Case] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def failures(self) -> list[LeftOut]:
        return sorted((entry for entry in self.left_out if entry.reason is Reason.FAILED), key=lambda entry: entry.row)

    @property
    def ids(self) -> dict[str, list[str]]:
        """The first columns of predictions.csv."""
        return {
            "case_id": [case.case_id for case in self.cases],
            "patient_id": [case.patient_id for case in self.cases],
        }

    @property
    def all_problems(self) -> list[Problem]:
        """Those of the table and those of its failed cases."""
        return in_row_order([*self.problems, *(Problem(entry.detail, entry.row) for entry in self.failures)])

    @property
    def advice_on_cells(self) -> str:
        """Messages speak of rows and columns, which image files on the command line do not have."""
        return _ADVICE_ON_CELLS * (self.table.name == IMAGE_LIST and bool(self.all_problems))

    def sort_by_case_id(self) -> None:
        """From here on, the table's row order changes nothing."""
        self.cases.sort(key=lambda case: case.case_id)

    def leave_out(self, cases: Iterable[tuple[Case, str]], reason: Reason) -> None:
        """Move cases, each with its detail, from `cases` to `left_out`."""
        entries = {case.row: LeftOut(case.row, case.case_id, case.patient_id, reason, detail) for case, detail in cases}
        self.left_out += entries.values()
        self.cases = [case for case in self.cases if case.row not in entries]

    def keep_successes(self, cases: Iterable[Case], outcomes: Iterable[T | str]) -> dict[int, T]:
        """An outcome that is text says why its case failed. Leaves those out, and returns the others by row."""
        pairs = list(zip(cases, outcomes, strict=True))
        self.leave_out([(case, outcome) for case, outcome in pairs if isinstance(outcome, str)], Reason.FAILED)
        return {case.row: outcome for case, outcome in pairs if not isinstance(outcome, str)}

    def column(self, name: str, wanted_for: str) -> str | None:
        """The table's name for a column; records a problem if there is none."""
        found = self.roles.get(name) or self.table.find(name)
        if found is None:
            missing = f"there is no column '{name}' {wanted_for}."
            if "," in name and all(map(self.table.find, name.split(","))):
                missing += " Repeat the option, once for each column."
            present = f" The columns are: {listed(self.table.columns, 60)}."
            is_told = any(one.message.endswith(present) and one.message != missing + present for one in self.problems)
            self.problems.append(Problem(missing + present * (not is_told)))
        return found

    def stop_on_problems(self, *, allow_failures: bool, can_skip: bool = True) -> None:
        failures = self.failures
        if self.problems or (failures and not allow_failures):
            can_skip = can_skip and bool(failures and self.cases) and not self.problems
            advice = "Mend them, or go on without these cases with --skip-bad, which may bias the study."
            raise CohortError(self.table.name, self.all_problems, advice if can_skip else self.advice_on_cells)

    def stop_unless_cases_remain(self) -> None:
        """For a saved model, which goes on without the cases that fail. Problems of the table stop it too."""
        self.stop_on_problems(allow_failures=bool(self.cases), can_skip=False)
