"""Example lesions, and what the score propagation layer learnt."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lesionary.engine.workspace import Workspace
from lesionary.errors import listed
from lesionary.report.blocks import Block, Figures, Gallery, Picture, Section, Table, Text, number
from lesionary.report.drawing import draw, short
from lesionary.report.pictures import thumbnails
from lesionary.tasks.tags.findings import TagFindings

_EXAMPLES, _MOST_TAGS_LISTED = 6, 6
_MOST_TAGS_DRAWN, _LINKS_SHOWN = 30, 6


def examples_section(findings: TagFindings, workspace: Workspace) -> Section:
    target, present = findings.target, findings.truth.present
    predicted = findings.validated[findings.main].rounds[0].answers.predicted & findings.truth.is_scored
    parts = {"Right": predicted & present, "Missed": present & ~predicted, "Not in its tags": predicted & ~present}
    right, missed, extra = (part.sum(axis=1) for part in parts.values())
    ranked = np.lexsort([missed + extra - right, (missed + extra) / np.maximum(right + missed + extra, 1)])
    thirds = dict(zip(["Best", "Typical", "Worst"], np.array_split(ranked, 3), strict=True))
    middle = max(0, (len(thirds["Typical"]) - _EXAMPLES) // 2)
    blocks: list[Block] = []
    for (title, cases), start in zip(thirds.items(), [0, middle, -_EXAMPLES], strict=True):
        cases, pictures = cases[start:][:_EXAMPLES], []
        readings = [findings.study.readings[index] for index in findings.tested[cases]]
        for case, jpeg in zip(cases, thumbnails(readings, workspace), strict=True):
            named = {name: target.names(part[case]) for name, part in parts.items()}
            lines = [f"{name}: {listed(tags, _MOST_TAGS_LISTED)}" for name, tags in named.items() if tags]
            pictures.append(Picture(jpeg, findings.study.case_ids[findings.tested[case]], lines))
        blocks += [Text(f"{title}, by the overlap of held-out predictions with the tags:"), Gallery(pictures)] * bool(
            pictures
        )
    return Section("Example lesions", blocks)


def propagation_section(findings: TagFindings) -> list[Section]:
    learnt = {
        name: [insight.arrays["propagation"] for insight in findings.validated[name].insights]
        for name in dict.fromkeys([findings.main, *findings.descriptions])
        if "propagation" in findings.validated[name].insights[0].arrays
    }
    if not learnt:
        return []
    name = next(iter(learnt))
    change, tags = np.mean(learnt[name], axis=0), np.array(findings.target.tags)
    between = change - np.diag(np.diag(change))
    frequent = np.argsort(-findings.positives, kind="stable")[:_MOST_TAGS_DRAWN]
    lineages = [(*findings.target.names(findings.target.is_ancestor[tag]), tags[tag]) for tag in frequent]
    size = dict(zip(tags, -findings.positives, strict=True))
    drawn = frequent[sorted(range(len(frequent)), key=lambda at: sorted((size[tag], tag) for tag in lineages[at]))]

    def plot(axes: Axes) -> None:
        shown, names = between[np.ix_(drawn, drawn)], [short(tag, 24) for tag in tags[drawn]]
        reach = np.abs(shown).max() or 1
        image = axes.imshow(shown, cmap="RdBu_r", vmin=-reach, vmax=reach, interpolation="none")
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=8)
        axes.set_yticks(range(len(names)), names, fontsize=8)
        axes.set(xlabel="The score of this tag …", ylabel="… raises (red) or lowers (blue) that of this one")
        axes.figure.colorbar(image, ax=axes, shrink=0.6)

    order = np.argsort(between, axis=None)
    links = np.unravel_index([*order[::-1][:_LINKS_SHOWN], *order[:_LINKS_SHOWN]], between.shape)
    rows = [(tags[source], tags[to], number(between[to, source], "+.4f")) for to, source in zip(*links, strict=True)]
    matrix = pd.DataFrame(change + np.eye(len(tags)), columns=[f"from_{tag}" for tag in tags])
    matrix.insert(0, "to", tags)
    caption = f"The propagation matrix of {name} for the most frequent tags, without its diagonal"
    figure = draw(
        "propagation", caption + "; the mean over folds" * findings.is_cross_validated + ".", plot, (7.2, 6.4)
    )
    table = pd.DataFrame(rows, columns=["From", "To", "Weight"]).drop_duplicates()
    strongest = Table(table, "The strongest links. The file has the whole matrix.", "propagation", matrix, True)
    return [Section("Score propagation", [Figures([figure]), strongest])]
