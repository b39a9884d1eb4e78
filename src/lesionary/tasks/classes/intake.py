"""Reads a labelled cohort, gathering all its problems before any heavy work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lesionary.cohort.cases import Cohort, Reason
from lesionary.cohort.labels import Labels, label_key, read_labels
from lesionary.cohort.readings import ReadingT
from lesionary.cohort.variables import Variable, read_variable
from lesionary.errors import Problem, counted, listed
from lesionary.tables.cells import fold
from lesionary.targets.classes import DECLINED, ClassTarget, ClassTruth
from lesionary.tasks.options import ScoringOptions
from lesionary.tasks.study import Study
from lesionary.tasks.variables import Variables, read_covariates, read_subgroups


@dataclass(frozen=True)
class Intake:
    """The table's side of a study. Cases may still drop out of `cohort` when their images are read."""

    cohort: Cohort
    labels: Labels
    variables: Variables

    def label_indices(self) -> np.ndarray:
        return np.array([self.labels.index_of_row[case.row] for case in self.cohort.cases], int)

    def patients(self) -> np.ndarray:
        return np.array([case.patient_id for case in self.cohort.cases])

    def study(self, target: ClassTarget, readings: Mapping[int, ReadingT]) -> Study[ClassTruth, ReadingT]:
        cases = self.cohort.cases
        ratings = np.array([self.labels.mean_rating_of_row.get(case.row, np.nan) for case in cases])
        truth = ClassTruth(target, self.label_indices(), ratings)
        in_order = [readings[case.row] for case in cases]
        return Study(self.cohort, in_order, truth, self.variables)


def take_in(
    cohort: Cohort,
    options: ScoringOptions,
    *,
    classes: Sequence[str] | None,
    covariates: Mapping[str, bool | None],
    is_ordered: bool = True,
) -> Intake:
    """`covariates` says of each whether it is numeric, or None to go by its cells.

    `is_ordered=False` says that `classes` only names the classes, as those of a saved model may.
    """
    cohort.sort_by_case_id()
    if "ratings" not in cohort.roles and "label" not in cohort.roles:
        cohort.column("label", "(name yours with --column label=NAME)")
        cohort.stop_on_problems(allow_failures=False)
    labels = read_labels(cohort, classes=classes, label_map=options.get("label_map"))
    labels = replace(labels, is_ordered=labels.is_ordered and is_ordered)
    unlabelled = [case for case in cohort.cases if case.row not in labels.index_of_row]
    cohort.leave_out([(case, "") for case in unlabelled], Reason.UNLABELLED)
    if unlabelled:
        rows = listed(sorted(case.row for case in unlabelled), 10)
        cohort.notes.append(f"Left out {counted(len(unlabelled), 'row')} with no label: row {rows}.")
        if not cohort.cases and not cohort.problems:
            cohort.problems.append(Problem("no row has a label. Fill the column 'label' or 'ratings'."))

    references = [
        _reference(cohort, name, labels, options.get("label_map", {})) for name in options.get("references", ())
    ]
    subgroups = read_subgroups(cohort, options.get("subgroups", ()))
    return Intake(
        cohort, labels, Variables(read_covariates(cohort, covariates), subgroups, list(filter(None, references)))
    )


def take_in_for(target: ClassTarget, cohort: Cohort, options: ScoringOptions, covariates: Mapping[str, bool]) -> Intake:
    """For `evaluate`: the classes, and whether they have an order, are the saved model's."""
    return take_in(cohort, options, classes=target.classes, covariates=covariates, is_ordered=target.is_ordered)


def _reference(cohort: Cohort, name: str, labels: Labels, label_map: Mapping[str, str]) -> Variable | None:
    variable = read_variable(cohort, name, "for --reference")
    if variable is None:
        return None
    classes = {label_key(one): fold(one) for one in labels.classes}
    answers = {DECLINED: DECLINED} | classes if len(classes) == 2 else classes
    renamed = {label_key(old): label_key(new) for old, new in label_map.items() if new}
    keys = {
        row: label_key(f"{value:g}" if variable.is_numeric else str(value))
        for row, value in variable.value_of_row.items()
    }
    as_names = {row: renamed.get(key, key) for row, key in keys.items()}
    if set(as_names.values()) <= answers.keys():
        return replace(variable, is_numeric=False, value_of_row={row: answers[key] for row, key in as_names.items()})
    if not variable.is_numeric:
        row, value = next((row, value) for row, value in as_names.items() if value not in answers)
        message = f"the reference '{name}' is '{value}'. It must hold a score, or one of {listed(labels.classes)}."
        cohort.problems.append(Problem(message, row))
    elif not labels.is_ordered or len(classes) > 3:
        message = f"the reference '{name}' is a score, which needs two or three classes in order. Give --classes."
        cohort.problems.append(Problem(message))
    return variable
