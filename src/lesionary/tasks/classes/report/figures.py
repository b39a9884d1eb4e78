"""The figures of a class prediction's performance."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lesionary.metrics import agreement
from lesionary.metrics.calibration import net_benefit
from lesionary.metrics.ranking import roc_curve
from lesionary.report.blocks import Figure, number
from lesionary.report.drawing import COLOURS, GREY, INK, draw, short
from lesionary.targets.classes import DECLINED
from lesionary.targets.scoring import calibrated_classes, rankings
from lesionary.tasks.classes.findings import ClassFindings

_MOST_CURVES = len(COLOURS)
_CASES_PER_BIN = 25


def roc_figure(findings: ClassFindings) -> Figure:
    target, rates = findings.study.truth.target, np.linspace(0, 1, 201)
    curves: list[tuple[str, int, str, str, dict[str, Any]]]  # Method, class, legend, metric, line style.
    if len(target.classes) == 2:
        names = list(dict.fromkeys([findings.main, *(name for name in findings.validated if name != "chance")]))[
            :_MOST_CURVES
        ]
        curves = [
            (name, 1, short(name), "auc", {"color": COLOURS[rank], "zorder": 9 - rank})
            for rank, name in enumerate(names)
        ]
        caption = f"ROC curves for {target.classes[1]} against {target.classes[0]}."
    else:
        indices = (2, 0) if target.is_graded else range(len(target.classes))[:_MOST_CURVES]
        methods = dict.fromkeys([findings.main, "size"] if target.is_graded else [findings.main])
        curves = [
            (name, index, short(f"{target.classes[index]}: {name}"), f"auc_{target.classes[index]}", style)
            for rank, index in enumerate(indices)
            for name, line in zip(methods, ("-", ":"), strict=False)
            for style in [{"color": COLOURS[rank], "linestyle": line}]
        ]
        caption = "ROC curves for a class against the others."

    def plot(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
        for name, index, label, metric, style in curves:
            is_positive, auc = findings.labels == index, findings.scores[name].estimates[metric].value
            if not np.isnan(auc):
                each = [
                    roc_curve(is_positive[cases], scores, rates)
                    for one in findings.validated[name].rounds
                    for cases, scores in rankings(one, is_positive, index)
                ]
                axes.plot([0, *rates], [0, *np.mean(each, axis=0)], label=f"{label} (AUC {number(auc)})", **style)
        axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(-0.01, 1), ylim=(0, 1.01))
        axes.legend(loc="lower right")

    return draw(
        "roc",
        caption + (" Averaged over the folds." if findings.is_cross_validated and not findings.is_pooled else ""),
        plot,
    )


def confusion_figure(findings: ClassFindings) -> Figure:
    classes, rounds = findings.study.truth.target.classes, findings.validated[findings.main].rounds
    once = np.ones((1, len(findings.labels)))
    counts = np.mean(
        [agreement.confusion(findings.labels, one.answers.predicted, len(classes), once)[0] for one in rounds], 0
    )
    called = [*classes, f"{DECLINED} (declined)"] if counts[:, -1].any() else list(classes)
    counts = counts[:, : len(called)]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    def plot(axes: Axes) -> None:
        axes.pcolormesh(
            *(np.arange(size + 1) - 0.5 for size in shares.shape[::-1]), shares, cmap="Blues", vmin=0, vmax=1
        )
        for (row, column), count in np.ndenumerate(counts) if len(classes) <= 12 else ():
            text = f"{round(count, 1):g}" + (f"\n{shares[row, column]:.0%}" if len(classes) <= 6 else "")
            axes.text(column, row, text, ha="center", va="center", color="white" if shares[row, column] > 0.55 else INK)
        axes.set_xticks(range(len(called)), [short(name, 18) for name in called], rotation=45 * (len(classes) > 4))
        axes.set_yticks(range(len(classes)), [short(name, 18) for name in classes])
        axes.set(xlabel="Prediction", ylabel="Label", ylim=(len(classes) - 0.5, -0.5))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)

    mean = f", as the mean of {len(rounds)} repeats" if len(rounds) > 1 else ""
    return draw("confusion", f"Confusion matrix: {findings.noun}s and their share of each label{mean}.", plot)


def _pooled(findings: ClassFindings, name: str, index: int) -> tuple[np.ndarray, np.ndarray]:
    rounds = findings.validated[name].rounds
    return np.tile(findings.labels == index, len(rounds)), np.concatenate(
        [one.answers.probabilities[:, index] for one in rounds]
    )


def calibration_figure(findings: ClassFindings) -> Figure:
    target = findings.study.truth.target
    bin_count = int(np.clip(len(findings.labels) // _CASES_PER_BIN, 3, 10))

    def plot(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
        for index in ((2, 0) if target.is_graded else calibrated_classes(target))[:_MOST_CURVES]:
            is_positive, probabilities = _pooled(findings, findings.main, index)
            bins = [cases for cases in np.array_split(np.argsort(probabilities), bin_count) if cases.size]
            points = np.array([(probabilities[cases].mean(), is_positive[cases].mean()) for cases in bins])
            axes.plot(*points.T, marker="o", markersize=4, label=short(target.classes[index]), clip_on=False)
        axes.set(xlabel="Predicted probability", ylabel="Observed share", xlim=(0, 1), ylim=(0, 1))
        axes.legend(loc="upper left")

    return draw(
        "calibration", f"Calibration in {bin_count} equal groups of {findings.noun}s. The diagonal is ideal.", plot
    )


def decision_figure(findings: ClassFindings, index: int) -> Figure:
    name, thresholds = findings.study.truth.target.classes[index], np.linspace(0.01, 0.95, 95)
    is_positive = findings.labels == index

    def plot(axes: Axes) -> None:
        for method in dict.fromkeys([findings.main, "size"]):
            axes.plot(thresholds, net_benefit(*_pooled(findings, method, index), thresholds), label=short(method))
        everyone = net_benefit(is_positive, np.ones(len(is_positive)), thresholds)
        axes.plot(thresholds, everyone, color=GREY, linestyle="--", label="act on all")
        axes.axhline(0, color=INK, linewidth=0.8, label="act on none")
        top = max(is_positive.mean(), 0.05)
        axes.set(xlabel=f"Probability of {short(name)} at which one would act", ylabel="Net benefit")
        axes.set(xlim=(0, 1), ylim=(-0.15 * top, 1.25 * top))
        axes.legend(loc="upper right", ncols=2)

    caption = f"Decision curve for {name}. A model helps where its line is above the others."
    return draw(
        "decision_curve" if findings.study.truth.target.is_ordered else f"decision_curve_{index + 1}", caption, plot
    )


def importance_figure(importance: Mapping[str, float], caption: str) -> Figure:
    def plot(axes: Axes) -> None:
        axes.barh(range(len(importance)), [100 * share for share in importance.values()], height=0.7)
        axes.set_yticks(range(len(importance)), [short(name, 56) for name in importance])
        axes.set(xlabel="Share of what the trees learnt, %", ylim=(len(importance) - 0.4, -0.6))
        axes.tick_params(axis="y", length=0)

    return draw("importance", caption, plot, (7.2, 0.7 + 0.22 * len(importance)))
