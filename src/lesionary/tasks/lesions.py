"""What the tasks on lesions share: reading them, measuring them, and remembering what kind they were."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from lesionary.cohort.cases import Cohort, Reason
from lesionary.cohort.consistency import check_images, describe_layout, layout_of, notes_of, reading_notes
from lesionary.cohort.survey import Reading, is_quick_to_read, survey
from lesionary.engine.featurise import featurise
from lesionary.engine.method import Predictor
from lesionary.engine.model import Model
from lesionary.engine.workspace import Workspace
from lesionary.errors import counted, listed
from lesionary.features.base import Featuriser
from lesionary.images.lesion import Marker, Scale
from lesionary.learners.examples import Inputs
from lesionary.store.run_folder import RunFolder
from lesionary.tasks.plan import Plan
from lesionary.tasks.seen import flag_seen, leave_out_seen
from lesionary.tasks.similar.index import Index
from lesionary.tasks.similar.looks import Looks
from lesionary.tasks.study import Study
from lesionary.tasks.task import Task
from lesionary.tasks.variables import Variables, check_categories, read_covariates

Planned = TypeVar("Planned")
_QUICK_TO_READ_BYTES = 500_000_000


class LesionModel(Model):
    scale: tuple[Scale, ...]  # Of each of a case's segments in each of its images.
    markers: tuple[Marker, ...]
    inverts_negatives: bool = False  # Models without this field learnt from MONOCHROME1 radiographs as stored.


class LesionTask(Task):
    def measure(self, featurisers: Sequence[Featuriser], study: Study, workspace: Workspace) -> Inputs:
        return featurise(featurisers, study.readings, study.covariate_values(), workspace)

    def model_fields(self, plan: Plan, inputs: Inputs, predictor: Predictor, workspace: Workspace) -> dict[str, object]:
        readings = [plan.study.readings[index] for index in plan.final_training]
        markers = sorted({reading.source.marker for reading in readings})
        return {"scale": layout_of(readings[0]), "markers": markers, "inverts_negatives": True}

    def write_beside_model(
        self, model: LesionModel, plan: Plan, inputs: Inputs, folder: RunFolder, workspace: Workspace
    ) -> None:
        rows, study = plan.final_training, plan.study
        cases, readings = [study.cohort.cases[row] for row in rows], [study.readings[row] for row in rows]
        embeddings, looks = self.embed(model, inputs.take(rows)), None
        if embeddings is None:
            looks, embeddings = Looks.fit(model.predictor, readings, workspace)
        labels = self.labels_in_words(study.truth.take(rows))
        Index.of(cases, readings, labels, embeddings, looks, workspace).save(folder)

    def embed(self, model: Any, inputs: Inputs) -> np.ndarray | None:
        """Rows of unit length, in which `similar` measures distance. With None it goes by the lesions' looks."""
        return None

    def labels_in_words(self, truth: Any) -> list[str]:
        raise NotImplementedError

    def answers_in_words(self, model: Any, inputs: Inputs) -> list[str]:
        raise NotImplementedError


def read_for_training(
    cohort: Cohort, plan: Callable[[], Planned], workspace: Workspace
) -> tuple[dict[int, Reading], Planned]:
    """`plan` raises with the cohort's problems. It runs after the images are read, and before too if that is slow."""
    if not is_quick_to_read(cohort, in_all_bytes=_QUICK_TO_READ_BYTES):
        plan()  # A typo in the table, or missing weights, should not wait for gigabytes of scans.
    readings = survey(cohort, workspace.cache, workspace.executor)
    check_images(cohort, readings, is_for_training=True)
    return readings, plan()


def read_for_evaluation(
    model: LesionModel, cohort: Cohort, variables: Variables, workspace: Workspace
) -> dict[int, Reading]:
    check_categories(model, cohort, variables.covariates)
    readings = _read_for(model, cohort, workspace)
    leave_out_seen(model, cohort, readings)
    check_images(cohort, readings, is_for_training=False)
    cohort.stop_unless_cases_remain()
    return readings


@dataclass(frozen=True)
class NewLesions:
    """Cases that a saved model can take."""

    cohort: Cohort
    readings: list[Reading]
    variables: Variables
    remarks: dict[str, list]  # The last columns of predictions.csv.

    @classmethod
    def read(cls, model: LesionModel, cohort: Cohort, workspace: Workspace) -> "NewLesions":
        covariates = read_covariates(cohort, model.covariate_is_numeric)
        unknown_of_row = check_categories(model, cohort, covariates)
        cohort.stop_on_problems(allow_failures=True)
        by_row = _read_for(model, cohort, workspace)
        cohort.notes += reading_notes(cohort, by_row)
        cohort.stop_unless_cases_remain()
        readings = [by_row[case.row] for case in cohort.cases]
        notes = [
            " ".join([*unknown_of_row[case.row], *_marker_note(model, reading), *notes_of(reading)])
            for case, reading in zip(cohort.cases, readings, strict=True)
        ]
        remarks: dict[str, list] = {"seen_in_training": flag_seen(model, cohort, by_row), "note": notes}
        return cls(cohort, readings, Variables(covariates), remarks)

    def measure(self, featurisers: Sequence[Featuriser], workspace: Workspace) -> Inputs:
        values = {name: variable.values(self.cohort.cases) for name, variable in self.variables.covariates.items()}
        seconds = len(self.readings) * sum(one.seconds_per_case for one in featurisers) / workspace.executor.workers
        workspace.progress.warn_of_wait(f"Measuring {counted(len(self.readings), 'lesion')}", seconds)
        return featurise(featurisers, self.readings, values, workspace)


def _read_for(model: LesionModel, cohort: Cohort, workspace: Workspace) -> dict[int, Reading]:
    """Read the images, and leave out the cases that are not of the kind that the model knows."""
    if "whole image" not in model.markers:
        advice = f"the lesion is not marked. Give a {model.markers[0]}, in the table or with --mask or --cell."
        cohort.leave_out(
            [(case, advice) for case in cohort.cases if case.source.marker == "whole image"], Reason.FAILED
        )
    cohort.cases = [
        replace(case, source=replace(case.source, inverts_negatives=model.inverts_negatives)) for case in cohort.cases
    ]
    readings = survey(cohort, workspace.cache, workspace.executor)
    unlike = [
        (
            case,
            f"the model was trained on {describe_layout(model.scale)}, not on {describe_layout(layout)}. "
            "Check the columns 'spacing' and 'modality'.",
        )
        for case in cohort.cases
        if (layout := layout_of(readings[case.row])) != model.scale
    ]
    cohort.leave_out(unlike, Reason.FAILED)
    cohort.notes += [note for case in cohort.cases for note in _marker_note(model, readings[case.row])]
    return readings


def _marker_note(model: LesionModel, reading: Reading) -> list[str]:
    marker = reading.source.marker
    return [
        f"Marked by {marker}, but the model learnt from {listed(model.markers)}: its validation does not cover this."
    ] * (marker not in model.markers)
