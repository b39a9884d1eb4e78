"""How far predictions move when the outline is drawn a little larger or smaller."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lesionary.engine.redrawing import MARGINS
from lesionary.errors import counted
from lesionary.report.blocks import Figures, Section, Table, Text
from lesionary.report.drawing import GREY, draw, short
from lesionary.tasks.classes.findings import ClassFindings


def outline_section(findings: ClassFindings) -> list[Section]:
    if (redrawn := findings.redrawn) is None:
        return []
    target, unit = findings.study.truth.target, findings.study.readings[0].facts[0].scale.unit
    change_of = {margin: f"{'grown' if margin > 0 else 'shrunk'} by {abs(margin):g} {unit}" for margin in MARGINS}
    parts = []
    for name, validated in findings.validated.items():
        before, after = (
            validated.rounds[0].answers.take(np.searchsorted(findings.tested, redrawn.cases)),
            validated.redrawn,
        )
        assert after is not None
        if name != findings.main and name in ("chance", "covariates"):  # They never see the outline.
            continue
        columns = {
            "method": name,
            "case_id": findings.study.case_ids[redrawn.cases],
            "outline": [change_of[margin] for margin in redrawn.margins],
            "before": before.probabilities[:, -1],
            "after": after.probabilities[:, -1],
            "largest_move": np.abs(after.probabilities - before.probabilities).max(axis=1),
            "prediction_changed": after.predicted != before.predicted,
        }
        parts.append(pd.DataFrame(columns))
    data = pd.concat(parts)
    rows = [
        [
            f"{name}, {outline}",
            *(f"{move:.2f}" for move in each["largest_move"].quantile([0.5, 0.95])),
            f"{each['prediction_changed'].mean():.0%}",
        ]
        for (name, outline), each in data.groupby(["method", "outline"], sort=False)
    ]
    main = data[data["method"] == findings.main]

    def plot(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
        for outline, each in main.groupby("outline", sort=False):
            axes.plot(each["before"], each["after"], "o", markersize=3, alpha=0.6, label=outline, clip_on=False)
        axes.set(xlabel=f"Probability of {short(target.classes[-1])}, as outlined", ylabel="With the outline changed")
        axes.set(xlim=(0, 1), ylim=(0, 1))
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))

    text = (
        f"Moving the outline by 1 {unit} changes {main['prediction_changed'].mean():.0%} of the predictions, on "
        f"{counted(main['case_id'].nunique(), 'held-out lesion')}. If that is many, new lesions must be "
        "outlined as these were. Borders move by whole voxels, and not at all along an axis whose voxels exceed 2 mm."
    )
    shown = pd.DataFrame(rows, columns=["Outline", "Median move", "95th percentile", "Predictions changed"])
    return [
        Section(
            "Sensitivity to the outline",
            [
                Text(text),
                Figures([draw("outline_sensitivity", "On the diagonal, nothing moved.", plot, (6.6, 3.4))]),
                Table(shown, "A move is the largest change in any class's probability.", "outline_sensitivity", data),
            ],
        )
    ]
