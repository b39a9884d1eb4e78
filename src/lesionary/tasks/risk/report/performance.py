"""Discrimination, calibration at the horizon, and the comparison with reference scores."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lesionary.metrics.bootstrap import Scores, mean_of_defined
from lesionary.metrics.survival import KaplanMeier
from lesionary.report.blocks import Block, Cards, Figure, Figures, Section, Table, Text, card, with_interval
from lesionary.report.drawing import GREY, draw, short
from lesionary.targets.base import Round
from lesionary.targets.outcome import RiskAnswers
from lesionary.targets.outcome_scoring import auc_at
from lesionary.tasks.risk.findings import RiskFindings
from lesionary.tasks.risk.study import time_text

_OF_GROUPS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "majority_rate": "Accuracy of one answer for all",
}
_EVENTS_A_BIN, _MOST_BINS = 8, 5


def performance_section(findings: RiskFindings) -> Section:
    study, truth, estimates = findings.study, findings.truth, findings.scores[findings.main].estimates
    cards = [card(title, estimates[metric]) for metric, title in findings.metric_names.items()]
    cards.append(("Events", f"{truth.events.sum():,}", f"{(~truth.events).sum():,} censored"))
    follow_up, survival = (KaplanMeier.of(truth.times, ends).median for ends in (~truth.events, truth.events))
    cards.append(("Median follow-up", time_text(follow_up), study.time_unit or "time unit not stated"))
    unit = (
        f"Times are in {study.time_unit}." if study.time_unit else "The time unit is not stated; --time-unit names it."
    )
    text = (
        f"The C-index is the share of pairs of patients in which the one with the earlier event has the higher risk. "
        f"The AUC sets those with the event by that time against those still free of it. Follow-up is by reverse "
        f"Kaplan-Meier. The median time to the event is {time_text(survival)}. {unit}"
    )
    groups = pd.DataFrame([[with_interval(estimates[metric]) for metric in _OF_GROUPS]], columns=[*_OF_GROUPS.values()])
    caption = (
        "The high-risk group against whether the event was ever seen. Accuracy at the last column's level is no skill."
    )
    figures = [Figures([_auc_figure(findings)])] if truth.events.sum() > 1 else []
    return Section("Performance", [Cards(cards), Text(text), *figures, Table(groups, caption)])


def _auc_figure(findings: RiskFindings) -> Figure:
    truth, weights = findings.truth, np.ones((1, len(findings.tested)))
    times = np.unique(np.quantile(truth.times[truth.events], np.linspace(0.15, 0.9, 12), method="lower"))

    def plot(axes: Axes) -> None:
        axes.axhline(0.5, color=GREY, linestyle=":")
        for name in [name for name in findings.validated if name != "chance"] or ["chance"]:
            aucs = [[auc_at(time, truth, one, weights)[0] for time in times] for one in findings.validated[name].rounds]
            axes.plot(times, mean_of_defined(np.array(aucs)), marker="o", markersize=3, label=short(name))
        axes.set(xlabel=findings.study.time_label, ylabel="Time-dependent AUC", xlim=(0, None), ylim=(0, 1.02))
        axes.legend(loc="lower left")

    return draw("auc_over_time", "The AUC for the event by each time.", plot, (6.4, 3.2))


def calibration_section(findings: RiskFindings) -> list[Section]:
    horizon, truth, estimates = findings.study.horizon, findings.truth, findings.scores[findings.main].estimates
    if horizon is None:
        return []
    title = f"Probability of the event by {findings.study.with_unit(horizon)}"
    if "brier" not in estimates:
        return [Section(title, [Text("No tested patient was followed that long. Are the times in the model's unit?")])]
    predicted = findings.validated[findings.main].rounds[0].answers.probabilities
    bin_count = int(np.clip((truth.events & (truth.times <= horizon)).sum() // _EVENTS_A_BIN, 2, _MOST_BINS))
    rows = []
    for members in filter(len, np.array_split(np.argsort(predicted, kind="stable"), bin_count)):
        free = KaplanMeier.of(truth.times[members], truth.events[members]).at(horizon)
        rows.append((len(members), predicted[members].mean(), 1 - free.value, 1 - free.high, 1 - free.low))
    bins = pd.DataFrame(rows, columns=["patients", "predicted", "observed", "low", "high"])

    def plot(axes: Axes) -> None:
        top = min(1.0, 1.1 * bins[["predicted", "high"]].to_numpy().max() + 0.01)
        axes.plot([0, top], [0, top], color=GREY, linestyle=":")
        bars = [bins["observed"] - bins["low"], bins["high"] - bins["observed"]]
        axes.errorbar(bins["predicted"], bins["observed"], bars, marker="o", capsize=3)
        axes.set(xlabel="Predicted", ylabel="Observed (Kaplan-Meier)", xlim=(0, top), ylim=(0, top))

    names = {"brier": "Brier score", "calibration_slope": "Slope", "calibration_intercept": "Intercept"}
    cards = [card(name, estimates[metric]) for metric, name in names.items()]
    text = "A slope of 1 and an intercept of 0 are ideal. Patients censored earlier are made up for by weighting."
    figure = draw(
        "calibration", "Equal groups of patients by predicted probability, with 95% intervals.", plot, (6.4, 3.4)
    )
    table = Table(bins.round(3).rename(columns=str.capitalize), "The points of the figure.", "calibration", bins)
    return [Section(title, [Cards(cards), Text(text), Figures([figure]), table])]


def compare_with_references(findings: RiskFindings) -> tuple[dict[str, Scores], list[Block]]:
    """Each reference on the patients who have it, and within the same folds."""
    scores, shown, data = {}, [], []
    for reference in findings.study.variables.references:
        values = reference.values(findings.study.rows)[findings.tested]
        if not (rows := np.flatnonzero(~np.isnan(values))).size:
            continue
        rounds = [one.take(rows) for one in findings.validated[findings.main].rounds]
        answers = RiskAnswers(values[rows], np.zeros(len(rows), bool), np.full(len(rows), np.nan))
        own, theirs = (
            findings.score(each, findings.tested[rows], is_brief=True)
            for each in (rounds, [Round(answers, one.folds) for one in rounds])
        )
        scores[f"reference:{reference.name}"], gain = theirs, own.minus(theirs, "c_index")
        c_indices = (with_interval(one.estimates["c_index"]) for one in (theirs, own))
        shown.append([reference.name, len(rows), *c_indices, with_interval(gain, "+.3f")])
        data.append({"reference": reference.name, "patients": len(rows), "metric": "c_index", **asdict(gain)})
    table = pd.DataFrame(
        shown, columns=["Reference", "Patients", "Its C-index", "The model's", "Model minus reference"]
    )
    caption = "A higher reference score counts as a higher risk."
    return scores, [Table(table, caption, "references", pd.DataFrame(data))] if shown else []
