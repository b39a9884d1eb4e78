"""Stage 1: a tissue model picks the tiles of each compartment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from lesionary.cohort.labels import label_key
from lesionary.cohort.slide_reading import SlideReading
from lesionary.engine.model import Seen, read_description
from lesionary.errors import LesionaryError, listed
from lesionary.features.tile_bags import SlideTiles
from lesionary.features.tiles import TileFeaturiser, TileScale
from lesionary.learners.examples import Inputs
from lesionary.learners.logistic import LogisticScorer
from lesionary.learners.tile_network import TileScorer
from lesionary.store.cache import Cache
from lesionary.store.records import Record
from lesionary.tasks.register import open_model
from lesionary.tasks.slide_bags import normalised, read_tiles


class TissueSorter(Record):
    """As much of a tissue model as a risk model needs, and carries."""

    scorer: Annotated[TileScorer | LogisticScorer, Field(discriminator="kind")]
    classes: tuple[str, ...]
    method: str

    @property
    def usual_confidence(self) -> float:
        """The paper's, for its network. The other methods are trained not to be so sure, and hardly ever reach it."""
        return 0.95 if self.method.startswith("tile-cnn") else 0.7

    @property
    def featuriser(self) -> TileFeaturiser:
        (featuriser,) = self.scorer.featurisers
        assert isinstance(featuriser, TileFeaturiser)
        return featuriser

    @property
    def scale(self) -> TileScale:
        return self.featuriser.scale

    def sort(self, reading: SlideReading, corners_px: np.ndarray, tiles: SlideTiles, cache: Cache) -> np.ndarray:
        rgb = normalised(read_tiles(reading, self.scale, corners_px, cache), self.featuriser)
        features = {self.featuriser.key: self.featuriser.measure(rgb, cache)}
        probabilities = self.scorer.score(Inputs(len(rgb), features, {}))
        compartment_of = [tiles.compartments.index(name) if name in tiles.compartments else -1 for name in self.classes]
        likeliest = np.array(compartment_of)[probabilities.argmax(axis=1)]
        return np.where(probabilities.max(axis=1) >= tiles.confidence, likeliest, -1)


def open_tissue_model(folder: Path, asked: Sequence[str], cache: Cache) -> tuple[TissueSorter, tuple[str, ...], Seen]:
    """Also returns the compartments as the model spells them, and whom it was trained on."""
    if (task := read_description(folder)["task"]) != "tissue":
        raise LesionaryError(f"--tissue-model needs a model of the task tissue, and {folder} holds one of {task}.")
    model = open_model(folder, cache)[1]
    classes = tuple(model.predictor.head.summary["classes"])
    spelling = {label_key(name): name for name in classes}
    if not asked or not set(map(label_key, asked)) <= spelling.keys():
        raise LesionaryError(f"--compartments must name classes of the tissue model, which has: {listed(classes, 50)}.")
    scorer = model.predictor.scorers[0]
    scorer = scorer.model_copy(update={"int8_onnx": None}) if isinstance(scorer, TileScorer) else scorer
    sorter = TissueSorter.model_validate({"scorer": scorer, "classes": classes, "method": model.method})
    return sorter, tuple(dict.fromkeys(spelling[label_key(name)] for name in asked)), model.seen
