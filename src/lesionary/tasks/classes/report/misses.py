"""What a bound on misses promised, what it gave, and what it cost."""

import numpy as np
from matplotlib.axes import Axes

from lesionary.report.blocks import Cards, Figures, Section, Text, card
from lesionary.report.drawing import COLOURS, GREY, draw
from lesionary.tasks.classes.findings import ClassFindings


def miss_section(findings: ClassFindings) -> list[Section]:
    validated, estimates = findings.validated[findings.main], findings.scores[findings.main].estimates
    bound, target = validated.heads[0].miss_bound, findings.study.truth.target
    if bound is None:
        return []
    first, last, noun = target.classes[0], target.classes[-1], findings.noun
    promised = f"{100 * bound.max_miss_rate:g}%"
    shown = {"Missed": "miss_rate", "Left unsure": "unsure_share", f"Cleared, of {first}": f"sensitivity_{first}"}
    cards = [card(name, estimates[key], ".1%") for name, key in shown.items()]

    def plot(axes: Axes) -> None:
        axes.plot(*_trade_off(findings), label="as the threshold moves")
        axes.plot(
            estimates["unsure_share"].value,
            estimates["miss_rate"].value,
            "o",
            color=COLOURS[1],
            label="this model",
            clip_on=False,
        )
        axes.axhline(bound.max_miss_rate, color=GREY, linestyle="--", label="promised at most")
        axes.set(
            xlabel=f"Share of {noun}s left unsure",
            ylabel=f"Share of positive {noun}s missed",
            xlim=(0, None),
            ylim=(0, None),
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
        axes.legend(loc="upper right")

    promise = (
        f"The threshold for {first} was set so that on average no more than {promised} of {last} {noun}s are called "
        f"{first}, each patient counting equally; doubtful {noun}s are left unsure. The guarantee is approximate, "
        "because it was calibrated on cross-fitted scores and not on the final model's own. It assumes that future "
        "patients resemble these, and holds on average, so a single cohort can exceed it."
    )
    figure = draw("misses", "Fewer misses cost more unsure answers.", plot, (6.4, 3.4))
    return [
        Section(
            "Bound on misses",
            [Text(promise), Cards([("Promised", promised, "at most, on average"), *cards]), Figures([figure])],
        )
    ]


def _trade_off(findings: ClassFindings) -> tuple[np.ndarray, np.ndarray]:
    """Clear the lesions that the model could clear, surest first: the share still unsure, and the share missed."""
    target, rounds = findings.study.truth.target, findings.validated[findings.main].rounds
    last = len(target.classes) - 1
    is_positive = np.tile(findings.labels == last, len(rounds))
    is_clearable = np.concatenate([one.answers.predicted != last for one in rounds])
    sureness = np.concatenate([one.answers.probabilities[:, 0] for one in rounds])[is_clearable]
    missed = np.append(0, is_positive[is_clearable][np.argsort(-sureness, kind="stable")].cumsum())
    return np.arange(len(missed))[::-1] / len(is_positive), missed / max(is_positive.sum(), 1)
