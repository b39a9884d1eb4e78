"""How well each tag, each kind and each frequency is predicted."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from lesionary.errors import counted, listed
from lesionary.metrics.bootstrap import Estimate
from lesionary.report.blocks import Block, Cards, Figure, Figures, Section, Table, Text, card, number, with_interval
from lesionary.report.drawing import GREY, draw
from lesionary.targets.tag_head import UNTUNED_THRESHOLD
from lesionary.targets.tag_scoring import TAG_METRICS
from lesionary.tasks.tags.findings import FREQUENT_POSITIVES, TagFindings

UNMENTIONED_RULE = (
    "A tag that a lesion's row does not mention was scored as absent, and an uncertain tag neither way unless a "
    "certain one excluded it."
)
_MOST_TAGS_SHOWN = 40


def tag_table(findings: TagFindings) -> pd.DataFrame:
    """The main method's results for every tag, the most frequent first."""
    validated, target, present = findings.validated[findings.main], findings.target, findings.truth.present
    draws = findings.tag_draws(validated.rounds, findings.tested)
    table = pd.DataFrame(
        {
            "tag": target.tags,
            "kind": [term.kind or "" for term in target.terms],
            "positives": findings.positives,
            "patients": [len(set(findings.patients[column])) for column in present.T],
            "threshold": np.median([head.threshold_of_each for head in validated.heads], axis=0),
            "untuned_share": target.encoded(head.untuned for head in validated.heads).mean(axis=0),
        }
    )
    for metric in TAG_METRICS:
        estimates = [list(asdict(Estimate.from_draws(column)).values()) for column in draws[metric].T]
        table[[metric, f"{metric}_low", f"{metric}_high"]] = estimates
    return table.sort_values("positives", ascending=False, kind="stable")


def performance_section(findings: TagFindings, tags: pd.DataFrame) -> Section:
    estimates = findings.scores[findings.main].estimates
    cards = [card(title, estimates[m]) for m, title in findings.metric_names.items()]
    rows = [
        [title, members.sum(), *(with_interval(estimates[f"macro_{metric}{ending}"]) for metric in TAG_METRICS)]
        for (title, ending), members in ({("All", ""): findings.is_scorable} | findings.breakdown).items()
    ]
    groups = pd.DataFrame(rows, columns=["Group", "Tags", *TAG_METRICS.values()])
    blocks: list[Block] = [
        Cards(cards),
        Text(
            f"Macro averages give every tag the same weight; frequent tags have {FREQUENT_POSITIVES} or more "
            f"positives. {UNMENTIONED_RULE} Reports omit true tags, so precision is lower than a reader would find."
        ),
    ]
    if findings.is_scorable.any():
        blocks += [
            Table(groups, "By kind and by frequency, with 95% intervals.", "tag_groups"),
            Figures([_auc_by_frequency(tags)]),
        ]
    return Section("Performance", blocks)


def _auc_by_frequency(tags: pd.DataFrame) -> Figure:
    def plot(axes: Axes) -> None:
        for kind, own in tags.dropna(subset="auc").groupby("kind"):
            axes.scatter(own["positives"], own["auc"], s=18, alpha=0.75, linewidths=0, label=str(kind) or "no kind")
        axes.axhline(0.5, color=GREY, linewidth=0.8, linestyle=":")
        axes.set(xscale="log", xlabel="Positive lesions", ylabel="AUC", ylim=(0, 1.03))
        axes.set_xlim(0.8, max(12, 1.3 * tags["positives"].max()))
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
        axes.legend(loc="lower right")

    caption = "Each dot is a tag. One that a fold's training patients lack scores 0.5 in that fold."
    return draw("auc_by_frequency", caption, plot, (6.4, 3.4))


def tags_section(findings: TagFindings, tags: pd.DataFrame) -> Section:
    scored = tags.dropna(subset="auc")
    rows = [
        [
            *(row["tag"], row["kind"], row["positives"], row["patients"]),
            with_interval(Estimate(row["auc"], row["auc_low"], row["auc_high"])),
            *(number(row[metric]) for metric in ("precision", "recall", "f1")),
            number(row["threshold"]) + "*" * bool(row["untuned_share"]),
        ]
        for row in scored.head(_MOST_TAGS_SHOWN).to_dict("records")
    ]
    shown = pd.DataFrame(rows, columns=["Tag", "Kind", "Positives", "Patients", *TAG_METRICS.values(), "Threshold"])
    caption = f"The {_MOST_TAGS_SHOWN} most frequent of {len(scored):,} tags. " * (len(scored) > _MOST_TAGS_SHOWN)
    caption += "Thresholds are medians over the folds. " * findings.is_cross_validated
    if scored["untuned_share"].any():
        caption += f"*At times {UNTUNED_THRESHOLD}, for lack of positives to tune it on. "
    shown = shown if tags["kind"].any() else shown.drop(columns="Kind")
    blocks: list[Block] = [Table(shown, f"{caption}The file has every tag and interval.", "tags", tags)]
    for names, lack in (
        (findings.target.names(findings.positives == 0), "positive"),
        (findings.target.names((findings.positives > 0) & ~findings.is_scorable), "negative"),
    ):
        if names:
            count = counted(len(names), "tag")
            blocks.append(
                Text(f"Left out of the averages, with no {lack} test lesion ({count}): {listed(names, 200)}.")
            )
    return Section("Each tag", blocks)


def breakdown_of_methods(findings: TagFindings) -> list[Block]:
    """Every method's AUC by kind and frequency, which shows whether rare tags harm the learning of frequent ones."""
    rows = [
        {"Method": name}
        | {title: number(scores.estimates[f"macro_auc{ending}"].value, ".3f") for title, ending in findings.breakdown}
        for name, scores in findings.scores.items()
    ]
    return [Table(pd.DataFrame(rows), "Macro AUC by kind and by frequency.", "auc_by_group")] * (len(rows[0]) > 2)
