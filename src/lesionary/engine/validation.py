"""Learns and decides inside every split, and once more for the saved model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lesionary.engine.fitting import INNER_FOLDS, cross_fit, fit, fit_and_score
from lesionary.engine.method import Method, Predictor
from lesionary.engine.protocol import Split
from lesionary.engine.workspace import Workspace
from lesionary.learners.base import FitContext, Insight, Learner
from lesionary.learners.catalogue import AnyScorer
from lesionary.learners.examples import Examples, Inputs
from lesionary.learners.network import NetworkLearner
from lesionary.targets.classes import ClassAnswers
from lesionary.targets.head import ClassHead
from lesionary.targets.scoring import Round


@dataclass(frozen=True)
class Validated:
    """A method's held-out predictions, with what each fold's model was like."""

    rounds: list[Round]
    heads: list[ClassHead]
    insights: list[Insight]


@dataclass(frozen=True)
class _Job:
    learner: Learner
    examples: Examples
    train: np.ndarray
    test: np.ndarray | None  # None asks for the fitted scorer itself.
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
    seed: int,
    workspace: Workspace,
    label: str = "Fitting models",
) -> tuple[dict[str, Validated], dict[str, Predictor]]:
    """Validate `methods` on the same splits, and fit those `to_keep` on the cases `final_training`."""
    final_training = np.arange(len(examples.patients)) if final_training is None else final_training
    final, cross_fitted = len(splits), _cross_fitted([*methods, *to_keep])
    device = (
        workspace.device if any(isinstance(one, NetworkLearner) for each in methods for one in each.learners) else "cpu"
    )
    jobs: dict[tuple[str, int], _Job] = {}
    for index, split in [*enumerate(splits), (final, None)]:
        train, test, repeat = (split.train, split.test, split.repeat) if split else (final_training, None, 1)
        context = FitContext(int(np.random.default_rng([seed, repeat]).integers(2**31)), workspace.cache, device)
        for learner in (learner for method in (methods if split else to_keep) for learner in method.learners):
            needed = replace(examples, inputs=examples.inputs.only(learner.featurisers, learner.covariates))
            jobs[learner.digest(), index] = _Job(
                learner, needed, train, test, context, learner.digest() in cross_fitted
            )
    # Longest first, so that no worker is left alone with a long job at the end.
    order = sorted(jobs, key=lambda key: -jobs[key].learner.seconds_to_fit(len(jobs[key].train)))
    learnt = dict(zip(order, workspace.executor.map(_learn, [jobs[key] for key in order], label=label), strict=True))

    def decide(method: Method, index: int, train: np.ndarray) -> tuple[ClassHead, list[_Learnt]]:
        parts = [learnt[learner.digest(), index] for learner in method.learners]
        held_out = [part.held_out for part in parts]
        truth, patients = examples.truth.take(train), examples.patients[train]
        return method.head.fit(held_out, truth, patients, parts[0].insight.thresholds), parts

    validated = {}
    for method in methods if splits else ():
        answers, heads, insights = [], [], []
        for index, split in enumerate(splits):
            head, parts = decide(method, index, split.train)
            answers.append(head.answer([part.on_test for part in parts]))
            heads.append(head)
            insights += [part.insight for part in parts]
        validated[method.name] = Validated(_rounds(splits, answers, examples.patients), heads, insights)

    predictors = {}
    for method in to_keep:
        head, parts = decide(method, final, final_training)
        predictors[method.name] = Predictor(scorers=tuple(part.scorer for part in parts if part.scorer), head=head)
    return validated, predictors


def estimate_seconds(methods: Sequence[Method], case_count: int, training_sizes: Sequence[int], workers: int) -> float:
    """With nothing cached."""
    learners = {learner.digest(): learner for method in methods for learner in method.learners}.values()
    featurisers = {featuriser.key: featuriser for method in methods for featuriser in method.featurisers}.values()
    cross_fitted, fits = _cross_fitted(methods), {True: INNER_FOLDS, False: 1}
    measuring = case_count * sum(featuriser.seconds_per_case for featuriser in featurisers)
    fitting = sum(
        fits[learner.digest() in cross_fitted] * learner.seconds_to_fit(size)
        for learner in learners
        for size in training_sizes
    )
    return 5 + (measuring + fitting) / workers


def _cross_fitted(methods: Sequence[Method]) -> set[str]:
    return {learner.digest() for method in methods if method.head.needs_held_out for learner in method.learners}


def _learn(job: _Job) -> _Learnt:
    def inner_scores(inner: Examples, inputs: Inputs) -> np.ndarray:
        return fit_and_score(job.learner, inner, inputs, job.context).scores

    train = job.examples.take(job.train)
    held_out = cross_fit(inner_scores, train, seed=job.context.seed) if job.cross_fits else np.empty(0)
    if job.test is None:
        scorer = fit(job.learner, train, job.context)
        return _Learnt(held_out, np.empty(0), scorer.insight, scorer)
    scored = fit_and_score(job.learner, train, job.examples.inputs.take(job.test), job.context)
    return _Learnt(held_out, scored.scores, scored.insight)


def _rounds(splits: Sequence[Split], answers: Sequence[ClassAnswers], patients: np.ndarray) -> list[Round]:
    """Join the folds of each repeat, in the order of the cases."""
    is_leave_one_out = all(len(np.unique(patients[split.test])) == 1 for split in splits)  # Then ranked as one fold.
    rounds = []
    for repeat in sorted({split.repeat for split in splits}):
        indices = [index for index, split in enumerate(splits) if split.repeat == repeat]
        folds = np.concatenate(
            [np.full(len(splits[index].test), 0 if is_leave_one_out else index) for index in indices]
        )
        in_fold_order = Round(ClassAnswers.joined([answers[index] for index in indices]), folds)
        rounds.append(in_fold_order.take(np.argsort(np.concatenate([splits[index].test for index in indices]))))
    return rounds
