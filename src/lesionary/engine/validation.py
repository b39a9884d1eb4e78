"""Learns and decides inside every split, and once more for the saved model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from lesionary.engine.featurise import distinct
from lesionary.engine.fitting import INNER_FOLDS, cross_fit, fit, fit_and_score
from lesionary.engine.method import Method, Predictor
from lesionary.engine.protocol import Split
from lesionary.engine.redrawing import Redrawn, copy_count
from lesionary.engine.workspace import Workspace
from lesionary.learners.base import FitContext, Insight, Learner
from lesionary.learners.catalogue import AnyScorer
from lesionary.learners.examples import Examples, Inputs
from lesionary.targets.base import Answers, AnswersT, Head, Round

HeadT = TypeVar("HeadT", bound=Head)


@dataclass(frozen=True)
class Validated(Generic[HeadT, AnswersT]):
    """A method's held-out predictions, with what each fold's model was like."""

    rounds: list[Round[AnswersT]]
    heads: list[HeadT]
    insights: list[Insight]
    redrawn: AnswersT | None = None  # By the model that tested each copy's case in the first repeat.
    scorers: Sequence[AnyScorer | None] = ()  # The first learner's, for each split, if it `is_inspected`.


@dataclass(frozen=True)
class _Part:
    methods: Sequence[Method]
    repeat: int
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray | None  # None asks for the fitted scorer itself.


@dataclass(frozen=True)
class _Job:
    learner: Learner
    examples: Examples  # Rows are picked in the worker, so that waiting jobs share one table.
    part: _Part
    context: FitContext
    cross_fits: bool


@dataclass(frozen=True)
class _Learnt:
    held_out: np.ndarray  # Empty if no method needs it.
    on_test: np.ndarray
    insight: Insight
    scorer: AnyScorer | None = None


def validate_and_fit(
    methods: Sequence[Method],
    examples: Examples,
    splits: Sequence[Split],
    *,
    to_keep: Sequence[Method] = (),
    final_training: np.ndarray | None = None,
    final_validation: np.ndarray | None = None,
    redrawn: Redrawn | None = None,
    seed: int,
    workspace: Workspace,
    label: str = "Fitting models",
) -> tuple[dict[str, Validated], dict[str, Predictor]]:
    """Validate `methods` on the same splits, and fit those `to_keep` on the cases `final_training`.

    Where splits spare validation rows, the final head is fitted on all of those, or else on `final_validation`.
    """
    case_count = len(examples.patients)
    copied = redrawn.cases if redrawn else np.empty(0, int)
    copies = [np.flatnonzero(np.isin(copied, split.test) & (split.repeat == 1)) for split in splits]
    if redrawn:
        rows = np.append(np.arange(case_count), copied)
        examples = Examples(
            examples.inputs.followed_by(redrawn.inputs), examples.truth.take(rows), examples.patients[rows]
        )
    # The final fit is one more part, with nothing to test.
    parts = [
        _Part(methods, split.repeat, split.train, split.validation, np.append(split.test, case_count + its_copies))
        for split, its_copies in zip(splits, copies, strict=True)
    ]
    final = np.arange(case_count) if final_training is None else final_training
    spared = np.empty(0, int) if final_validation is None else final_validation
    parts.append(_Part(to_keep, 1, final[~np.isin(final, spared)], spared, None))
    learnt = _learn_all(parts, examples, seed, workspace, label)

    def decide(method: Method, index: int) -> tuple[Head, list[_Learnt]]:
        each = [learnt[learner.key, index] for learner in method.learners]
        rows, held_out = parts[index].train, [one.held_out for one in each]
        is_pooled = index == len(splits) and not spared.size
        if sources := [at for at in (range(index) if is_pooled else [index]) if parts[at].validation.size]:
            rows = np.concatenate([parts[at].validation for at in sources])
            held_out = [np.concatenate([learnt[one.key, at].held_out for at in sources]) for one in method.learners]
        truth, patients = examples.truth.take(rows), examples.patients[rows]
        return method.head.fit(held_out, truth, patients, each[0].insight.thresholds), each

    validated = {}
    for method in methods if splits else ():
        heads, scorers, insights, tested, redrawn_answers = [], [], [], [], []
        for index, split in enumerate(splits):
            head, each = decide(method, index)
            answers = head.answer([one.on_test for one in each])
            heads.append(head)
            scorers.append(each[0].scorer)
            insights += [one.insight for one in each]
            tested.append(answers.take(np.arange(len(split.test))))
            redrawn_answers.append(answers.take(len(split.test) + np.arange(len(copies[index]))))
        of_copies = answers.joined(redrawn_answers).take(np.argsort(np.concatenate(copies)))
        rounds = _rounds(splits, tested, examples.patients)
        validated[method.name] = Validated(rounds, heads, insights, of_copies, scorers)

    predictors = {}
    for method in to_keep:
        head, each = decide(method, len(splits))
        predictors[method.name] = Predictor(scorers=tuple(one.scorer for one in each if one.scorer), head=head)
    return validated, predictors


def apply_saved(predictor: Predictor, inputs: Inputs, redrawn: Redrawn | None = None) -> Validated:
    """A saved model's predictions on other patients, in the form of a validation with one fold."""
    return Validated(
        [Round(predictor.predict(inputs), np.zeros(inputs.case_count, int))],
        [predictor.head],
        [scorer.insight for scorer in predictor.scorers],
        predictor.predict(redrawn.inputs) if redrawn else None,
        predictor.scorers[:1],
    )


def estimate_seconds(methods: Sequence[Method], case_count: int, training_sizes: Sequence[int], workers: int) -> float:
    """With nothing cached."""
    learners = {learner.key: learner for method in methods for learner in method.learners}.values()
    featurisers = distinct(featuriser for method in methods for featuriser in method.featurisers)
    cross_fitted = _cross_fitted(methods)
    measuring = (case_count + copy_count(case_count)) * sum(featuriser.seconds_per_case for featuriser in featurisers)
    fitting = sum(
        learner.seconds_to_fit(size) * (INNER_FOLDS if learner.key in cross_fitted else 1)
        for learner in learners
        for size in training_sizes
    )
    return 5 + (measuring + fitting) / workers


def _cross_fitted(methods: Sequence[Method]) -> set[str]:
    return {learner.key for method in methods if method.head.needs_held_out for learner in method.learners}


def _learn_all(
    parts: Sequence[_Part],
    examples: Examples,
    seed: int,
    workspace: Workspace,
    label: str,
) -> dict[tuple[str, int], _Learnt]:
    """Results are by learner and part."""
    jobs: dict[tuple[str, int], _Job] = {}
    for index, part in enumerate(parts):
        fit_seed = int(np.random.default_rng([seed, part.repeat]).integers(2**31))
        cross_fitted = _cross_fitted(part.methods)
        for learner in (learner for method in part.methods for learner in method.learners):
            context = FitContext(fit_seed, workspace.cache, workspace.device if learner.uses_gpu else "cpu")
            needed = Examples(
                examples.inputs.only(learner.featurisers, learner.covariates), examples.truth, examples.patients
            )
            jobs[learner.key, index] = _Job(learner, needed, part, context, learner.key in cross_fitted)
    # Longest first, so that no worker is left alone with a long job at the end; one learner's jobs stay together.
    order = sorted(jobs, key=lambda key: (-jobs[key].learner.seconds_to_fit(len(examples.patients)), key))
    return dict(zip(order, workspace.executor.map(_learn, [jobs[key] for key in order], label=label), strict=True))


def _learn(job: _Job) -> _Learnt:
    def inner_scores(inner: Examples, others: Inputs) -> np.ndarray:
        return fit_and_score(job.learner, inner, others, job.context).scores

    train, validation, test = job.examples.take(job.part.train), job.part.validation, job.part.test
    inputs = job.examples.inputs
    held_out = cross_fit(inner_scores, train, seed=job.context.seed) if job.cross_fits else np.empty(0)
    if test is None or validation.size or job.learner.is_inspected:
        scorer = fit(job.learner, train, job.context)
        held_out = scorer.score_after_fit(inputs.take(validation), job.context) if validation.size else held_out
        on_test = np.empty(0) if test is None else scorer.score_after_fit(inputs.take(test), job.context)
        return _Learnt(held_out, on_test, scorer.insight, scorer)
    scored = fit_and_score(job.learner, train, inputs.take(test), job.context)
    return _Learnt(held_out, scored.scores, scored.insight)


def _rounds(splits: Sequence[Split], answers: Sequence[Answers], patients: np.ndarray) -> list[Round]:
    """Join the folds of each repeat, in the order of the cases."""
    is_leave_one_out = all(len(np.unique(patients[split.test])) == 1 for split in splits)
    rounds = []
    for repeat in sorted({split.repeat for split in splits}):
        indices = [index for index, split in enumerate(splits) if split.repeat == repeat]
        folds = np.concatenate([np.full(len(splits[index].test), index) for index in indices])
        joined = answers[0].joined([answers[index] for index in indices])
        in_fold_order = Round(joined, None if is_leave_one_out and len(indices) > 1 else folds)
        rounds.append(in_fold_order.take(np.argsort(np.concatenate([splits[index].test for index in indices]))))
    return rounds
