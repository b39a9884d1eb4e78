"""Where on a new slide the tiles are like those of a class."""

from collections.abc import Sequence

from lesionary.cohort.cases import Cohort
from lesionary.cohort.slide_reading import SlideReading
from lesionary.report.blocks import Block, Section, Text
from lesionary.store.cache import Cache
from lesionary.targets.classes import ClassAnswers
from lesionary.tasks.classes.report.predictions import by_urgency, chances_text
from lesionary.tasks.sections.heatmaps import bag_overlay
from lesionary.tasks.slide_classes.model import SlideClassModel
from lesionary.tasks.slides.bags import slide_tiles_among

_MOST_HEATMAPS = 12
_FULL_COLOUR_SD = 2.5


def heatmap_section(
    model: SlideClassModel, cohort: Cohort, readings: Sequence[SlideReading], answers: ClassAnswers, cache: Cache
) -> list[Section]:
    if not model.tile_scores:
        return []
    (tiles,), target = slide_tiles_among(model.predictor.featurisers), model.predictor.head.target
    text = f"Up to {_MOST_HEATMAPS} slides, coloured by how much each tile is like a class's training slides."
    blocks: list[Block] = [Text(text)]
    for at in by_urgency(target, answers)[:_MOST_HEATMAPS]:
        bag, chances = tiles.bag(readings[at], cache), answers.probabilities[at]
        toward = len(chances) - 1 if target.is_ordered else int(chances.argmax())
        ends = f"unlike {target.classes[toward]}", f"like {target.classes[toward]}"
        strengths = model.tile_scores[toward].of(bag) / _FULL_COLOUR_SD
        title, line = cohort.cases[at].case_id, chances_text(target, chances)
        blocks.append(bag_overlay(bag, strengths, readings[at], title, line, ends, cache))
    return [Section("Slides", blocks)]
