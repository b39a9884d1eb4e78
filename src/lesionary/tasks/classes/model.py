"""A saved model of classes."""

from collections.abc import Mapping

from lesionary.engine.method import Predictor
from lesionary.targets.head import ClassHead
from lesionary.tasks.lesions import LesionModel


class ClassPredictor(Predictor):
    head: ClassHead


class ClassModel(LesionModel):
    predictor: ClassPredictor
    baselines: Mapping[str, ClassPredictor]
