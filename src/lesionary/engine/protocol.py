"""Which patients train and which are tested, in each round of a validation."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from lesionary.cohort.cases import Case, Cohort
from lesionary.cohort.folds import assign_folds, patients_per_stratum
from lesionary.errors import LesionaryError, Problem, counted, listed
from lesionary.tables.cells import fold as fold_text
from lesionary.tables.cells import is_missing, looks_numeric

Folds = int | Literal["loo", "site"]

_DEFAULT_FOLDS = 5
_FEWEST_PATIENTS_A_CLASS = 3
_FEWEST_TRAINING_PATIENTS = 3
_SMALL_COHORT_PATIENTS = 200
_SMALL_COHORT_REPEATS = 10
_MOST_REPEATS = 1000
_ROLES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_ROLES |= dict.fromkeys(["validation", "val", "valid"], "validation")


@dataclass(frozen=True)
class Split:
    repeat: int  # From 1.
    fold: str
    train: np.ndarray
    test: np.ndarray
    # Rows of further patients, on which the head is fitted in place of cross-fitted training rows.
    validation: np.ndarray = field(default_factory=lambda: np.empty(0, int))


@dataclass(frozen=True)
class Protocol:
    description: str
    fold_of_case: list[np.ndarray]  # For each repeat, the name of each case's fold.
    has_test_set: bool = False  # Only the fold "test" is predicted, and it stays out of the saved model too.
    validates: bool = True

    @cached_property
    def splits(self) -> list[Split]:
        return [
            Split(repeat, str(name), np.flatnonzero(folds != name), np.flatnonzero(folds == name))
            for repeat, folds in enumerate(self.fold_of_case, start=1)
            for name in (["test"] if self.has_test_set else np.unique(folds))
            if self.validates
        ]

    @property
    def tested(self) -> np.ndarray:
        return np.unique(np.concatenate([np.empty(0, int), *(split.test for split in self.splits)]))

    def final_training(self, case_count: int) -> np.ndarray:
        return np.flatnonzero(self.fold_of_case[0] != "test") if self.has_test_set else np.arange(case_count)

    @property
    def final_validation(self) -> np.ndarray:
        """Those of the final training rows that are spared for the head."""
        return np.empty(0, int)


def plan_protocol(
    cohort: Cohort,
    strata: np.ndarray,
    stratum_names: Sequence[str],
    *,
    folds: Folds | None,
    repeats: int | None,
    seed: int,
    is_cheap: bool,
    is_lenient: bool = False,
) -> Protocol:
    """Plan the splits of `cohort.cases`. What makes them impossible is added to `cohort.problems`.

    `is_lenient` is for methods that can learn from one patient's many rows, and without a class.
    """
    if repeats is not None and not 1 <= repeats <= _MOST_REPEATS:
        raise LesionaryError(f"--repeats must be from 1 to {_MOST_REPEATS:,}, not {repeats}.")
    patients = np.array([case.patient_id for case in cohort.cases])
    problems_before = len(cohort.problems)
    if folds is not None and "split" in cohort.roles:
        cohort.notes.append("The column 'split' was not used, because --folds was given.")

    if folds is None and "split" in cohort.roles:
        protocol = from_split_column(cohort)
    elif folds == "site":
        protocol = _by_site(cohort)
    elif folds == "loo":
        protocol = Protocol("leave-one-patient-out cross-validation", [np.unique(patients, return_inverse=True)[1] + 1])
    else:
        if is_lenient and folds is None:
            folds = min(_DEFAULT_FOLDS, len(np.unique(patients)))
        fold_count = _fold_count(cohort, folds, patients, patients_per_stratum(patients, strata), stratum_names)
        is_small = len(np.unique(patients)) < _SMALL_COHORT_PATIENTS
        repeats = repeats or (_SMALL_COHORT_REPEATS if is_small and is_cheap else 1)
        protocol = Protocol(
            f"{fold_count}-fold cross-validation, {'stratified and ' * bool(strata.any())}grouped by patient"
            + (f", repeated {repeats} times" if repeats > 1 else ""),
            [assign_folds(patients, strata, fold_count, np.random.default_rng([seed, n])) + 1 for n in range(repeats)],
        )
    if (repeats or 1) > len(protocol.fold_of_case):
        cohort.notes.append("--repeats was not used, because these folds are the same every time.")
    if len(cohort.problems) == problems_before:
        doubtful = (split for split in protocol.splits if not (is_lenient and split.train.size))
        reasons = filter(None, (why_untrainable(split, patients, strata, stratum_names) for split in doubtful))
        cohort.problems += map(Problem, itertools.islice(reasons, 1))
    return protocol


def without_validation(
    cohort: Cohort, strata: np.ndarray, stratum_names: Sequence[str], *, is_lenient: bool
) -> Protocol:
    """Rows that the 'split' column marks as test rows stay out of the model all the same."""
    if not any(_ROLES.get(fold_text(case.cells["split"])) == "test" for case in cohort.cases):
        return Protocol("no validation", [])
    protocol = plan_protocol(
        cohort, strata, stratum_names, folds=None, repeats=None, seed=0, is_cheap=False, is_lenient=is_lenient
    )
    return replace(protocol, description="no validation; the test rows were kept out of training", validates=False)


def _fold_count(
    cohort: Cohort, asked: int | None, patients: np.ndarray, counts: np.ndarray, names: Sequence[str]
) -> int:
    if asked is not None:
        if not isinstance(asked, int) or not 2 <= asked <= len(np.unique(patients)):
            raise LesionaryError(f"--folds must be loo, site, or from 2 to the {len(np.unique(patients))} patients.")
        return asked
    rarest = f"'{names[int(counts.argmin())]}' has only {counted(counts.min(), 'patient')}"
    if counts.min() < _FEWEST_PATIENTS_A_CLASS:
        advice = "Add patients, or merge it with another class (--map OLD=NEW)."
        cohort.problems.append(Problem(f"{rarest}; validation needs {_FEWEST_PATIENTS_A_CLASS}. {advice}"))
    elif counts.min() < _DEFAULT_FOLDS:
        cohort.notes.append(f"{rarest}, so {counts.min()} folds were used instead of {_DEFAULT_FOLDS}.")
    return int(np.clip(counts.min(), 2, _DEFAULT_FOLDS))


def from_split_column(cohort: Cohort) -> Protocol:
    def name_of(case: Case) -> str:
        text = fold_text(case.cells["split"])
        number = text.removeprefix("fold").strip(" _")
        if name := f"{float(number.replace(',', '.')):g}" if looks_numeric(number) else _ROLES.get(text):
            return name
        message = f"'split' is '{case.cells['split']}'. Enter train, validation or test, or a fold number."
        cohort.problems.append(Problem(message, case.row))
        return ""

    names = np.array([name_of(case) for case in cohort.cases])
    _check_patients_whole(cohort, names, "split")
    roles = set(names) & set(_ROLES.values())
    if roles and set(names) - roles - {""}:
        cohort.problems.append(Problem("'split' mixes fold numbers with train and test. Use one kind."))
    elif roles and "test" not in roles:
        cohort.problems.append(Problem("'split' has no test rows. Mark some, or cross-validate with --folds 5."))
    if roles:
        return Protocol("a test set held out by the table's 'split' column", [names], has_test_set=True)
    return Protocol(f"cross-validation over the {len(set(names))} folds of the table's 'split' column", [names])


def _by_site(cohort: Cohort) -> Protocol:
    if cohort.column("site", "for --folds site") is None:
        return Protocol("", [])
    spelling = {fold_text(text): text for text in sorted(case.cells["site"] for case in cohort.cases)}
    blank = [case for case in cohort.cases if is_missing(case.cells["site"])]
    cohort.problems += [Problem("'site' is blank, and --folds site needs it. Enter it.", case.row) for case in blank]
    sites = np.array([spelling[fold_text(case.cells["site"])] for case in cohort.cases])
    _check_patients_whole(cohort, sites, "site")
    return Protocol(f"leave-one-site-out cross-validation over {counted(len(spelling), 'site')}", [sites])


def _check_patients_whole(cohort: Cohort, names: np.ndarray, column: str) -> None:
    first_of: dict[str, tuple[Case, str]] = {}
    for case, name in zip(cohort.cases, names, strict=True):
        first, first_name = first_of.setdefault(case.patient_id, (case, name))
        if name and first_name and name != first_name:
            message = (
                f"patient '{case.patient_id}' has {column} '{name}' here but '{first_name}' in row {first.row}, "
                f"and would be on both sides of a split. Give all rows of a patient one {column}."
            )
            cohort.problems.append(Problem(message, case.row))


def why_untrainable(split: Split, patients: np.ndarray, strata: np.ndarray, names: Sequence[str]) -> str | None:
    absent = [names[index] for index in np.setdiff1d(np.arange(len(names)), strata[split.train])]
    if not absent and len(np.unique(patients[split.train])) >= _FEWEST_TRAINING_PATIENTS:
        return None
    lack = f"no patient with {listed(map(repr, absent))} is" if absent else "too few patients are"
    return f"with fold '{split.fold}' held out, {lack} left to train on. Use other folds, or add patients."
