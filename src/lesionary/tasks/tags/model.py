"""A saved model of tags."""

from collections.abc import Mapping

from lesionary.engine.method import Predictor
from lesionary.ontology.terms import Ontology
from lesionary.targets.tag_head import TagHead
from lesionary.tasks.lesions import LesionModel


class TagPredictor(Predictor):
    head: TagHead


class TagModel(LesionModel):
    predictor: TagPredictor
    baselines: Mapping[str, TagPredictor]
    ontology: Ontology  # The whole of it, to read an external cohort's tags and reports as the training ones were.
    is_ontology_given: bool
