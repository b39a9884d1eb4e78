"""P-values that hold: from the usual tests for a fixed model, and from permutation with refitting otherwise.

In cross-validation each patient's outcome shapes the other patients' scores, which the usual tests do not allow for.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from lesionary.engine.method import Method
from lesionary.engine.protocol import Split
from lesionary.engine.workspace import Workspace
from lesionary.errors import counted
from lesionary.learners.base import FitContext
from lesionary.learners.examples import Examples
from lesionary.metrics.concordance import concordance
from lesionary.progress import duration
from lesionary.store.records import Array, Record, array_digest, digest_of
from lesionary.targets.outcome import OutcomeTruth, RiskAnswers, RiskPlan
from lesionary.tasks.risk.associations import TESTS, Group
from lesionary.tasks.risk.findings import RiskFindings

_USUAL_COUNTS = (199, 99)
_CHEAP_SECONDS = 60  # On one core, so that the number does not depend on the machine.


@dataclass(frozen=True)
class Significance:
    """NaN where there is no valid p-value."""

    of_c_index: float
    of_test: dict[tuple[str, str], float]  # By the group's name and one of `TESTS`.
    permutations: int | None  # None: the usual two-sided tests.


class _Refitted(Record):
    risks: Array
    is_high: Array


def significance_of(findings: RiskFindings, groups: Sequence[Group], workspace: Workspace) -> Significance:
    first, truth = findings.validated[findings.focus].rounds[0], findings.truth
    names = [(group.name, test) for group in groups for test in TESTS]

    def z_scores(answers: RiskAnswers) -> list[float]:
        return [z for group in groups for z in group.z_scores(answers)]

    if not findings.is_cross_validated:
        z = np.abs(z_scores(first.answers))
        return Significance(np.nan, dict(zip(names, np.where(np.isinf(z), np.nan, 2 * ndtr(-z)), strict=True)), None)
    # Each permutation is one repeat. The mean of several repeats varies less, and so is judged too strictly.
    observed = np.array([findings.scores[findings.focus].estimates["c_index"].value, *z_scores(first.answers)])
    permuted = [
        [concordance(truth.times, truth.events, answers.risks, first.folds), *z_scores(answers)]
        for answers in _permuted_answers(findings, workspace)
    ]
    p_values = np.full(len(observed), np.nan)
    if permuted:
        p_values = np.where(np.isnan(observed), np.nan, (1 + (permuted >= observed).sum(axis=0)) / (1 + len(permuted)))
    return Significance(p_values[0], dict(zip(names, p_values[1:], strict=True)), len(permuted))


def _permuted_answers(findings: RiskFindings, workspace: Workspace) -> list[RiskAnswers]:
    """Images change places among patients. Outcomes, covariates and folds stay, and every stage is fitted anew."""
    study, splits = findings.study, findings.first_splits
    method = study.methods[findings.focus]
    (learner,) = method.learners
    seconds = sum(learner.seconds_to_fit(len(split.train)) for split in splits)
    count = study.permutations
    if count is None:
        count = next((count for count in _USUAL_COUNTS if count * seconds <= _CHEAP_SECONDS), 0)
    if not count:
        return []
    wait = duration(5 + count * seconds / workspace.executor.workers)
    workspace.progress.say(f"Refitting on {counted(count, 'permutation')}: about {wait}. --permutations 0 skips this.")

    # Folds that the table gave may differ in their images, as sites do, so images stay within theirs.
    folds = findings.validated[findings.focus].rounds[0].folds
    blocks = folds if folds is not None and len(findings.fold_of_row) == 1 else np.zeros(len(study.rows))
    orders, rng = np.empty((count, len(blocks)), int), np.random.default_rng(findings.seed)
    for order in orders:
        order[np.argsort(blocks, kind="stable")] = np.lexsort([rng.random(len(blocks)), blocks])
    examples = Examples(findings.inputs.only(learner.featurisers, learner.covariates), study.truth, study.patients)
    context = FitContext(findings.seed, workspace.cache, workspace.device if learner.uses_gpu else "cpu")
    key = digest_of("permutation", context.key_of(learner, examples), array_digest(findings.fold_of_row[0]))
    refit = partial(_refit, method, examples, splits, context, key)
    refitted = workspace.executor.map(refit, list(orders), label="Permutations", batch_size=1 + int(2 / seconds))
    return [RiskAnswers(one.risks, one.is_high, np.empty(0)) for one in refitted]


def _refit(
    method: Method,
    examples: Examples[OutcomeTruth],
    splits: Sequence[Split],
    context: FitContext,
    key: str,
    order: np.ndarray,
) -> _Refitted:
    def compute() -> _Refitted:
        assert isinstance(method.head, RiskPlan)
        permuted, scores = replace(examples, inputs=examples.inputs.take(order)), np.empty((len(order), 1))
        for split in splits:
            scorer = method.learners[0].fit(permuted.take(split.train), context)
            scores[split.test] = scorer.score(permuted.inputs.take(split.test))
        answers = method.head.unfitted.answer([scores])
        return _Refitted(risks=answers.risks, is_high=answers.is_high)

    return context.cache.remember(digest_of(key, array_digest(order)), _Refitted, compute)
