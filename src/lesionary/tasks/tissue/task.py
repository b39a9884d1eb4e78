"""`tissue`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Literal

import numpy as np

from lesionary.cohort.cases import Cohort
from lesionary.cohort.folds import patients_per_stratum
from lesionary.cohort.slide_reading import SlideReading
from lesionary.engine.method import Predictor
from lesionary.engine.workspace import Workspace
from lesionary.errors import LesionaryError, Problem, listed
from lesionary.features.base import Featuriser
from lesionary.features.tiles import TileFeaturiser, TileScale
from lesionary.inference.quantising import quantised
from lesionary.learners.examples import Inputs
from lesionary.learners.tile_network import TileScorer
from lesionary.report.blocks import Contents
from lesionary.store.run_folder import RunFolder
from lesionary.targets.classes import ClassTarget
from lesionary.tasks.options import PredictionOptions, ScoringOptions
from lesionary.tasks.plan import Plan, protocol_or_stop
from lesionary.tasks.recipe import Setting
from lesionary.tasks.request import Request
from lesionary.tasks.sections.wording import training_sentence
from lesionary.tasks.seen import leave_out_seen
from lesionary.tasks.slides.reading import add_note, check_upsampling, read_slides
from lesionary.tasks.study import Study
from lesionary.tasks.task import Demo, Prediction, Task
from lesionary.tasks.tissue.cutting import is_one_tile
from lesionary.tasks.tissue.findings import TissueFindings
from lesionary.tasks.tissue.marks import read_marks
from lesionary.tasks.tissue.model import TissueModel
from lesionary.tasks.tissue.predicting import TissuePrediction
from lesionary.tasks.tissue.recipes import BASELINE, TISSUE_RECIPES, TileSetting, TissueRecipe
from lesionary.tasks.tissue.study import TileStudy, measure_study, tile_study
from lesionary.tasks.variables import Variables, read_subgroups

_LARGEST_TILE = {"µm": 300, "px": 600}  # A larger labelled picture is cut into tiles.
_CALIBRATION_TILES = 128


class Tissue(Task):
    name, title = "tissue", "Tissue classes"
    recipes = TISSUE_RECIPES
    own_options = ("classes", "label_map", "precision")
    findings_type = TissueFindings
    model_type = TissueModel

    def plan_study(self, request: Request, cohort: Cohort, workspace: Workspace) -> Plan:
        options = request.options
        asked, recipes = request.recipes(self.recipes, [BASELINE])
        variables = Variables(subgroups=read_subgroups(cohort, options.get("subgroups", ())))
        readings = read_slides(cohort, workspace)
        cohort.sort_by_case_id()
        marks = read_marks(cohort, readings, classes=options.get("classes"), label_map=options.get("label_map", {}))
        if cohort.problems or not cohort.cases:
            cohort.stop_on_problems(allow_failures=False)

        images = _tile_setting([readings[case.row] for case in cohort.cases], marks.classes)
        first = recipes[asked[0]]
        assert isinstance(first, TissueRecipe)
        setting = Setting(replace(images, side=first.first_side(images)), (), request.seed, workspace)
        methods = {name: recipe.method(name, setting) for name, recipe in recipes.items()}
        (featuriser,) = methods[asked[0]].featurisers
        assert isinstance(featuriser, TileFeaturiser)
        _check_fit(cohort, readings, featuriser.scale)
        study = tile_study(cohort, readings, marks, variables, featuriser, workspace)
        _check_classes(study)
        if request.validate and len(set(study.patients)) == 1:
            if request.command == "compare":
                raise LesionaryError("Comparing methods needs annotated slides of two patients or more.")
            cohort.notes.append("With one patient, nothing can be validated. Annotate slides of others to find out.")
            request = replace(request, validate=False, options={**options, "learning_curve": False})
        protocol = protocol_or_stop(
            request, cohort, study.truth.labels, marks.classes, is_cheap=False, rows=study.rows, is_lenient=True
        )
        return Plan(request, study, protocol, methods, asked, kept_baselines=[BASELINE], is_lenient=True)

    def plan_evaluation(
        self, model: TissueModel, cohort: Cohort, options: ScoringOptions, workspace: Workspace
    ) -> Study:
        variables = Variables(subgroups=read_subgroups(cohort, options.get("subgroups", ())))
        readings = read_slides(cohort, workspace, has_scale=model.mpp is not None)
        leave_out_seen(model, cohort, readings)
        cohort.stop_unless_cases_remain()
        label_map = options.get("label_map", {})
        marks = read_marks(cohort, readings, classes=model.classes, label_map=label_map, has_rest=model.has_rest)
        cohort.stop_unless_cases_remain()
        _check_fit(cohort, readings, model.scale)
        return tile_study(cohort, readings, marks, variables, model.featuriser, workspace)

    def plan_prediction(
        self, model: TissueModel, cohort: Cohort, options: PredictionOptions, workspace: Workspace
    ) -> Prediction:
        if (precision := options.get("precision", "auto")) not in ("auto", "float"):
            raise LesionaryError(f"--precision must be auto or float, not '{precision}'.")
        for case in cohort.cases:
            case.cells.pop("annotations", None)  # They are not used, so a fault in them must not fail the slide.
        readings = read_slides(cohort, workspace, has_scale=model.mpp is not None, is_for_prediction=True)
        _check_fit(cohort, readings, model.scale)
        cohort.stop_unless_cases_remain()
        in_order = [readings[case.row] for case in cohort.cases]
        if model.featuriser.stain_reference and any(is_one_tile(one, model.scale) for one in in_order):
            cohort.notes.append(
                "This model normalises the colours of a patient's tiles together. Give each patient's 'patient_id' "
                "and a typical sample of tiles; a tile on its own is predicted badly."
            )
        prediction = TissuePrediction(
            model,
            self.describe(model),
            cohort,
            readings,
            model.classifier(workspace, allows_int8=precision == "auto"),
            workspace,
        )
        return Prediction(in_order, prediction.write, prediction.own_files)

    def measure(self, featurisers: Sequence[Featuriser], study: Study, workspace: Workspace) -> Inputs:
        assert isinstance(study, TileStudy)
        blocks = {
            one.key: measure_study(one, study, workspace) for one in featurisers if isinstance(one, TileFeaturiser)
        }
        return Inputs(len(study.rows), blocks, {})

    def write_findings(self, findings: TissueFindings, folder: RunFolder, workspace: Workspace) -> Contents:
        from lesionary.tasks.tissue.report import write_findings  # Loads matplotlib, which predict does without.

        return write_findings(findings, folder)

    def model_fields(self, plan: Plan, inputs: Inputs, predictor: Predictor, workspace: Workspace) -> dict[str, object]:
        (scorer,), (featuriser,) = predictor.scorers, predictor.featurisers
        assert isinstance(featuriser, TileFeaturiser) and isinstance(plan.study, TileStudy)
        if isinstance(scorer, TileScorer) and plan.methods[plan.asked[0]].settings["int8"]:
            rows = np.random.default_rng(plan.request.seed).permutation(plan.final_training)[:_CALIBRATION_TILES]
            int8 = quantised(scorer.onnx.tobytes(), inputs.of(featuriser).values[rows])
            scorer = scorer.model_copy(update={"int8_onnx": np.frombuffer(int8, np.uint8)})
        scale = featuriser.scale
        return {
            "predictor": {"scorers": [scorer], "head": predictor.head},
            "scale": scale,
            "input_px": scale.input_px,
            "mpp": scale.side / scale.input_px if scale.unit == "µm" else None,
            "has_rest": plan.study.has_rest,
        }

    def chosen(self, model: TissueModel) -> Mapping[str, object]:
        return {"scale": dict(model.scale), "classes": model.classes}

    def describe(self, model: TissueModel) -> list[str]:
        return [
            training_sentence(model, "image", "accuracy", "Accuracy"),
            f"It gives each tile of {model.scale.side:.4g} {model.scale.unit} the likeliest of its classes: "
            f"{listed(model.classes, 50)}.",
        ]

    def demo(self) -> Demo:
        from lesionary.phantoms.tissue import write_tissue_demo

        return Demo(write_tissue_demo, {"settings": {"encoder": "none", "steps": 100}, "folds": 3})


def _tile_setting(readings: Sequence[SlideReading], classes: tuple[str, ...]) -> TileSetting:
    """Small labelled pictures are tiles already, and set the size of a tile."""
    unit: Literal["µm", "px"] = "px" if readings[0].mpp is None else "µm"
    sides = [min(one.size_px) * (one.mpp or 1) for one in readings if one.is_plain and not one.source.annotations]
    sides = [side for side in sides if side <= _LARGEST_TILE[unit]]
    target = ClassTarget(classes=classes, is_ordered=False)
    return TileSetting(target, unit, median(sides) if sides else None, has_slides=len(sides) < len(readings))


def _check_classes(study: TileStudy) -> None:
    classes, cohort = study.truth.target.classes, study.cohort
    for name, count in zip(
        classes, patients_per_stratum(study.patients, study.truth.labels, len(classes)), strict=True
    ):
        if not count:
            advice = f"Draw larger areas, train on smaller tiles (--set mpp=…), or leave it out with --map '{name}='."
            cohort.problems.append(Problem(f"the class '{name}' covers most of no tile of {study.scale}. {advice}"))
        elif count == 1 < len(set(study.patients)):
            cohort.notes.append(f"Only one patient has '{name}', so the model that is tested on it has never seen it.")


def _check_fit(cohort: Cohort, readings: dict[int, SlideReading], scale: TileScale) -> None:
    check_upsampling(cohort, readings, scale)
    plain = [(case, readings[case.row]) for case in cohort.cases if readings[case.row].is_plain]
    small = [case for case, reading in plain if min(reading.size_px) < 0.9 * scale.side_px(reading.mpp)]
    add_note(cohort, readings, small, f"It does not fill a tile of {scale}, and was mirrored outward.")
