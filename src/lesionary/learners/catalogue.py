"""Every scorer that a saved model may name."""

from typing import Annotated

from pydantic import Field

from lesionary.learners.forest import ForestScorer
from lesionary.learners.ridge import RidgeScorer

AnyScorer = Annotated[RidgeScorer | ForestScorer, Field(discriminator="kind")]
