"""The paper's 6:2:2 rotation: fold k tests, fold k + 1 picks the threshold, and the others train."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lesionary.cohort.folds import assign_folds
from lesionary.engine.protocol import Protocol, Split
from lesionary.errors import LesionaryError, Problem, listed
from lesionary.tables.cells import fold
from lesionary.tasks.detection.study import BoxStudy
from lesionary.tasks.plan import Plan, protocol_or_stop
from lesionary.tasks.request import Request

_ROTATING_FOLDS = range(4, 7)  # With fewer or more, the next fold would be too large or too small a share.
_SPARED_PARTS = 4
_FEWEST_PATIENTS_FOR_FOLDS = 4


@dataclass(frozen=True, kw_only=True)
class Rotation(Protocol):
    patients: np.ndarray
    strata: np.ndarray
    seed: int

    @cached_property
    def splits(self) -> list[Split]:
        plain = Protocol(self.description, self.fold_of_case, self.has_test_set, self.validates).splits
        return [self._sparing(split) for split in plain]

    @property
    def final_validation(self) -> np.ndarray:
        """After a cross-validation none is needed. With a test set, the saved model is the one that was tested."""
        if self.splits and not self.has_test_set:
            return np.empty(0, int)
        return self._sparing(Split(1, "test", self.final_training(len(self.patients)), np.empty(0, int))).validation

    def _sparing(self, split: Split) -> Split:
        folds = (
            self.fold_of_case[split.repeat - 1].astype(str) if self.fold_of_case else np.full(len(self.patients), "")
        )
        names = sorted(set(folds), key=lambda name: (len(name), name))
        if self.has_test_set and {"train", "validation"} <= set(names):
            is_spared = folds[split.train] == "validation"
        elif split.test.size and not self.has_test_set and len(names) in _ROTATING_FOLDS:
            is_spared = folds[split.train] == names[(names.index(split.fold) + 1) % len(names)]
        else:
            patients = self.patients[split.train]
            groups = patients if len(set(patients)) > 1 else split.train  # One patient can only spare regions.
            rng = np.random.default_rng([self.seed, split.repeat])
            is_spared = assign_folds(groups, self.strata[split.train], _SPARED_PARTS, rng) == 1
        if not is_spared.any():
            raise LesionaryError(
                f"With fold '{split.fold}' held out, one region is left, and training and the threshold need one each. "
                "Annotate more regions or patients."
            )
        return replace(split, train=split.train[~is_spared], validation=split.train[is_spared])


def plan_rotation(request: Request, study: BoxStudy) -> Rotation:
    """Raises with every problem that the cohort has by now."""
    cohort, patients, folds = study.cohort, study.patients, request.options.get("folds")
    is_given = folds == "site" or (folds is None and "split" in cohort.roles)
    strata = np.zeros_like(study.truth.strata) if is_given else study.truth.strata
    if len(set(patients)) < _FEWEST_PATIENTS_FOR_FOLDS and not is_given:
        cohort.stop_on_problems(allow_failures=request.options.get("skip_bad", False))
        if request.validate and (folds not in (None, "loo") or (request.options.get("repeats") or 1) > 1):
            cohort.notes.append("--folds and --repeats were not used: with so few patients, each is tested in turn.")
        one_each = [np.unique(patients, return_inverse=True)[1] + 1] * request.validate
        protocol = Protocol("leave-one-patient-out cross-validation" if one_each else "no validation", one_each)
    else:
        rows = [replace(row, patient_id=patient) for row, patient in zip(study.rows, patients.tolist(), strict=True)]
        names = ["the cohort"] * (strata.max() + 1)
        protocol = protocol_or_stop(request, cohort, strata, names, is_cheap=False, rows=rows)
    description = protocol.description
    if study.is_within_one_patient:
        description = description.replace("by patient", "by the regions of one patient")
        description = description.replace("one-patient-out", "one-region-out")
    return Rotation(
        description,
        protocol.fold_of_case,
        protocol.has_test_set,
        protocol.validates,
        patients=patients,
        strata=strata,
        seed=request.seed,
    )


def check_stains(plan: Plan, study: BoxStudy) -> None:
    """A detector for each stain needs that stain among the training rows of every fit."""
    cohort, protocol = study.cohort, plan.protocol
    stain_of = {case.row: fold(case.cells.get("stain", "")) for case in cohort.cases}
    if blank := [row for row, stain in stain_of.items() if not stain]:
        cohort.problems.append(Problem(f"per_stain needs the column 'stain', which is blank in row {listed(blank)}."))
    final = np.setdiff1d(plan.final_training, protocol.final_validation)
    for rows in final, *(split.train for splits in (protocol.splits, *plan.thinned.values()) for split in splits):
        if absent := set(stain_of.values()) - {stain_of[study.rows[row].row] for row in rows} - {""}:
            message = f"too few patients have the stain {listed(sorted(absent))} for every fold to train on it."
            cohort.problems.append(Problem(f"{message} Add some, or train one detector for all stains."))
            break
    cohort.stop_on_problems(allow_failures=True)
