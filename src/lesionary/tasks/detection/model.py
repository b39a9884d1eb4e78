"""A saved detector."""

from typing import Literal

from lesionary.engine.method import Predictor
from lesionary.engine.model import Model
from lesionary.learners.detection.base import DetectorScorer
from lesionary.targets.boxes import BoxHead


class BoxPredictor(Predictor):
    head: BoxHead

    @property
    def scorer(self) -> DetectorScorer:
        (scorer,) = self.scorers
        assert isinstance(scorer, DetectorScorer)
        return scorer


class BoxModel(Model):
    predictor: BoxPredictor
    unit: Literal["µm", "px"]  # Of its detectors' sizes. It refuses images that are measured in the other.
