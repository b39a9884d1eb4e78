"""A saved model of risk."""

from collections.abc import Mapping
from typing import Literal

from lesionary.engine.method import Predictor
from lesionary.engine.model import Model
from lesionary.features.score_maps import MapFeatures
from lesionary.learners.tile_scores import TileScores
from lesionary.targets.outcome import RiskHead
from lesionary.tasks.risk.compartments import TissueSorter

ImageKind = Literal["slides", "score maps"]


class RiskPredictor(Predictor):
    head: RiskHead


class RiskModel(Model):
    predictor: RiskPredictor
    baselines: Mapping[str, RiskPredictor]
    time_unit: str | None
    event_values: tuple[str, ...]
    training_events: int
    tile_scores: TileScores | None = None  # For the heatmaps of `auto`.
    tissue: TissueSorter | None = None

    @property
    def image_kind(self) -> ImageKind | None:
        featurisers = self.predictor.featurisers
        return None if not featurisers else "score maps" if isinstance(featurisers[0], MapFeatures) else "slides"

    @property
    def horizon(self) -> float | None:
        forecast = self.predictor.head.forecast
        return forecast.horizon if forecast else None
