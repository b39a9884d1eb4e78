"""Every scorer that a saved model may name."""

from typing import Annotated

from pydantic import Field

from lesionary.learners.cox import CoxScorer
from lesionary.learners.detection.centres import CentreScorer
from lesionary.learners.detection.faster_rcnn import FasterRcnnScorer
from lesionary.learners.forest import ForestScorer
from lesionary.learners.graded import GradedScorer
from lesionary.learners.lesanet_scorer import LesaNetScorer
from lesionary.learners.logistic import LogisticScorer
from lesionary.learners.ridge import RidgeScorer
from lesionary.learners.tag_ridge import TagRidgeScorer
from lesionary.learners.three_stage.learner import ThreeStageScorer
from lesionary.learners.tile_network import TileScorer
from lesionary.learners.voting import SliceScorer, VoxelScorer

AnyScorer = Annotated[
    RidgeScorer
    | ForestScorer
    | SliceScorer
    | VoxelScorer
    | GradedScorer
    | CentreScorer
    | FasterRcnnScorer
    | TagRidgeScorer
    | LesaNetScorer
    | CoxScorer
    | ThreeStageScorer
    | TileScorer
    | LogisticScorer,
    Field(discriminator="kind"),
]
