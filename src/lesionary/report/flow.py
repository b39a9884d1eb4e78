"""The flow diagram, from the table's rows to the cases that were scored."""

import itertools
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes

from lesionary.cohort.cases import Cohort
from lesionary.errors import counted
from lesionary.report.accounting import left_out_counts
from lesionary.report.blocks import Figure
from lesionary.report.drawing import GREY, WASH, draw


def flow_diagram(cohort: Cohort, later_steps: Sequence[str]) -> Figure:
    patients = len({case.patient_id for case in cohort.cases})
    steps = [
        f"{counted(len(cohort.table.rows), 'row')} in the table",
        f"{counted(len(cohort.cases), 'case')} of {counted(patients, 'patient')}",
        *(textwrap.fill(textwrap.shorten(step, 150), 50) for step in later_steps),
    ]
    reasons = [f"{count:,} {reason}" for reason, count in sorted(left_out_counts(cohort).items())]
    left_out = "\n".join([f"{counted(len(cohort.left_out), 'row')} left out", *reasons])

    def plot(axes: Axes) -> None:
        box = {"boxstyle": "round,pad=0.7", "facecolor": WASH, "edgecolor": GREY}
        heights = [0, *(-1.4 - index for index in range(len(steps) - 1))]
        texts = [
            axes.text(0.33, y, step, ha="center", va="center", bbox=box) for y, step in zip(heights, steps, strict=True)
        ]
        aside = axes.text(0.66, -0.7, left_out, va="center", bbox=box)
        arrow = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 7, "shrinkB": 7}
        for above, below in itertools.pairwise(texts):
            axes.annotate("", (0.5, 1), (0.5, 0), xycoords=below, textcoords=above, arrowprops=arrow)
        axes.annotate("", (0, 0.5), (0.33, -0.7), xycoords=aside, textcoords="data", arrowprops=arrow | {"shrinkA": 0})
        axes.set(xlim=(0, 1), ylim=(heights[-1] - 0.45, 0.3))
        axes.set_axis_off()

    return draw("flow", "Every row of the table is accounted for.", plot, (7.2, 0.85 * len(steps) + 0.3))
