"""How well the main method did."""

import pandas as pd

from lesionary.report.blocks import Block, Cards, Figures, Section, Table, Text, card, number, with_interval
from lesionary.targets.scoring import RATES, calibrated_classes
from lesionary.tasks.classes.findings import ClassFindings
from lesionary.tasks.classes.report import figures
from lesionary.tasks.classes.report.wording import METRIC_NAMES, compared_metrics, rule_text

_MOST_DECISION_CURVES = 4


def performance_section(findings: ClassFindings) -> Section:
    target, estimates = findings.study.truth.target, findings.scores[findings.main].estimates
    first, last = target.classes[0], target.classes[-1]
    shown = compared_metrics(target) + (["ppv", "npv"] if target.is_ordered and len(target.classes) == 2 else [])
    cards = [card(METRIC_NAMES[name], estimates[name]) for name in shown]
    if target.is_graded:
        miss_rate = estimates["miss_rate"]
        cards.append(card(f"Missed as {first}", miss_rate, ".1%"))

    def percent(metric: str) -> str:
        return with_interval(estimates[metric], ".0%")

    among = (
        f", among the {findings.noun}s that were answered,"
        if estimates["coverage"].value < 1 and not target.is_graded
        else ""
    )
    accuracy = (
        f"Accuracy{among} is {percent('accuracy')}; always answering the commonest class would give "
        f"{number(estimates['majority_rate'].value, '.0%')}. Coverage, the share of {findings.noun}s that get "
        f"a definite answer, is {percent('coverage')}"
    )
    accuracy += f", and {percent('decided_accuracy')} of those answers match the label." if target.is_graded else "."
    if target.is_graded:
        accuracy += f" Of the {last} lesions, {with_interval(estimates['miss_rate'], '.1%')} are called {first}."
    positive = f"The positive class is {last}. " if target.is_ordered else ""
    rows = [
        [name, f"{(findings.labels == index).sum():,}", *(percent(f"{rate}_{name}") for rate in RATES)]
        for index, name in enumerate(target.classes)
    ]
    blocks: list[Block] = [
        Cards(cards),
        Text(
            positive
            + rule_text(findings.validated[findings.main].heads, findings.noun)
            + " Thresholds never saw the tested patients."
        ),
        Table(
            pd.DataFrame(
                rows, columns=["Class", f"{findings.noun.capitalize()}s", *(METRIC_NAMES[rate] for rate in RATES)]
            ),
            "Each class against the others at those thresholds, with 95% intervals. PPV and NPV hold only where the "
            "classes are as common as here.",
            "classes",
        ),
        Text(accuracy),
        Figures([figures.roc_figure(findings), figures.confusion_figure(findings)]),
    ]
    return Section("Performance", blocks)


def calibration_section(findings: ClassFindings) -> Section:
    target, estimates = findings.study.truth.target, findings.scores[findings.main].estimates
    rows = []
    for index in calibrated_classes(target):
        suffix = "" if target.is_ordered else f"_{target.classes[index]}"
        line = (with_interval(estimates[f"calibration_{part}{suffix}"]) for part in ("slope", "intercept"))
        rows.append([target.classes[index], *line])
    curves = [figures.decision_figure(findings, index) for index in calibrated_classes(target)[:_MOST_DECISION_CURVES]]
    caption = (
        "A slope below 1 means that probabilities are too extreme, and an intercept below 0 that they are too high. "
        f"The Brier score is {with_interval(estimates['brier'], '.3f')}; lower is better."
    )
    table = pd.DataFrame(
        rows, columns=["Probability of", "Calibration slope (ideal 1)", "Calibration intercept (ideal 0)"]
    )
    return Section(
        "Calibration and clinical use",
        [Figures([figures.calibration_figure(findings), *curves]), Table(table, caption, "calibration")],
    )
