"""`tag`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lesionary.cohort.cases import Cohort
from lesionary.engine.method import Method, Predictor
from lesionary.engine.protocol import Protocol
from lesionary.engine.workspace import Workspace
from lesionary.errors import LesionaryError, Problem
from lesionary.learners.examples import Inputs
from lesionary.learners.lesanet_scorer import LesaNetScorer
from lesionary.metrics.neighbours import unit_length
from lesionary.ontology.terms import Ontology
from lesionary.report.blocks import Contents
from lesionary.store.run_folder import RunFolder
from lesionary.tables.reading import TableSource
from lesionary.tables.writing import csv_text
from lesionary.targets.tag_head import TagHeadPlan
from lesionary.targets.tags import TagTarget, TagTruth
from lesionary.tasks.lesions import LesionTask, NewLesions, read_for_evaluation, read_for_training
from lesionary.tasks.options import ScoringOptions, TableOptions
from lesionary.tasks.plan import Plan, protocol_or_stop
from lesionary.tasks.recipe import Setting
from lesionary.tasks.request import Request
from lesionary.tasks.study import Study
from lesionary.tasks.tags.findings import TagFindings
from lesionary.tasks.tags.intake import TAG_COLUMNS, choose_ontology, read_tags
from lesionary.tasks.tags.model import TagModel
from lesionary.tasks.tags.recipes import TAG_RECIPES
from lesionary.tasks.tags.report.predictions import model_summary, prediction_contents
from lesionary.tasks.task import Demo, Prediction
from lesionary.tasks.variables import Variables, read_covariates, read_subgroups

_ANSWER_COLUMNS = (*TAG_COLUMNS, "report")
_FEWEST_PATIENTS = 5


@dataclass(frozen=True, kw_only=True)
class _TagPlan(Plan):
    ontology: Ontology


class Tag(LesionTask):
    name, title, recipes = "tag", "Lesion tagging", TAG_RECIPES
    own_options = ("covariates", "ontology")
    findings_type = TagFindings
    model_type = TagModel

    def read_cohort(self, source: TableSource, options: TableOptions, *, needs_patients: bool) -> Cohort:
        cohort = super().read_cohort(source, options, needs_patients=needs_patients)
        cohort.cases = [replace(case, source=replace(case.source, with_context=True)) for case in cohort.cases]
        return cohort

    def plan_study(self, request: Request, cohort: Cohort, workspace: Workspace) -> Plan:
        options = request.options
        covariates = dict.fromkeys(options.get("covariates", ()))
        asked, recipes = request.recipes(self.recipes, ["frozen", *["covariates"] * bool(covariates), "chance"])
        table = read_tags(cohort, choose_ontology(cohort, options.get("ontology")), workspace.progress)
        variables = _variables(cohort, covariates, options)

        def plan() -> tuple[Protocol, TagTarget, dict[str, Method]]:
            if len({case.patient_id for case in cohort.cases}) < _FEWEST_PATIENTS:
                cohort.stop_on_problems(allow_failures=options.get("skip_bad", False))
                cohort.problems.append(Problem(f"tagging needs at least {_FEWEST_PATIENTS} patients with tags."))
            is_cheap = all(recipe.is_cheap for recipe in recipes.values())
            protocol = protocol_or_stop(request, cohort, np.zeros(len(cohort.cases), int), ["tags"], is_cheap=is_cheap)
            target = table.target([cohort.cases[index] for index in protocol.final_training(len(cohort.cases))])
            setting = Setting(target, tuple(variables.covariates), request.seed, workspace)
            return protocol, target, {name: recipe.method(name, setting) for name, recipe in recipes.items()}

        readings, (protocol, target, methods) = read_for_training(cohort, plan, workspace)
        truth = table.truth(target, cohort)
        for name in asked:
            _check_method(methods[name], truth, protocol, cohort, has_covariates=bool(covariates))
        study = Study(cohort, [readings[case.row] for case in cohort.cases], truth, variables)
        hashes = {"ontology": table.ontology.key}
        return _TagPlan(request, study, protocol, methods, asked, ["frozen"], hashes, ontology=table.ontology)

    def plan_evaluation(self, model: TagModel, cohort: Cohort, options: ScoringOptions, workspace: Workspace) -> Study:
        table = read_tags(cohort, model.ontology, workspace.progress, allows_unknown=not model.is_ontology_given)
        variables = _variables(cohort, model.covariate_is_numeric, options)
        readings = read_for_evaluation(model, cohort, variables, workspace)
        truth = table.truth(model.predictor.head.target, cohort)
        return Study(cohort, [readings[case.row] for case in cohort.cases], truth, variables)

    def plan_prediction(
        self, model: TagModel, cohort: Cohort, options: TableOptions, workspace: Workspace
    ) -> Prediction:
        new = NewLesions.read(model, cohort, workspace)

        def write(folder: RunFolder) -> Contents:
            answers = model.predictor.predict(new.measure(model.predictor.featurisers, workspace))
            columns = {**cohort.ids, **answers.columns(model.predictor.head.target), **new.remarks}
            folder.write("predictions.csv", csv_text(pd.DataFrame(columns)))
            return prediction_contents(model, new, answers, workspace)

        return Prediction(new.readings, write)

    def write_findings(self, findings: TagFindings, folder: RunFolder, workspace: Workspace) -> Contents:
        from lesionary.tasks.tags.report.outputs import write_findings  # Loads matplotlib, which predict does without.

        return write_findings(findings, folder, workspace)

    def model_fields(self, plan: Plan, inputs: Inputs, predictor: Predictor, workspace: Workspace) -> dict[str, object]:
        assert isinstance(plan, _TagPlan)
        ontology, is_given = plan.ontology, plan.request.options.get("ontology") is not None
        if not is_given and not any(term.kind for term in ontology.terms):  # A flat list also has test rows' tags.
            ontology = ontology.restricted_to(plan.study.truth.target.tags)
        own = {"ontology": ontology, "is_ontology_given": is_given}
        return super().model_fields(plan, inputs, predictor, workspace) | own

    def embed(self, model: TagModel, inputs: Inputs) -> np.ndarray:
        (scorer,) = model.predictor.scorers
        if isinstance(scorer, LesaNetScorer):
            return scorer.embed(inputs)
        return unit_length(model.predictor.predict(inputs).probabilities)

    def labels_in_words(self, truth: TagTruth) -> list[str]:
        return truth.target.cells(truth.present)

    def answers_in_words(self, model: TagModel, inputs: Inputs) -> list[str]:
        return model.predictor.head.target.cells(model.predictor.predict(inputs).predicted)

    def chosen(self, model: TagModel) -> Mapping[str, object]:
        return {"thresholds": model.predictor.head.thresholds}

    def describe(self, model: TagModel) -> list[str]:
        return model_summary(model)

    def demo(self) -> Demo:
        from lesionary.phantoms.bodies import write_body_demo

        return Demo(write_body_demo, {"settings": {"encoder": "none"}, "repeats": 2})


def _variables(cohort: Cohort, covariates: Mapping[str, bool | None], options: ScoringOptions) -> Variables:
    subgroups = read_subgroups(cohort, options.get("subgroups", ()))
    return Variables(read_covariates(cohort, covariates, never=_ANSWER_COLUMNS), subgroups)


def _check_method(method: Method, truth: TagTruth, protocol: Protocol, cohort: Cohort, *, has_covariates: bool) -> None:
    assert isinstance(method.head, TagHeadPlan)
    labels = method.head.labels
    if labels.positives == "all" and "tags" in cohort.roles:
        advice = "Mine them from the column 'report', with --column tags=."
        raise LesionaryError(f"positives=all needs the mentions that the column 'tags' has dropped. {advice}")
    for rows in (*(split.train for split in protocol.splits), protocol.final_training(len(cohort.cases))):
        if not labels.of(truth.take(rows)).any():
            raise LesionaryError(
                f"For {method.name}, a training part of {len(rows):,} lesions has no tag with {labels.least_cases:,} "
                "or more positives. Add tagged patients, use other folds, or lower least_cases."
            )
    if has_covariates and not method.learners[0].covariates:
        cohort.notes.append(f"'{method.name}' sees only the images. 'auto' uses the covariates too.")
