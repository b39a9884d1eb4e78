"""Paired comparisons with a reader or a clinical score."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lesionary.cohort.variables import Variable
from lesionary.errors import counted
from lesionary.metrics.bootstrap import Scores
from lesionary.report.blocks import Block, Table, Text, with_interval
from lesionary.tables.cells import fold
from lesionary.targets.base import Round
from lesionary.targets.classes import DECLINED, ClassAnswers
from lesionary.targets.scoring import score_classes
from lesionary.tasks.classes.findings import ClassFindings
from lesionary.tasks.classes.report.wording import METRIC_NAMES, compared_metrics
from lesionary.tasks.sections.wording import in_sentence


@dataclass(frozen=True)
class ReferenceComparison:
    name: str
    case_count: int
    reference: Scores
    model: Scores  # On the cases that the reference covers.
    metrics: list[str]


def compare_with_references(findings: ClassFindings) -> list[ReferenceComparison]:
    return [one for variable in findings.study.variables.references for one in _against(findings, variable)]


def _against(findings: ClassFindings, variable: Variable) -> Iterator[ReferenceComparison]:
    """A numeric reference is a score, higher toward the last class. Any other holds class names."""
    target = findings.study.truth.target
    values = variable.values(findings.study.cohort.cases)[findings.tested]
    covered = np.flatnonzero(~np.isnan(values) if variable.is_numeric else values != "")
    if not covered.size:
        findings.study.cohort.notes.append(f"The reference '{variable.name}' is blank for every tested case.")
        return
    labels, patients, seed = findings.labels[covered], findings.patients[covered], findings.seed
    rounds = [one.take(covered) for one in findings.validated[findings.main].rounds]
    model = score_classes(target, labels, patients, rounds, seed=seed, with_calibration=False)
    if variable.is_numeric:
        ranks = pd.Series(values[covered]).rank(pct=True).to_numpy()
        as_classes = np.column_stack([1 - ranks, *[0 * ranks] * (len(target.classes) - 2), ranks])
        answers, metrics = ClassAnswers(as_classes, 0 * labels), ["auc"]
    else:
        names = [*map(fold, target.classes), DECLINED]
        called = np.array([names.index(value) for value in values[covered]])
        answers = ClassAnswers(np.eye(len(names))[called, :-1], called)
        metrics = [metric for metric in compared_metrics(target) if metric != "auc"]
    as_rounds = [Round(answers, one.folds) for one in rounds]
    scored = score_classes(target, labels, patients, as_rounds, seed=seed, with_calibration=False)
    is_meaningful = {name: name.startswith("auc") == variable.is_numeric for name in scored.estimates}
    reference = Scores({name: one for name, one in scored.estimates.items() if is_meaningful[name]}, scored.draws)
    yield ReferenceComparison(variable.name, len(covered), reference, model, metrics)


def reference_blocks(findings: ClassFindings, references: list[ReferenceComparison]) -> list[Block]:
    blocks: list[Block] = []
    for number, one in enumerate(references, start=1):
        gain = one.model.minus(one.reference, one.metrics[0])
        outcome = (
            "is better than" if gain.low > 0 else "is worse than" if gain.high < 0 else "cannot be told apart from"
        )
        rows = [
            [findings.main, *(with_interval(one.model.estimates[metric]) for metric in one.metrics)],
            [one.name, *(with_interval(one.reference.estimates[metric]) for metric in one.metrics)],
            ["Paired difference", *(with_interval(one.model.minus(one.reference, m), "+.3f") for m in one.metrics)],
        ]
        blocks += [
            Text(f"In {in_sentence(METRIC_NAMES[one.metrics[0]])}, the model {outcome} the reference '{one.name}'."),
            Table(
                pd.DataFrame(
                    rows, columns=["Against the reference", *(METRIC_NAMES[metric] for metric in one.metrics)]
                ),
                f"On the {counted(one.case_count, findings.noun)} that the reference covers.",
                f"reference_{number}",
            ),
        ]
    return blocks
