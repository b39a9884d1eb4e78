"""The report of predictions on new cases."""

from collections.abc import Sequence

import numpy as np

from lesionary.cohort.cases import Cohort
from lesionary.engine.model import Model
from lesionary.errors import counted, listed
from lesionary.report.blocks import Contents, Gallery, Picture, Section, Text
from lesionary.targets.classes import DECLINED, ClassAnswers, ClassTarget
from lesionary.targets.head import ClassHead
from lesionary.tasks.classes.report.visits import visit_section
from lesionary.tasks.classes.report.wording import METRIC_NAMES, compared_metrics, rule_text
from lesionary.tasks.sections.predictions import framed
from lesionary.tasks.sections.wording import training_sentence

_MOST_PICTURES = 60


def model_summary(model: Model, head: ClassHead, noun: str) -> list[str]:
    metric = compared_metrics(head.target)[0]
    lines = [training_sentence(model, noun, metric, METRIC_NAMES[metric]), rule_text([head], noun)]
    if bound := head.miss_bound:
        lines.append(
            f"Those thresholds aim to miss at most {100 * bound.max_miss_rate:g}% on average. That guarantee is "
            "approximate, and assumes patients like the training ones."
        )
    return lines


def prediction_headline(target: ClassTarget, answers: ClassAnswers) -> str:
    called, names = answers.columns(target)["prediction"], dict.fromkeys([*target.classes, DECLINED])
    counts = listed(f"{(called == name).sum():,} {name}" for name in names if name in called)
    return f"{counted(len(called), 'case')} predicted: {counts}."


def by_urgency(target: ClassTarget, answers: ClassAnswers) -> np.ndarray:
    """The cases, those likeliest to be positive first."""
    return np.argsort(-answers.probabilities[:, -1] * target.is_ordered, kind="stable")


def chances_text(target: ClassTarget, probabilities: np.ndarray) -> str:
    return ", ".join(f"{target.classes[at]} {probabilities[at]:.0%}" for at in np.sort(np.argsort(-probabilities)[:3]))


def prediction_contents(
    target: ClassTarget, summary: Sequence[str], cohort: Cohort, why: Sequence[tuple[bytes, str]], answers: ClassAnswers
) -> Contents:
    called = answers.columns(target)["prediction"]
    shown = by_urgency(target, answers)[:_MOST_PICTURES]
    pictures = []
    for case in shown:
        jpeg, legend = why[case]
        pictures.append(
            Picture(
                jpeg,
                f"{cohort.cases[case].case_id}: {called[case]}",
                [chances_text(target, answers.probabilities[case]), legend],
            )
        )
    order = f"Highest probability of {target.classes[-1]} first. " if target.is_ordered else ""
    cut_short = f"The first {_MOST_PICTURES} are shown; " if len(called) > _MOST_PICTURES else ""
    cases = Section(
        "Cases",
        [Text(f"{order}{cut_short}predictions.csv and pictures/ have every case."), Gallery(pictures, is_wide=True)],
    )
    visits = visit_section(cohort.cases, target, answers.probabilities, called, "prediction")
    return framed(cohort, prediction_headline(target, answers), summary, [*visits, cases])
