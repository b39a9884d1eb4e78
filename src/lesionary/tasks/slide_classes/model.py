"""A saved model of slides' classes."""

from collections.abc import Mapping
from typing import Literal

from lesionary.engine.model import Model
from lesionary.learners.tile_scores import TileScores
from lesionary.tasks.classes.model import ClassPredictor


class SlideClassModel(Model):
    image_kind: Literal["slides"] = "slides"
    predictor: ClassPredictor
    baselines: Mapping[str, ClassPredictor]
    has_scale: bool
    tile_scores: tuple[TileScores, ...]  # Toward each class; none if the model sees no tiles.
