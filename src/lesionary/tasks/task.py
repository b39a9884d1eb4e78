"""What a task offers. The verbs call these methods, and nothing else branches on the task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from lesionary.cohort.cases import Cohort
from lesionary.cohort.reading import read_cohort
from lesionary.cohort.readings import AnyReading
from lesionary.engine.method import Method, Predictor
from lesionary.engine.model import Model
from lesionary.engine.redrawing import Redrawn
from lesionary.engine.validation import Validated, apply_saved
from lesionary.engine.workspace import Workspace
from lesionary.features.base import Featuriser
from lesionary.learners.examples import Inputs
from lesionary.report.blocks import Contents
from lesionary.store.run_folder import RunFolder
from lesionary.tables.reading import TableSource
from lesionary.tasks.findings import Findings
from lesionary.tasks.options import PredictionOptions, ScoringOptions, StudyOptions, TableOptions
from lesionary.tasks.plan import Plan
from lesionary.tasks.recipe import Recipe
from lesionary.tasks.request import Request
from lesionary.tasks.study import Study


@dataclass(frozen=True)
class Prediction:
    """A cohort that is ready for a saved model. `write` predicts, and writes all outputs but the report."""

    readings: Sequence[AnyReading]
    write: Callable[[RunFolder], Contents]
    own_files: Sequence[str] = ()  # Outputs with names that a user's files may have, such as <case_id>.geojson.


@dataclass(frozen=True)
class Demo:
    """`write_cases(folder, times)` generates images, new.csv, and cohort.csv at `times` its usual size."""

    write_cases: Callable[[Path, int], None]
    options: StudyOptions = field(default_factory=StudyOptions)


class Task:
    name: ClassVar[str]
    title: ClassVar[str]
    recipes: ClassVar[Mapping[str, Recipe]]
    own_options: ClassVar[Sequence[str]] = ()  # Those that it takes beside `CommonStudyOptions`.
    findings_type: ClassVar[type[Findings]]
    model_type: ClassVar[type[Model]]

    def read_cohort(self, source: TableSource, options: TableOptions, *, needs_patients: bool) -> Cohort:
        return read_cohort(
            source, columns=options.get("columns"), sheet=options.get("sheet"), needs_patients=needs_patients
        )

    def suited_to(self, cohort: Cohort) -> "Task":
        """A task may take several kinds of image, with a class for each."""
        return self

    def on_slides(self) -> "Task":
        """The class that reads a model of slides."""
        return self

    def plan_study(self, request: Request, cohort: Cohort, workspace: Workspace) -> Plan:
        """Read labels and images for `train` or `compare`. Raises with every problem that they have."""
        raise NotImplementedError

    def plan_evaluation(self, model: Any, cohort: Cohort, options: ScoringOptions, workspace: Workspace) -> Study:
        """Read labels and images for `evaluate`, leaving out the patients that the model has seen."""
        raise NotImplementedError

    def plan_prediction(
        self, model: Any, cohort: Cohort, options: PredictionOptions, workspace: Workspace
    ) -> Prediction:
        raise NotImplementedError

    def measure(self, featurisers: Sequence[Featuriser], study: Study, workspace: Workspace) -> Inputs:
        """The Featurise step, for each row of the study."""
        raise NotImplementedError

    def redraw(
        self,
        study: Study,
        inputs: Inputs,
        tested: np.ndarray,
        featurisers: Sequence[Featuriser],
        seed: int,
        workspace: Workspace,
    ) -> Redrawn | None:
        """Altered copies of tested rows, which their fold's model is to predict too."""
        return None

    def apply_saved(self, predictor: Any, inputs: Inputs, redrawn: Redrawn | None, workspace: Workspace) -> Validated:
        """For `evaluate`. A task whose scorers are slow spreads them over the workers here."""
        return apply_saved(predictor, inputs, redrawn)

    def for_learning_curve(self, plan: Plan) -> list[Method]:
        return plan.in_focus

    def write_findings(self, findings: Any, folder: RunFolder, workspace: Workspace) -> Contents:
        """Write what a validation found, all but the report."""
        raise NotImplementedError

    def model_fields(self, plan: Plan, inputs: Inputs, predictor: Predictor, workspace: Workspace) -> dict[str, object]:
        """What `model_type` adds to `Model`, or sets otherwise."""
        return {}

    def write_beside_model(
        self, model: Any, plan: Plan, inputs: Inputs, folder: RunFolder, workspace: Workspace
    ) -> None:
        """Files that go with a model but hold patients' data, and so must not be in it."""

    def chosen(self, model: Any) -> Mapping[str, object]:
        """What the fit chose, for run.json."""
        return {}

    def model_cautions(self, model: Any) -> list[str]:
        """What the training report's verdict must add about the saved model."""
        return []

    def describe(self, model: Any) -> list[str]:
        """Sentences on a saved model, for the reports of what it predicts."""
        raise NotImplementedError

    def demo(self) -> Demo:
        raise NotImplementedError
