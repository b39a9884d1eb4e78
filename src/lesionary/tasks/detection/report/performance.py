"""How many objects were found, and how well the counts agree."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lesionary.errors import counted
from lesionary.metrics.detection import froc_curve
from lesionary.report.blocks import Block, Cards, Figure, Figures, Section, Table, Text, card, with_interval
from lesionary.report.drawing import COLOURS, GREY, draw, short
from lesionary.targets.box_scoring import Tally, sclerosed_class
from lesionary.tasks.detection.findings import BoxFindings

_CLASS_METRICS = {"f1": "F1", "precision": "Precision", "recall": "Recall", "located": "Found as any class"}
_AGREEMENT = {"bias": "Bias", "lower_limit": "Lower limit", "upper_limit": "Upper limit"}


def performance_section(findings: BoxFindings) -> Section:
    estimates, classes, tally = findings.scores[findings.main].estimates, findings.truth.classes, findings.tally
    cards = [card(title, estimates[name]) for name, title in findings.metric_names.items()]
    cuts = [cut for head in findings.validated[findings.main].heads for cut in head.thresholds.values()]
    hits, found, annotated = tally.located.sum(), tally.found.sum(), tally.annotated.sum()
    blocks: list[Block] = [
        Cards(cards),
        Text(
            f"Of {annotated:,} annotated objects, {hits:,} were found and {annotated - hits:,} missed, with "
            f"{counted(found - hits, 'false positive')}. A box hits one object at most, if their intersection is "
            f"at least half their union{', whichever class it names' * (len(classes) > 1)}. The score "
            f"threshold was {' to '.join(dict.fromkeys(f'{cut:.2f}' for cut in (min(cuts), max(cuts))))}."
        ),
    ]
    if findings.truth.scored_classes:
        shown = [
            [name, f"{count:,}", *(with_interval(estimates[f"{metric}_{name}"]) for metric in _CLASS_METRICS)]
            for name, count in zip(classes, tally.annotated.sum(axis=0), strict=True)
        ]
        data = pd.DataFrame(
            {"class": name, "metric": metric, **asdict(estimates[f"{metric}_{name}"])}
            for name in classes
            for metric in _CLASS_METRICS
        )
        caption = "Here a hit must also name the class, except in the last column."
        blocks.append(
            Table(
                pd.DataFrame(shown, columns=["Class", "Annotated", *_CLASS_METRICS.values()]), caption, "classes", data
            )
        )
    return Section("Performance", [*blocks, Figures([_froc_figure(findings)])] if annotated else blocks)


def _froc_figure(findings: BoxFindings) -> Figure:
    def plot(axes: Axes) -> None:
        widest = 1.0
        for name, validated in findings.validated.items():
            tally = Tally.of(findings.truth, validated.rounds[0].answers)
            totals, hits = tally.annotated.sum(axis=1), tally.located.sum()
            (line,) = axes.plot(*froc_curve(tally.is_hit, tally.scores, totals), label=short(name))
            alarms = (tally.found.sum() - hits) / len(totals)
            axes.plot(alarms, hits / totals.sum(), "o", color=line.get_color())
            widest = max(widest, 4 * alarms, totals.mean() / 2)
        axes.set(
            xlabel=f"False positives per {findings.noun}",
            ylabel="Recall",
            xlim=(-0.01 * widest, widest),
            ylim=(0, 1.01),
        )
        axes.legend(loc="lower right")

    return draw(
        "froc",
        "FROC curve: what a lower threshold finds, and what it costs. The dot is the one in use.",
        plot,
        (6.4, 3.4),
    )


def agreement_section(findings: BoxFindings) -> Section:
    estimates, tally = findings.scores[findings.main].estimates, findings.tally
    measures = {"count": ("Count", "+.2f", tally.annotated.sum(axis=1), tally.found.sum(axis=1))}
    if (sclerosed := sclerosed_class(findings.truth.classes)) is not None:
        measures["share_sclerosed"] = ("Share sclerosed", "+.1%", *tally.shares(sclerosed))
    rows, figures = [], []
    for name, (title, form, annotated, found) in measures.items():
        own = [estimates[f"{name}_{part}"] for part in _AGREEMENT]
        rows.append([title, *(with_interval(one, form) for one in own)])
        figures.append(_bland_altman(name, title, annotated, found, [one.value for one in own], findings.noun))
    caption = (
        f"Found minus annotated, in each held-out {findings.noun}, with 95% intervals. About 95% of differences lie "
        "between the limits." + " A share needs an object on both sides." * (len(rows) > 1)
    )
    table = Table(pd.DataFrame(rows, columns=["Measure", *_AGREEMENT.values()]), caption, "agreement")
    return Section("Agreement", [table, Figures(figures)])


def _bland_altman(
    name: str, title: str, annotated: np.ndarray, found: np.ndarray, lines: list[float], noun: str
) -> Figure:
    def plot(axes: Axes) -> None:
        points, copies = np.unique(
            np.column_stack([(annotated + found) / 2, found - annotated]), axis=0, return_counts=True
        )
        axes.scatter(
            points[:, 0],
            points[:, 1],
            s=22 * copies * min(1, 20 / copies.max()),
            color=COLOURS[0],
            alpha=0.6,
            linewidth=0,
        )
        for height, style in zip(lines, ("-", "--", "--"), strict=True):
            axes.axhline(height, color=GREY, linestyle=style, linewidth=1)
        axes.margins(0.1)
        axes.set(xlabel=f"{title}, mean of found and annotated", ylabel="Found minus annotated")

    caption = f"{title} in each {noun}, with the bias and its limits. A larger dot stands for more {noun}s."
    return draw(f"agreement_{name}", caption, plot, (4.8, 3.2))
