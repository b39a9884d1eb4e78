"""`classify` and `triage`."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd

from lesionary.cohort.cases import Cohort
from lesionary.cohort.slide_sources import holds_slides
from lesionary.engine.redrawing import Redrawn, redraw
from lesionary.engine.workspace import Workspace
from lesionary.features.base import Featuriser
from lesionary.learners.examples import Inputs
from lesionary.report.blocks import Contents
from lesionary.store.files import safe_file_name
from lesionary.store.run_folder import RunFolder
from lesionary.tables.writing import csv_text
from lesionary.targets.classes import ClassTruth
from lesionary.tasks.classes.base import ClassTask
from lesionary.tasks.classes.feature_recipes import FEATURE_RECIPES
from lesionary.tasks.classes.findings import ClassFindings
from lesionary.tasks.classes.intake import take_in, take_in_for
from lesionary.tasks.classes.model import ClassModel
from lesionary.tasks.classes.network_recipes import DENSENET_RECIPES, VOTING_RECIPES
from lesionary.tasks.classes.planning import class_target, protocol_and_methods
from lesionary.tasks.classes.report.predictions import prediction_contents
from lesionary.tasks.classes.report.reasons import why_pictures
from lesionary.tasks.lesions import LesionTask, NewLesions, read_for_evaluation, read_for_training
from lesionary.tasks.options import ScoringOptions, TableOptions
from lesionary.tasks.plan import Plan
from lesionary.tasks.recipe import Setting
from lesionary.tasks.request import Request
from lesionary.tasks.study import Study
from lesionary.tasks.task import Demo, Prediction, Task


class _LesionClassTask(ClassTask, LesionTask):
    is_graded: ClassVar[bool]
    findings_type = ClassFindings
    model_type = ClassModel

    def plan_study(self, request: Request, cohort: Cohort, workspace: Workspace) -> Plan:
        options = request.options
        covariates = dict.fromkeys(options.get("covariates", ()))
        asked, recipes = request.recipes(
            self.recipes, ["size", "radiomics", *["covariates"] * bool(covariates), "chance"]
        )
        intake = take_in(cohort, options, classes=options.get("classes"), covariates=covariates)
        target = class_target(intake, is_graded=self.is_graded)
        setting = Setting(target, tuple(intake.variables.covariates), request.seed, workspace)
        planner = partial(protocol_and_methods, request, intake, recipes, setting)
        readings, (protocol, methods) = read_for_training(cohort, planner, workspace)
        return Plan(request, intake.study(target, readings), protocol, methods, asked, kept_baselines=["size"])

    def plan_evaluation(
        self, model: ClassModel, cohort: Cohort, options: ScoringOptions, workspace: Workspace
    ) -> Study:
        target = model.predictor.head.target
        intake = take_in_for(target, cohort, options, model.covariate_is_numeric)
        return intake.study(target, read_for_evaluation(model, cohort, intake.variables, workspace))

    def plan_prediction(
        self, model: ClassModel, cohort: Cohort, options: TableOptions, workspace: Workspace
    ) -> Prediction:
        new = NewLesions.read(model, cohort, workspace)

        def write(folder: RunFolder) -> Contents:
            measured = new.measure(model.predictor.featurisers, workspace)
            answers = model.predictor.predict(measured)
            columns = {**cohort.ids, **answers.columns(model.predictor.head.target), **new.remarks}
            folder.write("predictions.csv", csv_text(pd.DataFrame(columns)))
            why = why_pictures(model.predictor, new.readings, measured, answers, workspace)
            for case, (jpeg, _) in zip(cohort.cases, why, strict=True):
                folder.write(f"pictures/{safe_file_name(case.case_id)}.jpg", jpeg)
            return prediction_contents(model.predictor.head.target, self.describe(model), cohort, why, answers)

        return Prediction(new.readings, write)

    def redraw(
        self,
        study: Study,
        inputs: Inputs,
        tested: np.ndarray,
        featurisers: Sequence[Featuriser],
        seed: int,
        workspace: Workspace,
    ) -> Redrawn | None:
        return redraw(featurisers, study.readings, inputs, tested, seed=seed, workspace=workspace)

    def write_findings(self, findings: ClassFindings, folder: RunFolder, workspace: Workspace) -> Contents:
        from lesionary.tasks.classes.report.outputs import write_findings  # predict does without matplotlib.

        return write_findings(findings, folder, workspace)

    def labels_in_words(self, truth: ClassTruth) -> list[str]:
        return [truth.target.classes[label] for label in truth.labels]

    def answers_in_words(self, model: ClassModel, inputs: Inputs) -> list[str]:
        return list(model.predictor.predict(inputs).columns(model.predictor.head.target)["prediction"])

    def demo(self) -> Demo:
        from lesionary.phantoms.nodules import write_nodule_demo

        return Demo(
            partial(write_nodule_demo, is_diagnosed=not self.is_graded), {"settings": {"encoder": "none"}, "repeats": 3}
        )


class Classify(_LesionClassTask):
    name, title, is_graded = "classify", "Lesion classification", False
    recipes = FEATURE_RECIPES | VOTING_RECIPES

    def suited_to(self, cohort: Cohort) -> Task:
        return self.on_slides() if holds_slides(cohort) else self

    def on_slides(self) -> Task:
        from lesionary.tasks.slide_classes.task import SlideClassify

        return SlideClassify()


class Triage(_LesionClassTask):
    name, title, is_graded = "triage", "Lesion triage", True
    recipes = FEATURE_RECIPES | DENSENET_RECIPES
