"""Stage 1: a tissue model picks the tiles of each compartment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from lesionary.cohort.labels import label_key
from lesionary.cohort.slide_reading import SlideReading
from lesionary.engine.model import Seen, read_description
from lesionary.engine.tiling import MappedTiles
from lesionary.errors import LesionaryError, listed
from lesionary.features.base import Features
from lesionary.features.tile_bags import SlideTiles
from lesionary.features.tiles import TileFeaturiser, TileScale
from lesionary.learners.examples import Inputs
from lesionary.learners.logistic import LogisticScorer
from lesionary.learners.tile_network import TileScorer
from lesionary.store.cache import Cache
from lesionary.store.records import Record
from lesionary.tasks.register import open_model
from lesionary.tasks.slides.bags import measure_tiles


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

    def __call__(self, values: np.ndarray, cache: Cache) -> np.ndarray:
        """From what `featuriser` gives to the probabilities of the classes."""
        return self.scorer.score(Inputs(len(values), {self.featuriser.key: Features(values=values)}, {}))

    def sort(self, reading: SlideReading, corners_px: np.ndarray, tiles: SlideTiles, cache: Cache) -> MappedTiles:
        mapped = measure_tiles(reading, self.featuriser, corners_px, cache, then=self)
        probabilities = mapped.values
        compartment_of = [tiles.compartments.index(name) if name in tiles.compartments else -1 for name in self.classes]
        likeliest = np.array(compartment_of)[probabilities.argmax(axis=1)]
        is_sure = probabilities.max(axis=1) >= tiles.confidence
        return MappedTiles(values=np.where(is_sure, likeliest, -1), damaged_shares=mapped.damaged_shares)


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
