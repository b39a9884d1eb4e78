"""A cohort with outcomes, whose rows are its patients."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lesionary.cohort.cases import Case, Cohort
from lesionary.cohort.outcomes import Outcomes, read_outcomes
from lesionary.cohort.readings import AnyReading
from lesionary.cohort.variables import Variable, read_variable
from lesionary.engine.method import Method
from lesionary.errors import LesionaryError, Problem, counted
from lesionary.learners.tile_scores import TileScores
from lesionary.store.files import safe_file_name
from lesionary.targets.outcome import OutcomeTruth
from lesionary.tasks.options import ScoringOptions
from lesionary.tasks.risk.compartments import TissueSorter
from lesionary.tasks.risk.model import ImageKind
from lesionary.tasks.study import Study
from lesionary.tasks.variables import Variables, read_covariates, read_subgroups

MOST_PATIENTS = 20_000


@dataclass(frozen=True, kw_only=True)
class RiskStudy(Study[OutcomeTruth, Any]):
    image_kind: ImageKind | None
    time_unit: str | None
    horizon: float | None
    analysed_subgroups: Sequence[str]  # Those that the user named get survival analyses of their own.
    settings: Mapping[str, Mapping[str, object]] = field(default_factory=dict)  # By method.
    methods: Mapping[str, Method] = field(default_factory=dict)  # To refit in permutations.
    permutations: int | None = None  # None leaves their number to what they cost.
    tissue: TissueSorter | None = None
    tile_scores: TileScores | None = None  # Of the saved model that is evaluated.

    @property
    def own_files(self) -> list[str]:
        return [tile_file(case) for case in self.cohort.cases if self.image_kind == "slides"]

    def size_text(self, noun: str) -> str:
        return f"{counted(len(self.rows), 'patient')} with {counted(self.truth.events.sum(), 'event')}"

    def with_unit(self, time: float) -> str:
        return with_unit(time, self.time_unit)

    @property
    def time_label(self) -> str:
        return f"Time, {self.time_unit}" if self.time_unit else "Time"


def tile_file(case: Case) -> str:
    return f"tiles/{safe_file_name(case.case_id)}.parquet"


def with_unit(time: float, unit: str | None) -> str:
    return f"{time_text(time)} {unit}" if unit else f"time {time_text(time)}"


def time_text(time: float) -> str:
    return "not reached" if np.isnan(time) else f"{time:,.0f}" if time >= 1000 else f"{time:.4g}"


def cases_of_patients(cases: Sequence[Case]) -> list[np.ndarray]:
    """Each patient's indices into `cases`, in the order of the patients' first cases."""
    indices = defaultdict(list)
    for index, case in enumerate(cases):
        indices[case.patient_id].append(index)
    return [np.array(own) for own in indices.values()]


def of_patients(variable: Variable, cohort: Cohort, *, must_agree: bool) -> Variable:
    """Give all of a patient's rows the first value that any of them has."""
    first_of: dict[str, Case] = {}
    values = variable.value_of_row
    for case in (case for case in cohort.cases if case.row in values):
        first = first_of.setdefault(case.patient_id, case)
        if must_agree and values[first.row] != values[case.row]:
            message = f"'{variable.name}' differs from row {first.row}, for one patient. Give the patient one value."
            cohort.problems.append(Problem(message, case.row))
    filled = {case.row: values[first_of[case.patient_id].row] for case in cohort.cases if case.patient_id in first_of}
    return replace(variable, value_of_row=filled)


def patient_covariates(cohort: Cohort, kinds: Mapping[str, bool | None]) -> dict[str, Variable]:
    variables = read_covariates(cohort, kinds, never=("time", "event"))
    return {name: of_patients(variable, cohort, must_agree=True) for name, variable in variables.items()}


@dataclass(frozen=True)
class Intake:
    """The table's side of a study. Cases may still drop out of `cohort` when their images are read."""

    cohort: Cohort
    outcomes: Outcomes
    variables: Variables
    analysed_subgroups: list[str]

    @classmethod
    def read(
        cls, cohort: Cohort, options: ScoringOptions, covariates: Mapping[str, bool | None], event_values: Sequence[str]
    ) -> "Intake":
        cohort.sort_by_case_id()
        if (count := len({case.patient_id for case in cohort.cases})) > MOST_PATIENTS:
            raise LesionaryError(f"The table has {count:,} patients, and risk takes {MOST_PATIENTS:,}. Give a sample.")
        outcomes, asked = read_outcomes(cohort, event_values), options.get("subgroups", ())
        named = {cohort.roles.get(name) or cohort.table.find(name) for name in asked}
        subgroups = [of_patients(one, cohort, must_agree=one.name in named) for one in read_subgroups(cohort, asked)]
        references = [read_variable(cohort, name, "for --reference") for name in options.get("references", ())]
        for reference in references:
            if reference and not reference.is_numeric:
                advice = "It must hold numbers, higher for worse; or give it as a --covariate."
                cohort.problems.append(Problem(f"the reference '{reference.name}' holds text. {advice}"))
        variables = Variables(
            patient_covariates(cohort, covariates),
            subgroups,
            [of_patients(one, cohort, must_agree=True) for one in references if one],
        )
        return cls(cohort, outcomes, variables, [one.name for one in subgroups if one.name in named])

    @property
    def first_cases(self) -> list[Case]:
        return [self.cohort.cases[own[0]] for own in cases_of_patients(self.cohort.cases)]

    @property
    def truth(self) -> OutcomeTruth:
        patients = [case.patient_id for case in self.first_cases]
        return OutcomeTruth(
            np.array([self.outcomes.time_of_patient[patient] for patient in patients], float),
            np.array([self.outcomes.event_of_patient[patient] for patient in patients], bool),
        )

    def study(
        self, readings: Mapping[int, AnyReading], kind: ImageKind | None, unit: str | None, horizon: float | None
    ) -> RiskStudy:
        return RiskStudy(
            self.cohort,
            [readings[case.row] for case in self.cohort.cases],
            self.truth,
            self.variables,
            self.first_cases,
            image_kind=kind,
            time_unit=unit or self.outcomes.unit,
            horizon=horizon,
            analysed_subgroups=self.analysed_subgroups,
        )
