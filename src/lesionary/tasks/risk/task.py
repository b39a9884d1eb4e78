"""`risk`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from lesionary.cohort.cases import Cohort
from lesionary.cohort.labels import label_key
from lesionary.cohort.reading import read_cohort
from lesionary.engine.method import Predictor
from lesionary.engine.workspace import Workspace
from lesionary.errors import Problem
from lesionary.features.base import Featuriser
from lesionary.learners.examples import Inputs
from lesionary.learners.three_stage.learner import ThreeStageScorer
from lesionary.report.blocks import Contents
from lesionary.store.run_folder import RunFolder
from lesionary.tables.cells import looks_numeric
from lesionary.tables.reading import TableSource
from lesionary.tasks.options import ScoringOptions, TableOptions
from lesionary.tasks.plan import Plan
from lesionary.tasks.request import Request
from lesionary.tasks.risk.findings import RiskFindings
from lesionary.tasks.risk.heatmaps import fit_tile_scores
from lesionary.tasks.risk.images import measure_patients, read_for_model
from lesionary.tasks.risk.model import RiskModel
from lesionary.tasks.risk.planning import plan_risk_study
from lesionary.tasks.risk.predicting import kept_rows_caution, model_summary, plan_risk_prediction
from lesionary.tasks.risk.recipes import RISK_RECIPES
from lesionary.tasks.risk.study import Intake, RiskStudy
from lesionary.tasks.study import Study
from lesionary.tasks.task import Demo, Prediction, Task
from lesionary.tasks.variables import check_categories


class Risk(Task):
    name, title = "risk", "Outcome risk"
    recipes = RISK_RECIPES
    own_options = (
        "covariates",
        "references",
        "event_values",
        "time_unit",
        "horizon",
        "permutations",
        "tissue_model",
        "compartments",
    )
    findings_type = RiskFindings
    model_type = RiskModel

    def read_cohort(self, source: TableSource, options: TableOptions, *, needs_patients: bool) -> Cohort:
        columns, sheet = options.get("columns"), options.get("sheet")
        return read_cohort(
            source, columns=columns, sheet=sheet, needs_patients=needs_patients, in_place_of_images="anything"
        )

    def plan_study(self, request: Request, cohort: Cohort, workspace: Workspace) -> Plan:
        return plan_risk_study(request, cohort, workspace)

    def plan_evaluation(self, model: RiskModel, cohort: Cohort, options: ScoringOptions, workspace: Workspace) -> Study:
        # The training table's coding holds, unless it was in words and this table has 0 and 1.
        is_binary = {label_key(case.cells.get("event", "")) for case in cohort.cases} <= {"0", "1", ""}
        is_recoded = is_binary and not any(map(looks_numeric, model.event_values))
        event_values = options.get("event_values") or (() if is_recoded else model.event_values)
        intake = Intake.read(cohort, options, model.covariate_is_numeric, event_values)
        unit = options.get("time_unit") or intake.outcomes.unit or model.time_unit
        if model.horizon and model.time_unit and unit and unit.lower()[:1] != model.time_unit.lower()[:1]:
            message = f"the times are in {unit}, but the model's horizon is in {model.time_unit}. Convert the column."
            cohort.problems.append(Problem(message))
        check_categories(model, cohort, intake.variables.covariates)
        readings = read_for_model(model, cohort, workspace, is_for_prediction=False)
        study = intake.study(readings, model.image_kind, unit, model.horizon)
        return replace(study, settings={model.method: model.recipe}, tile_scores=model.tile_scores)

    def plan_prediction(
        self, model: RiskModel, cohort: Cohort, options: TableOptions, workspace: Workspace
    ) -> Prediction:
        return plan_risk_prediction(model, cohort, workspace)

    def measure(self, featurisers: Sequence[Featuriser], study: Study, workspace: Workspace) -> Inputs:
        return measure_patients(featurisers, study.cohort.cases, study.readings, study.covariate_values(), workspace)

    def write_findings(self, findings: RiskFindings, folder: RunFolder, workspace: Workspace) -> Contents:
        from lesionary.tasks.risk.report.outputs import write_findings  # predict does without matplotlib.

        return write_findings(findings, folder, workspace)

    def model_fields(self, plan: Plan, inputs: Inputs, predictor: Predictor, workspace: Workspace) -> dict[str, object]:
        study = plan.study
        assert isinstance(study, RiskStudy)
        return {
            "time_unit": study.time_unit,
            "event_values": plan.request.options.get("event_values", ()),
            "training_events": study.truth.events[plan.final_training].sum(),
            "tile_scores": fit_tile_scores(
                [(predictor.scorers[0], plan.final_training)], study, inputs, workspace.cache
            )[0],
            "tissue": study.tissue,
        }

    def chosen(self, model: RiskModel) -> Mapping[str, object]:
        scorer = model.predictor.scorers[0]
        stage_3 = {"classifier": scorer.slide_model.choice} if isinstance(scorer, ThreeStageScorer) else {}
        return {"weights": model.predictor.head.weights, **model.predictor.head.summary, **stage_3}

    def model_cautions(self, model: RiskModel) -> list[str]:
        return kept_rows_caution(model)

    def describe(self, model: RiskModel) -> list[str]:
        return model_summary(model)

    def demo(self) -> Demo:
        from lesionary.phantoms.outcomes import write_risk_demo

        # umap-learn takes a minute to compile itself on its first use.
        options = {"covariates": ["grade", "age"], "subgroups": ["grade"], "horizon": 60, "time_unit": "months"}
        return Demo(write_risk_demo, {"settings": {"encoder": "none", "umap": False}, "repeats": 3, **options})  # type: ignore[typeddict-item]
