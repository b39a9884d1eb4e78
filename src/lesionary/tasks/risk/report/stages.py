"""Inside `three-stage`: what stage 3 chose, and how sure tiles fare."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lesionary.errors import counted
from lesionary.images.score_maps import read_score_maps
from lesionary.learners.three_stage.learner import ThreeStageScorer
from lesionary.metrics.sweep import CONFIDENCES, confident_counts, sweep_table
from lesionary.report.blocks import Block, Bullets, Figures, Section, Table, Text, number
from lesionary.report.drawing import draw, short
from lesionary.tasks.risk.findings import RiskFindings
from lesionary.tasks.risk.heatmaps import TileRisks

_MOST_CHOICES = 10


def choice_section(findings: RiskFindings) -> list[Section]:
    models = [
        one.slide_model for one in findings.validated[findings.focus].scorers if isinstance(one, ThreeStageScorer)
    ]
    if not models:
        return []
    choices = Counter(model.choice for model in models).most_common(_MOST_CHOICES)
    merits = pd.concat([pd.DataFrame(model.inner_c_index) for model in models]).groupby(level=0, sort=False).mean()
    merits = merits.rename_axis("Classifier").reset_index()
    caption = (
        "The C-index in the inner folds, averaged. The best is chosen from these, so it flatters; do not quote it."
    )
    blocks: list[Block] = [
        Bullets([f"{choice}: {counted(count, 'fit')}" for choice, count in choices]),
        Table(merits.round(2).astype(object).fillna("–"), caption, "classifiers", merits),
    ]
    return [Section("What stage 3 chose", blocks)]


def sweep_section(findings: RiskFindings, slides: Sequence[TileRisks]) -> list[Section]:
    if not isinstance(findings.validated[findings.focus].scorers[0], ThreeStageScorer):
        return []
    counts: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros((len(CONFIDENCES), 2, 2), int))
    for patient, compartment, probabilities in _tile_scores(findings, slides):
        counts[compartment][:, int(findings.truth.events[patient])] += confident_counts(probabilities)
    tables = {name: pd.DataFrame(sweep_table(each)) for name, each in counts.items()}

    def plot(axes: Axes) -> None:
        for name, table in tables.items():
            (line,) = axes.plot(table["f1"], marker="o", markersize=4, label=f"{short(name, 20)}: F1")
            axes.plot(
                table["share_kept"], color=line.get_color(), linestyle="--", label=f"{short(name, 20)}: share kept"
            )
        axes.set_xticks(range(len(CONFIDENCES)), map(str, CONFIDENCES))
        axes.set(xlabel="Least confidence", ylim=(0, 1.02))
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))

    data = pd.concat(tables, names=["compartment"]).reset_index(level=0)
    shown = data.assign(confidence=data["confidence"].map(str), f1=data["f1"].map(number))
    shown = shown.assign(share_kept=data["share_kept"].map(lambda share: number(share, ".1%")))
    what = "Held-out tiles" if slides else "The maps' scores, read as probabilities of the event,"
    text = (
        f"{what} against their patient's outcome, keeping only tiles with max(p, 1 − p) at or above a confidence. F1 "
        "rises when hard tiles are dropped, so read it beside the share kept."
    )
    figure = draw("confidence_sweep", "F1 for the event, and the share of tiles that it rests on.", plot, (6.8, 3.2))
    shown.columns = pd.Index([name.replace("_", " ").capitalize() for name in shown.columns])
    return [Section("Confidence sweep", [Text(text), Figures([figure]), Table(shown, "", "confidence_sweep", data)])]


def _tile_scores(findings: RiskFindings, slides: Sequence[TileRisks]) -> Iterator[tuple[int, str, np.ndarray]]:
    for index, one in enumerate(findings.held_out_cases):
        assert isinstance(one.scorer, ThreeStageScorer)
        maps = {} if slides else read_score_maps(one.reading.path).maps
        for compartment, name in enumerate(one.scorer.featurisers[0].compartments):
            scores = slides[index].risks[slides[index].bag.compartments == compartment] if slides else maps[name]
            yield one.patient, name, scores[~np.isnan(scores)]
