"""Fits one learner, through the cache: a killed run resumes, and methods that share a learner fit it once."""

from collections.abc import Callable

import numpy as np

from lesionary.cohort.folds import assign_folds
from lesionary.learners.base import FitContext, Insight, Learner
from lesionary.learners.catalogue import AnyScorer
from lesionary.learners.examples import Examples, Inputs
from lesionary.store.records import Array, Record, digest_of

INNER_FOLDS = 5


class Scored(Record):
    scores: Array
    insight: Insight


class _Fitted(Record):
    scorer: AnyScorer


def cross_fit(score: Callable[[Examples, Inputs], np.ndarray], examples: Examples, *, seed: int) -> np.ndarray:
    """Score every example by a fit that saw no case of its patient. `score(train, held_out)` does one such fit."""
    fold_count = min(INNER_FOLDS, len(np.unique(examples.patients)))
    folds = assign_folds(examples.patients, examples.truth.strata, fold_count, np.random.default_rng(seed))
    held_out = [np.flatnonzero(folds == fold) for fold in range(fold_count)]
    parts = [
        score(examples.take(np.flatnonzero(folds != fold)), examples.inputs.take(cases))
        for fold, cases in enumerate(held_out)
    ]
    return np.concatenate(parts)[np.argsort(np.concatenate(held_out))]


def fit_and_score(learner: Learner, train: Examples, held_out: Inputs, context: FitContext) -> Scored:
    def compute() -> Scored:
        scorer = learner.fit(train, context)
        return Scored(scores=scorer.score(held_out), insight=scorer.insight)

    return context.cache.remember(digest_of(context.key_of(learner, train), held_out.digest()), Scored, compute)


def fit(learner: Learner, train: Examples, context: FitContext) -> AnyScorer:
    def compute() -> _Fitted:
        return _Fitted.model_validate({"scorer": learner.fit(train, context)})

    return context.cache.remember(context.key_of(learner, train), _Fitted, compute).scorer
