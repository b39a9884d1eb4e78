"""A picture of why, for each prediction."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from lesionary.cohort.survey import Reading
from lesionary.engine.workspace import Workspace
from lesionary.learners.examples import Inputs
from lesionary.learners.reasons import Pushes, Reason
from lesionary.report.why import legend_of, why_picture
from lesionary.store.cache import Cache
from lesionary.targets.classes import ClassAnswers
from lesionary.targets.head import Blend
from lesionary.tasks.classes.model import ClassPredictor


def why_pictures(
    predictor: ClassPredictor, readings: Sequence[Reading], inputs: Inputs, answers: ClassAnswers, workspace: Workspace
) -> list[tuple[bytes, str]]:
    """A JPEG and its legend for each case."""
    cases = [
        (reading, inputs.take(np.array([index])), answers.predicted[index]) for index, reading in enumerate(readings)
    ]
    return workspace.executor.map(
        partial(_draw, predictor, workspace.cache), cases, label="Drawing reasons", batch_size=50
    )


def _draw(predictor: ClassPredictor, cache: Cache, case: tuple[Reading, Inputs, int]) -> tuple[bytes, str]:
    reading, inputs, predicted = case
    target, link, views = predictor.head.target, predictor.head.link, reading.lesions(cache)
    toward = len(target.classes) - 1 if target.is_cumulative else predicted
    if isinstance(link, Blend):
        # A cleared case of a triage is explained at the boundary that it fell short of.
        column = (toward - 1) * (predicted != 0) if target.is_cumulative else toward
        total: defaultdict[str, float] = defaultdict(float)
        for scorer, weight in zip(predictor.scorers, link.learner_weights, strict=True):
            pushes = scorer.explain(inputs, views, column)
            assert isinstance(pushes, Pushes)
            for family, push in pushes.by_family.items():
                total[family] += weight * push
        reason: Reason = Pushes(dict(total))
    else:
        reason = predictor.scorers[0].explain(inputs, views, toward)
    return why_picture(views[0], reason), f"{legend_of(reason)}: orange is toward {target.classes[toward]}"
