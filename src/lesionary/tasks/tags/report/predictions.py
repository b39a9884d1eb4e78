"""The report of tags predicted for new cases."""

from collections import Counter

import numpy as np

from lesionary.engine.workspace import Workspace
from lesionary.errors import counted, listed
from lesionary.report.blocks import Contents, Gallery, Picture, Section, Text
from lesionary.report.pictures import thumbnails
from lesionary.targets.tags import TagAnswers
from lesionary.tasks.lesions import NewLesions
from lesionary.tasks.sections.predictions import framed
from lesionary.tasks.sections.wording import training_sentence
from lesionary.tasks.tags.findings import METRIC_NAMES
from lesionary.tasks.tags.model import TagModel

_MOST_PICTURES, _MOST_TAGS_SHOWN = 60, 10


def model_summary(model: TagModel) -> list[str]:
    head, metric = model.predictor.head, next((name for name in METRIC_NAMES if name in model.validation), "macro_auc")
    rule = f"among the {head.top} likeliest" if head.top else "above its own threshold (model.json lists them)"
    return [
        training_sentence(model, "lesion", metric, METRIC_NAMES[metric]),
        f"It knows {counted(len(head.target.tags), 'tag')}. One is given, with its ancestors, if it is {rule} and no "
        "likelier tag excludes it.",
    ]


def prediction_contents(model: TagModel, new: NewLesions, answers: TagAnswers, workspace: Workspace) -> Contents:
    target, cohort = model.predictor.head.target, new.cohort
    counts = Counter(tag for row in answers.predicted for tag in target.names(row))
    headline = f"{counted(len(cohort.cases), 'case')} tagged."
    commonest = [f"Most often: {listed((f'{tag} {n:,}' for tag, n in counts.most_common()), 8)}."] * bool(counts)

    pictures = []
    for index, jpeg in enumerate(thumbnails(new.readings[:_MOST_PICTURES], workspace)):
        chances = answers.probabilities[index]
        tags = [tag for tag in np.argsort(-chances, kind="stable") if answers.predicted[index, tag]]
        shown = listed((f"{target.tags[tag]} {chances[tag]:.0%}" for tag in tags), _MOST_TAGS_SHOWN)
        pictures.append(Picture(jpeg, cohort.cases[index].case_id, [shown or "no tag"]))
    cut_short = f"The first {_MOST_PICTURES} are shown; " * (len(cohort.cases) > _MOST_PICTURES)
    cases = Section("Cases", [Text(f"{cut_short}predictions.csv has every case and tag."), Gallery(pictures)])
    return framed(cohort, headline, [*commonest, *model_summary(model)], [cases])
