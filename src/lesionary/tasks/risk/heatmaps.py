"""The risk of each tile of a slide: as a table, as a heatmap, and as the tiles at both extremes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lesionary.cohort.cases import Case
from lesionary.cohort.slide_reading import SlideReading
from lesionary.features.tile_bags import SlideTiles, TileBag
from lesionary.features.tiles import TilePixels
from lesionary.learners.base import Scorer
from lesionary.learners.cox import CoxScorer
from lesionary.learners.examples import Inputs
from lesionary.learners.three_stage.learner import ThreeStageScorer
from lesionary.learners.three_stage.tile_models import tile_probabilities
from lesionary.learners.tile_scores import TileSample, TileScores
from lesionary.report.blocks import Block, Gallery, Picture, Section, Text, number
from lesionary.report.pictures import to_jpeg
from lesionary.store.cache import Cache
from lesionary.store.run_folder import RunFolder
from lesionary.tasks.risk.study import RiskStudy, cases_of_patients, tile_file
from lesionary.tasks.sections.heatmaps import bag_overlay
from lesionary.tasks.slides.bags import measure_tiles

_ENDS = ("lower risk", "higher risk")
_SLIDES_SHOWN, _TILES_SHOWN, _TILES_A_SLIDE = 5, 12, 2


@dataclass(frozen=True)
class TileRisks:
    """One slide's, by a model that was not trained on it."""

    case: Case
    reading: SlideReading
    source: SlideTiles
    bag: TileBag  # Without its embeddings.
    risks: np.ndarray

    @property
    def table(self) -> pd.DataFrame:
        x, y = np.round(self.bag.corners_px).astype(int).T
        of_compartments = {
            f"p_{name}": np.where(self.bag.compartments == index, self.risks, np.nan)
            for index, name in enumerate(self.source.compartments)
        }
        return pd.DataFrame({"x": x, "y": y, "size": round(self.bag.side_px), "risk": self.risks, **of_compartments})


def fit_tile_scores(
    scorers: Sequence[tuple[Scorer, np.ndarray]], study: RiskStudy, inputs: Inputs, cache: Cache
) -> list[TileScores | None]:
    """For each scorer with the patients it was trained on. None where it has tile classifiers of its own."""
    if study.image_kind != "slides" or not isinstance(scorers[0][0], CoxScorer) or not scorers[0][0].featurisers:
        return [None] * len(scorers)
    (source,), cases_of = scorers[0][0].featurisers, cases_of_patients(study.cohort.cases)
    assert isinstance(source, SlideTiles)
    samples = [TileSample.of(source.bag(reading, cache), len(study.readings)) for reading in study.readings]

    def fitted(scorer: Scorer, rows: np.ndarray) -> TileScores:
        scores = np.repeat(scorer.score(inputs.take(rows)), [len(cases_of[row]) for row in rows])
        return TileScores.fit([samples[index] for row in rows for index in cases_of[row]], scores)

    return [fitted(*one) for one in scorers]


def tile_risks(
    scorer: Scorer, tile_scores: TileScores | None, case: Case, reading: SlideReading, cache: Cache
) -> TileRisks:
    (source,) = scorer.featurisers
    assert isinstance(source, SlideTiles)
    bag = source.bag(reading, cache)
    if isinstance(scorer, ThreeStageScorer):
        risks = tile_probabilities(bag, scorer.tile_models)
    else:
        assert tile_scores is not None
        risks = tile_scores.of(bag)
    light = bag.model_copy(update={"embeddings": np.empty(0), "pixels": None})
    return TileRisks(case, reading, source, light, risks.astype(np.float32))


def write_tile_tables(slides: Sequence[TileRisks], folder: RunFolder) -> None:
    for slide in slides:
        folder.write(tile_file(slide.case), slide.table.to_parquet(index=False))


def heatmap_section(
    slides: Sequence[TileRisks], risks: np.ndarray, lines: Sequence[str], cache: Cache
) -> list[Section]:
    """`risks` and `lines` follow `slides`, and give the patient's risk and what to say of the patient."""
    scored = [index for index in np.argsort(-risks, kind="stable") if np.isfinite(slides[index].risks).any()]
    if not scored:
        return []
    middle = 0.5 if slides[0].source.compartments else 0.0
    reach = np.nanpercentile(np.abs(np.concatenate([slide.risks for slide in slides]) - middle), 98) or 1
    shown = dict.fromkeys([*scored[: _SLIDES_SHOWN - 2], *scored[-2:]])
    meaning = (
        "A tile's risk is its classifier's probability of the event."
        if middle
        else "A tile's risk says how much it is like the tiles of the training slides that the model scored high."
    )
    blocks: list[Block] = [
        Text(f"The slides of the highest and lowest risk. {meaning} tiles/ has a table for every slide."),
    ]
    for slide, line in ((slides[index], lines[index]) for index in shown):
        strengths = (slide.risks - middle) / reach
        blocks.append(bag_overlay(slide.bag, strengths, slide.reading, slide.case.case_id, line, _ENDS, cache))
    for sign, title in (1, "highest"), (-1, "lowest"):
        blocks += [Text(f"The tiles of the {title} risk, at most two a slide."), _extremes(slides, sign, cache)]
    return [Section("Where the risk lies", blocks)]


def _extremes(slides: Sequence[TileRisks], sign: int, cache: Cache) -> Gallery:
    candidates = [
        (slide, tile)
        for slide in slides
        for tile in np.argsort(-sign * slide.risks)[:_TILES_A_SLIDE]
        if np.isfinite(slide.risks[tile])
    ]
    pictures = []
    for slide, tile in sorted(candidates, key=lambda one: -sign * one[0].risks[one[1]])[:_TILES_SHOWN]:
        as_scanned = TilePixels(scale=slide.source.tile.scale)
        (rgb,) = measure_tiles(slide.reading, as_scanned, slide.bag.corners_px[[tile]], cache).values
        compartment = slide.source.compartments[slide.bag.compartments[tile] :][:1]
        pictures.append(Picture(to_jpeg(rgb), slide.case.case_id, [f"risk {number(slide.risks[tile])}", *compartment]))
    return Gallery(pictures)
