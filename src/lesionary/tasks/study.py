"""A labelled cohort that is ready to be validated on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic

import numpy as np
import pandas as pd

from lesionary.cohort.cases import Case, Cohort
from lesionary.cohort.readings import ReadingT
from lesionary.errors import counted
from lesionary.targets.base import TruthT
from lesionary.tasks.variables import Variables


@dataclass(frozen=True)
class Study(Generic[TruthT, ReadingT]):
    """`readings` follows `cohort.cases`, and `truth` follows the rows.

    The rows are the cases, unless `own_rows` names for each tile, region or patient a case that stands for it.
    """

    cohort: Cohort
    readings: list[ReadingT]
    truth: TruthT
    variables: Variables
    own_rows: list[Case] | None = None

    @property
    def rows(self) -> list[Case]:
        return self.cohort.cases if self.own_rows is None else self.own_rows

    @cached_property
    def patients(self) -> np.ndarray:
        return np.array([row.patient_id for row in self.rows])

    @cached_property
    def case_ids(self) -> np.ndarray:
        return np.array([row.case_id for row in self.rows])

    @property
    def ids(self) -> pd.DataFrame:
        return pd.DataFrame({"case_id": self.case_ids, "patient_id": self.patients})

    @property
    def own_files(self) -> list[str]:
        """Outputs with names that a user's files may have, and must not replace them."""
        return []

    def size_text(self, noun: str) -> str:
        return f"{counted(len(self.rows), noun)} of {counted(len(set(self.patients)), 'patient')}"

    def covariate_values(self) -> dict[str, np.ndarray]:
        return {name: variable.values(self.rows) for name, variable in self.variables.covariates.items()}
