"""A saved model of tissue classes, and what applies it to tiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lesionary.cohort.slide_reading import SlideReading
from lesionary.engine.model import Model
from lesionary.engine.workspace import Workspace
from lesionary.features.tiles import TileFeaturiser, TileScale
from lesionary.inference.onnx_network import share_network
from lesionary.inference.tile_classifier import TileClassifier
from lesionary.learners.logistic import LogisticScorer
from lesionary.learners.tile_network import TileScorer
from lesionary.progress import duration
from lesionary.store.cache import Cache
from lesionary.tasks.classes.model import ClassPredictor


@dataclass(frozen=True)
class FeatureClassifier:
    scorer: LogisticScorer

    @property
    def key(self) -> str:
        return self.scorer.key

    def __call__(self, features: np.ndarray, cache: Cache) -> np.ndarray:
        return self.scorer.probabilities(features).astype(np.float32)


class TissueModel(Model):
    predictor: ClassPredictor
    baselines: Mapping[str, ClassPredictor]
    scale: TileScale
    input_px: int  # As in `scale`, and so is `mpp`: people look for them here.
    mpp: float | None
    has_rest: bool

    @property
    def classes(self) -> tuple[str, ...]:
        return self.predictor.head.target.classes

    @property
    def area_unit(self) -> str:
        return "px2" if self.mpp is None else "mm2"

    @property
    def featuriser(self) -> TileFeaturiser:
        (featuriser,) = self.predictor.featurisers
        assert isinstance(featuriser, TileFeaturiser)
        return featuriser

    def estimate(self, readings: Sequence[SlideReading], workspace: Workspace) -> str:
        """A network's time goes roughly by its pixels and the size of its weights."""
        tiles = sum(one.tissue_area_px / self.scale.side_px(one.mpp) ** 2 for one in readings)
        scorer = self.predictor.scorers[0]
        seconds_per_megapixel = 0.15 + (0.008 * len(scorer.onnx) / 1e6 if isinstance(scorer, TileScorer) else 0)
        seconds = tiles * self.input_px**2 / 1e6 * seconds_per_megapixel / workspace.executor.workers
        return f"Estimated time: {duration(seconds)}, less if cached."

    def classifier(self, workspace: Workspace, *, allows_int8: bool) -> TileClassifier | FeatureClassifier:
        """From what `featuriser` gives to the probabilities of the classes."""
        (scorer,) = self.predictor.scorers
        if isinstance(scorer, LogisticScorer):
            return FeatureClassifier(scorer)
        assert isinstance(scorer, TileScorer)
        device, cache = workspace.prediction_device, workspace.cache
        int8 = None
        if scorer.int8_onnx is not None and allows_int8 and device == "cpu":
            int8 = share_network(scorer.int8_onnx.tobytes(), cache)
        return TileClassifier(share_network(scorer.onnx.tobytes(), cache), int8, device)
