"""`classify`, where the images are slides."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from lesionary.cohort.cases import Cohort
from lesionary.cohort.slide_reading import SlideReading
from lesionary.engine.featurise import stacked
from lesionary.engine.method import Predictor
from lesionary.engine.workspace import Workspace
from lesionary.features.base import Features, Featuriser
from lesionary.learners.examples import Inputs
from lesionary.learners.tile_scores import TileSample, TileScores
from lesionary.report.blocks import Contents
from lesionary.store.cache import Cache
from lesionary.store.run_folder import RunFolder
from lesionary.tables.writing import csv_text
from lesionary.tasks.classes.base import ClassTask
from lesionary.tasks.classes.findings import ClassFindings
from lesionary.tasks.classes.intake import take_in, take_in_for
from lesionary.tasks.classes.planning import class_target, protocol_and_methods
from lesionary.tasks.classes.report.predictions import prediction_headline
from lesionary.tasks.options import PredictionOptions, ScoringOptions
from lesionary.tasks.plan import Plan
from lesionary.tasks.request import Request
from lesionary.tasks.sections.predictions import framed
from lesionary.tasks.seen import flag_seen, leave_out_seen
from lesionary.tasks.slide_classes.heatmaps import heatmap_section
from lesionary.tasks.slide_classes.model import SlideClassModel
from lesionary.tasks.slide_classes.recipes import SLIDE_RECIPES, SlideSetting
from lesionary.tasks.slides.bags import bag_slides, slide_tiles_among
from lesionary.tasks.slides.outlines import all_are_outlined
from lesionary.tasks.slides.reading import read_slides
from lesionary.tasks.slides.settings import usual_mpp
from lesionary.tasks.study import Study
from lesionary.tasks.task import Prediction
from lesionary.tasks.variables import check_categories, read_covariates


class SlideFindings(ClassFindings):
    noun = "slide"


class SlideClassify(ClassTask):
    name, title = "classify", "Slide classification"
    recipes = SLIDE_RECIPES
    findings_type = SlideFindings
    model_type = SlideClassModel

    def plan_study(self, request: Request, cohort: Cohort, workspace: Workspace) -> Plan:
        options = request.options
        covariates = dict.fromkeys(options.get("covariates", ()))
        asked, recipes = request.recipes(self.recipes, ["size", *["covariates"] * bool(covariates), "chance"])
        intake = take_in(cohort, options, classes=options.get("classes"), covariates=covariates)
        target = class_target(intake, is_graded=False)
        cohort.stop_on_problems(allow_failures=True)  # A typo in the table should not wait for gigabytes of slides.
        readings = read_slides(cohort, workspace)
        mpp = usual_mpp([readings[case.row] for case in cohort.cases])
        uses_outlines = all_are_outlined(cohort, readings)
        setting = SlideSetting(target, tuple(intake.variables.covariates), request.seed, workspace, mpp, uses_outlines)
        methods = protocol_and_methods(request, intake, recipes, setting)[1]  # Stops before the slides are embedded.
        _embed([one for method in methods.values() for one in method.featurisers], cohort, readings, workspace)
        protocol, methods = protocol_and_methods(request, intake, recipes, setting)
        return Plan(request, intake.study(target, readings), protocol, methods, asked, kept_baselines=["size"])

    def plan_evaluation(
        self, model: SlideClassModel, cohort: Cohort, options: ScoringOptions, workspace: Workspace
    ) -> Study:
        target = model.predictor.head.target
        intake = take_in_for(target, cohort, options, model.covariate_is_numeric)
        check_categories(model, cohort, intake.variables.covariates)
        readings = read_slides(cohort, workspace, has_scale=model.has_scale)
        leave_out_seen(model, cohort, readings)
        _embed(model.predictor.featurisers, cohort, readings, workspace)
        cohort.stop_unless_cases_remain()
        return intake.study(target, readings)

    def plan_prediction(
        self, model: SlideClassModel, cohort: Cohort, options: PredictionOptions, workspace: Workspace
    ) -> Prediction:
        covariates = read_covariates(cohort, model.covariate_is_numeric)
        unknown_of_row = check_categories(model, cohort, covariates)
        by_row = read_slides(cohort, workspace, has_scale=model.has_scale, is_for_prediction=True)
        _embed(model.predictor.featurisers, cohort, by_row, workspace)
        cohort.stop_unless_cases_remain()
        readings, target = [by_row[case.row] for case in cohort.cases], model.predictor.head.target

        def write(folder: RunFolder) -> Contents:
            values = {name: variable.values(cohort.cases) for name, variable in covariates.items()}
            answers = model.predictor.predict(_measured(model.predictor.featurisers, readings, values, workspace))
            remarks = {
                "seen_in_training": flag_seen(model, cohort, by_row),
                "note": [" ".join([*unknown_of_row[case.row], *by_row[case.row].notes]) for case in cohort.cases],
            }
            folder.write(
                "predictions.csv", csv_text(pd.DataFrame({**cohort.ids, **answers.columns(target), **remarks}))
            )
            heatmaps = heatmap_section(model, cohort, readings, answers, workspace.cache)
            return framed(cohort, prediction_headline(target, answers), self.describe(model), heatmaps)

        return Prediction(readings, write)

    def measure(self, featurisers: Sequence[Featuriser], study: Study, workspace: Workspace) -> Inputs:
        return _measured(featurisers, study.readings, study.covariate_values(), workspace)

    def write_findings(self, findings: SlideFindings, folder: RunFolder, workspace: Workspace) -> Contents:
        from lesionary.tasks.slide_classes.report import write_findings  # predict does without matplotlib.

        return write_findings(findings, folder, workspace.cache)

    def model_fields(self, plan: Plan, inputs: Inputs, predictor: Predictor, workspace: Workspace) -> dict[str, object]:
        readings, tile_scores = [plan.study.readings[row] for row in plan.final_training], []
        if tiles := slide_tiles_among(predictor.featurisers):
            samples = [TileSample.of(tiles[0].bag(reading, workspace.cache), len(readings)) for reading in readings]
            labels, class_count = plan.study.truth.labels[plan.final_training], len(plan.study.truth.target.classes)
            tile_scores = [TileScores.fit(samples, 1.0 * (labels == label)) for label in range(class_count)]
        return {"has_scale": readings[0].mpp is not None, "tile_scores": tile_scores}


def _embed(
    featurisers: Sequence[Featuriser], cohort: Cohort, readings: dict[int, SlideReading], workspace: Workspace
) -> None:
    cohort.stop_on_problems(allow_failures=True)
    for tiles in slide_tiles_among(featurisers):
        bag_slides(tiles, cohort, readings, workspace)


def _measured(
    featurisers: Sequence[Featuriser],
    readings: Sequence[SlideReading],
    covariates: dict[str, np.ndarray],
    workspace: Workspace,
) -> Inputs:
    measured = workspace.executor.map(partial(_measure, featurisers, workspace.cache), readings, batch_size=32)
    return stacked(featurisers, measured, covariates)


def _measure(featurisers: Sequence[Featuriser], cache: Cache, reading: SlideReading) -> list[Features]:
    return [featuriser.measure(reading, cache) for featuriser in featurisers]
