"""The Featurise step, through the cache."""

from collections.abc import Iterable, Sequence
from functools import cache as remembered
from functools import partial

import numpy as np

from lesionary.cohort.survey import Reading
from lesionary.engine.workspace import Workspace
from lesionary.features.base import Features, Featuriser
from lesionary.learners.examples import Inputs
from lesionary.sampling.margins import with_margin
from lesionary.store.cache import Cache
from lesionary.store.records import digest_of


def distinct(featurisers: Iterable[Featuriser]) -> list[Featuriser]:
    return list({featuriser.key: featuriser for featuriser in featurisers}.values())


def featurise(
    featurisers: Iterable[Featuriser],
    readings: Sequence[Reading],
    covariates: dict[str, np.ndarray],
    workspace: Workspace,
    *,
    margins: Sequence[float] = (),
) -> Inputs:
    """`margins`, if given, moves each case's outline first."""
    wanted, cases = distinct(featurisers), list(zip(readings, margins or [0.0] * len(readings), strict=True))
    label = "Varying outlines" if margins else "Measuring lesions"
    measured = workspace.executor.map(partial(_measure, wanted, workspace.cache), cases, label=label, batch_size=8)
    return stacked(wanted, measured, covariates)


def stacked(
    featurisers: Sequence[Featuriser], measured: Sequence[Sequence[Features]], covariates: dict[str, np.ndarray]
) -> Inputs:
    """`measured` holds each case's features by each featuriser."""
    blocks = {
        featuriser.key: Features(
            values=np.stack([case[index].values for case in measured]), names=measured[0][index].names
        )
        for index, featuriser in enumerate(featurisers)
    }
    return Inputs(len(measured), blocks, covariates)


def _measure(featurisers: list[Featuriser], cache: Cache, case: tuple[Reading, float]) -> list[Features]:
    reading, margin = case
    views = remembered(lambda: [with_margin(view, margin) if margin else view for view in reading.lesions(cache)])

    def features_by(featuriser: Featuriser) -> Features:
        key = digest_of("features", reading.key, margin, featuriser.key)
        return cache.remember(key, Features, lambda: featuriser.measure(views(), cache))

    return [features_by(featuriser) for featuriser in featurisers]
