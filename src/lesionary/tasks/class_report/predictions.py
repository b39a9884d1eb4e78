"""The report of predictions on new cases."""

from collections.abc import Sequence

import numpy as np

from lesionary.cohort.cases import Cohort
from lesionary.cohort.survey import Reading
from lesionary.engine.model import Model
from lesionary.engine.workspace import Workspace
from lesionary.errors import counted, listed
from lesionary.metrics.bootstrap import Estimate
from lesionary.report.accounting import notes_section
from lesionary.report.blocks import Gallery, Picture, Report, Section, Text, Verdict, with_interval
from lesionary.report.pictures import thumbnails
from lesionary.targets.classes import ClassAnswers
from lesionary.tasks.class_report.wording import in_sentence, rule_text
from lesionary.tasks.task import task_named

_MOST_PICTURES = 60


def model_summary(model: Model) -> list[str]:
    trained = (
        f"The model ('{model.method}') was trained on {counted(model.training_cases, 'lesion')} of "
        f"{counted(model.training_patients, 'patient')}"
    )
    metric = task_named(model.task).primary_metric
    if metric in model.validation:
        score = Estimate(
            **{part: np.nan if value is None else value for part, value in model.validation[metric].items()}
        )
        trained += f", and reached {in_sentence(metric)} {with_interval(score)} in internal validation."
    else:
        trained += ", and has not been validated."
    return [trained, rule_text([model.predictor.head])]


def prediction_report(
    model: Model, cohort: Cohort, readings: Sequence[Reading], answers: ClassAnswers, caveat: str, workspace: Workspace
) -> Report:
    target = model.predictor.head.target
    called = answers.columns(target)["prediction"]
    counts = listed(f"{count:,} {name}" for name, count in zip(*np.unique(called, return_counts=True), strict=True))
    headline = f"{counted(len(called), 'case')} predicted: {counts}."
    if cohort.failures:
        headline += f" {counted(len(cohort.failures), 'case')} failed."

    urgency = answers.probabilities[:, -1] if target.is_ordered else np.zeros(len(called))
    shown = np.argsort(-urgency, kind="stable")[:_MOST_PICTURES]
    pictures = []
    for case, jpeg in zip(shown, thumbnails([readings[case] for case in shown], workspace), strict=True):
        likeliest = np.sort(np.argsort(-answers.probabilities[case])[:3])
        chances = [f"{target.classes[index]} {answers.probabilities[case, index]:.0%}" for index in likeliest]
        pictures.append(Picture(jpeg, cohort.cases[case].case_id, [f"Called: {called[case]}", *chances]))
    order = f"Highest probability of {target.classes[-1]} first. " if target.is_ordered else ""
    cut_short = f"The first {_MOST_PICTURES} are shown; " if len(called) > _MOST_PICTURES else ""
    cases = Section(
        "Cases", [Text(f"{order}{cut_short}predictions.csv has every case."), Gallery(pictures, len(model.scale) > 1)]
    )
    return Report(
        f"{task_named(model.task).title}: predictions",
        cohort.table.name,
        Verdict("Predictions", headline, model_summary(model)),
        [cases, *notes_section(cohort)],
        caveat,
    )
