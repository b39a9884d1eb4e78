"""A saved model of risk on new cases."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lesionary.cohort.cases import Case, Cohort
from lesionary.engine.workspace import Workspace
from lesionary.errors import counted
from lesionary.report.blocks import Contents, Section, Table, number
from lesionary.store.run_folder import RunFolder
from lesionary.tables.writing import csv_text
from lesionary.targets.outcome import RiskAnswers
from lesionary.tasks.risk.heatmaps import heatmap_section, tile_risks, write_tile_tables
from lesionary.tasks.risk.images import measure_patients, read_for_model
from lesionary.tasks.risk.model import RiskModel
from lesionary.tasks.risk.study import cases_of_patients, patient_covariates, tile_file, with_unit
from lesionary.tasks.sections.predictions import framed
from lesionary.tasks.sections.wording import training_sentence
from lesionary.tasks.seen import flag_seen
from lesionary.tasks.task import Prediction
from lesionary.tasks.variables import check_categories

_MOST_SHOWN = 200
_KEEPS_ROWS = (
    "The chosen classifier keeps rows of training slides' features, so model/ holds data of single patients. "
    "To share a model without them, name another, as in --set classifier=logistic."
)


def model_summary(model: RiskModel) -> list[str]:
    lines = [
        training_sentence(model, "case", "c_index", "C-index"),
        f"It learnt from {counted(model.training_events, 'event')}. A higher risk is worse.",
    ]
    if model.horizon:
        lines.append(f"p_event is the probability of the event by {with_unit(model.horizon, model.time_unit)}.")
    return lines + kept_rows_caution(model)


def kept_rows_caution(model: RiskModel) -> list[str]:
    return [_KEEPS_ROWS] * model.predictor.scorers[0].keeps_feature_rows


def plan_risk_prediction(model: RiskModel, cohort: Cohort, workspace: Workspace) -> Prediction:
    covariates = patient_covariates(cohort, model.covariate_is_numeric)
    unknown_of_row = check_categories(model, cohort, covariates)
    by_row = read_for_model(model, cohort, workspace, is_for_prediction=True)
    cases, readings = cohort.cases, [by_row[case.row] for case in cohort.cases]
    seen, has_slides = flag_seen(model, cohort, by_row), model.image_kind == "slides"

    def predicted(cases: list[Case]) -> RiskAnswers:
        """Each case gets its patient's answer."""
        groups = cases_of_patients(cases)
        values = {name: one.values([cases[own[0]] for own in groups]) for name, one in covariates.items()}
        inputs = measure_patients(model.predictor.featurisers, cases, readings, values, workspace)
        patient_of_case = np.repeat(np.arange(len(groups)), list(map(len, groups)))[np.argsort(np.concatenate(groups))]
        answers: RiskAnswers = model.predictor.predict(inputs)
        return answers.take(patient_of_case)

    def write(folder: RunFolder) -> Contents:
        answers = predicted(cases)
        alone = answers
        if len(cases_of_patients(cases)) < len(cases):
            alone = predicted([replace(case, patient_id=case.case_id) for case in cases])
        notes = [[*unknown_of_row[case.row], *(by_row[case.row].notes if has_slides else ())] for case in cases]
        remarks = {"seen_in_training": seen, "note": list(map(" ".join, notes))}
        table = pd.DataFrame({**cohort.ids, **answers.columns(), "slide_risk": alone.risks, **remarks})
        folder.write("predictions.csv", csv_text(table))
        patients = table.drop_duplicates("patient_id").sort_values("risk", ascending=False, kind="stable")
        shown = patients[["patient_id", *answers.columns()]].head(_MOST_SHOWN)
        shown = shown.map(lambda cell: number(cell) if isinstance(cell, float) else cell)
        caption = f"Highest risk first, up to {_MOST_SHOWN} patients. predictions.csv has every case."
        sections = [Section("Patients", [Table(shown, caption)])]
        if has_slides:
            scorer, cache = model.predictor.scorers[0], workspace.cache
            slides = [
                tile_risks(scorer, model.tile_scores, case, reading, cache)
                for case, reading in zip(cases, readings, strict=True)
            ]
            write_tile_tables(slides, folder)
            sections += heatmap_section(slides, alone.risks, [f"Risk {number(risk)}" for risk in alone.risks], cache)
        high = (patients["risk_group"] == "high").sum()
        headline = f"{high:,} of {counted(len(patients), 'patient')} in the high-risk group."
        return framed(cohort, headline, model_summary(model), sections)

    return Prediction(readings, write, own_files=[tile_file(case) for case in cases if has_slides])
