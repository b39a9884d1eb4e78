"""Paired comparisons: between methods, and with a reader or a clinical score."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from lesionary.cohort.variables import Variable
from lesionary.errors import counted
from lesionary.report.blocks import Block, Section, Table, Text, with_interval
from lesionary.tables.cells import fold
from lesionary.targets.classes import DECLINED, ClassAnswers
from lesionary.targets.scoring import Round, Scores, score_classes
from lesionary.tasks.class_report.wording import METRIC_NAMES, compared_metrics, in_sentence
from lesionary.tasks.study import Findings


@dataclass(frozen=True)
class ReferenceComparison:
    name: str
    case_count: int
    reference: Scores
    model: Scores  # On the cases that the reference covers.
    metrics: list[str]


def compare_with_references(findings: Findings) -> list[ReferenceComparison]:
    return [one for variable in findings.study.references for one in _against(findings, variable)]


def _against(findings: Findings, variable: Variable) -> Iterator[ReferenceComparison]:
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


def comparison_section(findings: Findings, references: list[ReferenceComparison]) -> Section:
    metrics, main = compared_metrics(findings.study.truth.target), findings.scores[findings.main]
    ranked = sorted(findings.scores, key=lambda name: -np.nan_to_num(findings.scores[name].estimates[metrics[0]].value))
    others = [name for name in ranked if name != findings.main]

    def table(rows: list[list[str]], first: str, names: list[str]) -> pd.DataFrame:
        return pd.DataFrame(rows, columns=[first, *(METRIC_NAMES[metric] for metric in names)])

    blocks: list[Block] = [
        Table(
            table(
                [[name, *(with_interval(findings.scores[name].estimates[m]) for m in metrics)] for name in ranked],
                "Method",
                metrics,
            ),
            "The same patients and folds, with 95% intervals. 'chance' always answers the commonest class.",
            "metrics",
            pd.DataFrame(
                {"method": name, "metric": metric, **asdict(estimate)}
                for name in ranked
                for metric, estimate in findings.scores[name].estimates.items()
            ),
        ),
        Table(
            table(
                [
                    [name, *(with_interval(main.minus(findings.scores[name], m), "+.3f") for m in metrics)]
                    for name in others
                ],
                f"{findings.main} minus",
                metrics,
            ),
            "Paired differences. An interval that includes 0 does not show which is better.",
            "differences",
            pd.DataFrame(
                {
                    "method": name,
                    "minus": other,
                    "metric": metric,
                    **asdict(scores.minus(findings.scores[other], metric)),
                }
                for name, scores in findings.scores.items()
                for other in findings.scores
                for metric in (metrics if other != name else ())
            ),
        ),
    ]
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
            Text(f"In {in_sentence(one.metrics[0])}, the model {outcome} the reference '{one.name}'."),
            Table(
                table(rows, "Against the reference", one.metrics),
                f"On the {counted(one.case_count, 'lesion')} that the reference covers.",
                f"reference_{number}",
            ),
        ]
    return Section("Comparisons", blocks)
