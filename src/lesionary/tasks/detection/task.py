"""`detect`."""

from collections.abc import Mapping, Sequence

import numpy as np

from lesionary.boxes.overlap import Boxes
from lesionary.cohort.cases import Cohort, Reason
from lesionary.cohort.slide_reading import SlideReading
from lesionary.engine.method import Predictor
from lesionary.engine.redrawing import Redrawn
from lesionary.engine.validation import Validated
from lesionary.engine.workspace import Workspace
from lesionary.errors import CohortError, Problem, counted, listed
from lesionary.features.base import Features, Featuriser
from lesionary.features.fields import Fields
from lesionary.learners.examples import Inputs
from lesionary.report.blocks import Contents
from lesionary.store.run_folder import RunFolder
from lesionary.tables.cells import fold
from lesionary.targets.base import Round
from lesionary.targets.boxes import ALL_STAINS, as_rows
from lesionary.tasks.detection.counting import output_names
from lesionary.tasks.detection.findings import BoxFindings
from lesionary.tasks.detection.marks import read_marks
from lesionary.tasks.detection.model import BoxModel, BoxPredictor
from lesionary.tasks.detection.predicting import add_unannotated, count_whole_images
from lesionary.tasks.detection.recipes import DETECTION_RECIPES
from lesionary.tasks.detection.report.predictions import model_summary, prediction_contents
from lesionary.tasks.detection.rotation import check_stains, plan_rotation
from lesionary.tasks.detection.searching import search_fields
from lesionary.tasks.detection.study import BoxStudy, box_study
from lesionary.tasks.options import PredictionOptions, ScoringOptions
from lesionary.tasks.plan import Plan
from lesionary.tasks.recipe import Setting
from lesionary.tasks.request import Request
from lesionary.tasks.seen import flag_seen, leave_out_seen
from lesionary.tasks.slides.reading import read_slides
from lesionary.tasks.study import Study
from lesionary.tasks.task import Demo, Prediction, Task
from lesionary.tasks.variables import Variables, read_subgroups

_SMALLEST_OBJECT_PX = 4
_NOTED_UPSAMPLING, _MOST_UPSAMPLING = 1.5, 16


class Detect(Task):
    name, title = "detect", "Object detection"
    recipes = DETECTION_RECIPES
    own_options = ("classes", "label_map", "fully_annotated")
    findings_type = BoxFindings
    model_type = BoxModel

    def plan_study(self, request: Request, cohort: Cohort, workspace: Workspace) -> Plan:
        asked, recipes = request.recipes(self.recipes, [])
        readings = read_slides(cohort, workspace)
        study = _study(
            cohort, readings, request.options, request.options.get("classes"), workspace, is_for_training=True
        )
        sides_px = Boxes.joined(study.truth.objects).sides
        if study.rows and not sides_px.size:
            cohort.problems.append(Problem("no object is annotated in any scored area. Draw a shape round each one."))
        elif study.rows and np.median(sides_px) < _SMALLEST_OBJECT_PX:
            advice = "Draw round each whole object, or check 'annotation_scale'."
            cohort.problems.append(Problem(f"most objects are under {_SMALLEST_OBJECT_PX} pixels wide. {advice}"))
        if cohort.problems or not study.rows:
            cohort.stop_on_problems(allow_failures=False)
        protocol = plan_rotation(request, study)
        setting = Setting(len({row.patient_id for row in study.rows}), (), request.seed, workspace)
        methods = {name: recipe.method(name, setting) for name, recipe in recipes.items()}
        if unannotated := len(cohort.cases) - len(study.marks.boxes):
            fate = "The saved model counts their objects." if request.command == "train" else "They were not used."
            cohort.notes.append(f"{counted(unannotated, 'row')} had no annotations. {fate}")
        plan = Plan(request, study, protocol, methods, asked)
        if any(method.settings["per_stain"] for method in methods.values()):
            check_stains(plan, study)
        return plan

    def plan_evaluation(self, model: BoxModel, cohort: Cohort, options: ScoringOptions, workspace: Workspace) -> Study:
        readings = _read_for(model, cohort, workspace, is_for_prediction=False)
        leave_out_seen(model, cohort, readings)
        blank = [(case, "") for case in cohort.cases if readings[case.row].annotation_count is None]
        cohort.leave_out(blank if len(blank) < len(cohort.cases) else [], Reason.UNLABELLED)
        cohort.stop_unless_cases_remain()
        study = _study(cohort, readings, options, model.predictor.head.classes, workspace, is_for_training=False)
        cohort.stop_on_problems(allow_failures=bool(study.rows), can_skip=False)
        return study

    def plan_prediction(
        self, model: BoxModel, cohort: Cohort, options: PredictionOptions, workspace: Workspace
    ) -> Prediction:
        readings = _read_for(model, cohort, workspace, is_for_prediction=True)
        cohort.stop_unless_cases_remain()
        seen = dict(zip((case.row for case in cohort.cases), flag_seen(model, cohort, readings), strict=True))

        def write(folder: RunFolder) -> Contents:
            counts = count_whole_images(
                model, cohort, [(one, readings[one.row]) for one in cohort.cases], folder, workspace
            )
            cohort.stop_unless_cases_remain()
            counts.predictions["seen_in_training"] = [seen[case.row] for case in counts.cases]
            counts.write(folder)
            return prediction_contents(model, cohort, counts, workspace.cache)

        return Prediction([readings[case.row] for case in cohort.cases], write, output_names(cohort.cases))

    def measure(self, featurisers: Sequence[Featuriser], study: Study, workspace: Workspace) -> Inputs:
        assert isinstance(study, BoxStudy)
        return Inputs(len(study.rows), {Fields().key: Features(values=as_rows(study.fields))}, {})

    def apply_saved(
        self, predictor: BoxPredictor, inputs: Inputs, redrawn: Redrawn | None, workspace: Workspace
    ) -> Validated:
        fields, candidates = inputs.of(Fields()).values.tolist(), []
        for field, outcome in zip(fields, search_fields(predictor.scorer, fields, workspace), strict=True):
            if isinstance(outcome, str):
                raise CohortError(field.reading.source.image.name, [Problem(outcome)], "Mend it, or delete its row.")
            candidates.append(outcome[0])
        answers = predictor.head.answer([as_rows(candidates)])
        return Validated([Round(answers, np.zeros(len(fields), int))], [predictor.head], [], None, predictor.scorers)

    def write_findings(self, findings: BoxFindings, folder: RunFolder, workspace: Workspace) -> Contents:
        from lesionary.tasks.detection.report.outputs import write_findings  # Loads matplotlib; predict does without.

        return write_findings(findings, folder, workspace)

    def model_fields(self, plan: Plan, inputs: Inputs, predictor: Predictor, workspace: Workspace) -> dict[str, object]:
        study = plan.study
        trained = {study.rows[row].row for row in plan.final_training}
        fitted = BoxPredictor.model_validate(dict(predictor))
        learnt = {name for one in fitted.scorer.detectors.values() for name in one.search.classes}
        head = fitted.head.model_copy(update={"classes": tuple(name for name in fitted.head.classes if name in learnt)})
        return {
            "predictor": fitted.model_copy(update={"head": head}),
            "unit": "µm" if study.readings[0].mpp else "px",
            "training_cases": len(trained),
        }

    def write_beside_model(
        self, model: BoxModel, plan: Plan, inputs: Inputs, folder: RunFolder, workspace: Workspace
    ) -> None:
        add_unannotated(model, plan, folder, workspace)

    def chosen(self, model: BoxModel) -> Mapping[str, object]:
        searches = {stain or "all stains": dict(one.search) for stain, one in model.predictor.scorer.detectors.items()}
        return {**model.predictor.head.summary, "unit": model.unit, "search": searches}

    def describe(self, model: BoxModel) -> list[str]:
        return model_summary(model)

    def demo(self) -> Demo:
        from lesionary.phantoms.glomeruli import write_glomerulus_demo

        settings = {"encoder": "none", "steps": 200, "learning_rate": 0.01, "object_px": 32, "views": 1}
        return Demo(write_glomerulus_demo, {"settings": settings})


def _study(
    cohort: Cohort,
    readings: Mapping[int, SlideReading],
    options: ScoringOptions,
    classes: Sequence[str] | None,
    workspace: Workspace,
    *,
    is_for_training: bool,
) -> BoxStudy:
    variables = Variables(subgroups=read_subgroups(cohort, options.get("subgroups", ())))
    marks = read_marks(
        cohort,
        readings,
        classes=classes,
        label_map=options.get("label_map", {}),
        is_fully_annotated=options.get("fully_annotated", False),
    )
    return box_study(cohort, readings, marks, variables, workspace.cache, is_for_training=is_for_training)


def _read_for(
    model: BoxModel, cohort: Cohort, workspace: Workspace, *, is_for_prediction: bool
) -> dict[int, SlideReading]:
    """Cases that the model cannot search are left out."""
    detectors = model.predictor.scorer.detectors
    if ALL_STAINS not in detectors:
        detail = f"the model has a detector for each of the stains {listed(detectors)}. Name one in the column 'stain'."
        unknown = [case for case in cohort.cases if fold(case.cells.get("stain", "")) not in detectors]
        cohort.leave_out([(case, detail) for case in unknown], Reason.FAILED)
    readings = read_slides(cohort, workspace, has_scale=model.unit == "µm", is_for_prediction=is_for_prediction)
    pixel_size = max(one.search.pixel_size for one in detectors.values())
    upsampling = {row: (reading.mpp or 0) / pixel_size for row, reading in readings.items()}
    detail = f"its pixels are over {_MOST_UPSAMPLING} times the model's {pixel_size:.3g} µm. Check its scale, or 'mpp'."
    cohort.leave_out(
        [(case, detail) for case in cohort.cases if upsampling[case.row] > _MOST_UPSAMPLING], Reason.FAILED
    )
    if coarse := sum(upsampling[case.row] > _NOTED_UPSAMPLING for case in cohort.cases):
        cohort.notes.append(
            f"{counted(coarse, 'image')} had coarser pixels than {pixel_size:.3g} µm, and were upsampled."
        )
    return readings
