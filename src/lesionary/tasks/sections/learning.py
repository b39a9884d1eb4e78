"""How learning went: over the epochs, and over the number of patients."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lesionary.networks.schedule import TrainingCurve
from lesionary.report.blocks import Figure, Figures, Section, Table, Text, with_interval
from lesionary.report.drawing import COLOURS, draw, short
from lesionary.tasks.findings import Findings
from lesionary.tasks.sections.wording import in_sentence

_MOST_FOLDS_DRAWN = 20
_NEGLIGIBLE = 0.02


def training_section(findings: Findings) -> list[Section]:
    users: dict[tuple[TrainingCurve, ...], list[str]] = {}
    for name, validated in findings.validated.items():
        if curves := tuple(insight.curve for insight in validated.insights if insight.curve):
            users.setdefault(curves, []).append(name)
    figures = [_training_figure(number, names, curves) for number, (curves, names) in enumerate(users.items(), start=1)]
    return [Section("Training", [Figures(figures)])] if figures else []


def _training_figure(number: int, names: list[str], curves: tuple[TrainingCurve, ...]) -> Figure:
    def plot(axes: Axes) -> None:
        for rank, curve in enumerate(curves[:_MOST_FOLDS_DRAWN]):
            losses = {"training patients": curve.training_loss, "inner validation patients": curve.validation_loss}
            for colour, (label, loss) in zip(COLOURS, losses.items(), strict=False):
                if loss:
                    axes.plot(
                        range(1, len(loss) + 1),
                        loss,
                        color=colour,
                        alpha=0.6,
                        linewidth=1,
                        label=None if rank else label,
                    )
            kept = (curve.validation_loss or curve.training_loss)[curve.kept_epoch - 1]
            axes.plot(curve.kept_epoch, kept, "o", color=COLOURS[bool(curve.validation_loss)], markersize=4)
        highest = max(max(curve.training_loss) for curve in curves)
        axes.set(xlabel="Epoch", ylabel="Loss", ylim=(0, 1.6 * highest or 1))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(loc="upper right")

    caption = f"Loss of {', '.join(names)}: a line for each fold, and a dot at the epoch that was kept."
    return draw(f"training_{number}", caption, plot, (4.8, 3.2))


def learning_curve_section(findings: Findings) -> list[Section]:
    points, metric = findings.curve_points, findings.primary_metric
    if not points:
        return []
    title, sampled = findings.metric_names[metric], f"{findings.sampled}s"
    scores = {
        name: [findings.score(point.validated[name].rounds, findings.tested, is_brief=True) for point in points]
        for name in points[0].validated
    }
    patients = [point.training_patients for point in points]

    def plot(axes: Axes) -> None:
        for name, each in scores.items():
            value, low, high = np.array([[*asdict(one.estimates[metric]).values()] for one in each]).T
            (line,) = axes.plot(patients, value, marker="o", markersize=4, label=short(name))
            axes.fill_between(patients, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
        axes.set(xlabel=f"Training {sampled}", ylabel=title, xlim=(0, None))
        axes.legend(loc="lower right")

    half = next((index for index, point in enumerate(points) if point.eighths == 4), None)
    if half is None:
        answer = (
            f"The cohort is too small to halve, so this cannot be told from it. That alone speaks for more {sampled}."
        )
    else:
        gain = scores[findings.main][-1].minus(scores[findings.main][half], metric)
        outlook = "Probably" if gain.low > 0 else "Hardly" if gain.high < _NEGLIGIBLE else "It is too early to say"
        answer = (
            f"{outlook}. Going from {patients[half]:,.0f} to {patients[-1]:,.0f} training {sampled} changed "
            f"{in_sentence(title)} by {with_interval(gain, '+.3f')}. A further doubling usually gains less than the "
            f"last, though more {sampled} always narrow the intervals."
        )
    shown = {f"Training {sampled}": [f"{count:,.0f}" for count in patients]}
    shown |= {name: [with_interval(one.estimates[metric]) for one in each] for name, each in scores.items()}
    data = pd.DataFrame(
        {"method": name, "training_patients": count, "metric": metric, **asdict(one.estimates[metric])}
        for name, each in scores.items()
        for count, one in zip(patients, each, strict=True)
    )
    figure = draw(
        "learning_curve", f"The same test {sampled}, with nested parts of the training {sampled}.", plot, (6.4, 3.4)
    )
    table = Table(pd.DataFrame(shown), f"{title} with 95% intervals.", "learning_curve", data)
    return [Section(f"Would more {sampled} help?", [Text(answer), Figures([figure]), table])]
