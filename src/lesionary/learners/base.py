"""What every learner, and the scorer that it fits, offers."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from lesionary.features.catalogue import AnyFeaturiser
from lesionary.images.lesion import Lesion
from lesionary.learners.examples import Examples, Inputs
from lesionary.learners.reasons import Reason
from lesionary.networks.schedule import TrainingCurve
from lesionary.store.cache import Cache
from lesionary.store.records import Array, Record, digest_of
from lesionary.version import code_digest


@dataclass(frozen=True)
class FitContext:
    seed: int
    cache: Cache
    device: str = "cpu"

    def key_of(self, learner: "Learner", train: Examples) -> str:
        """Names one fit in the cache."""
        return digest_of("fit", code_digest(), learner.key, train.digest(), self.seed, self.device)


class Insight(Record):
    """What a fit can tell about itself."""

    importance: dict[str, float] = Field(default_factory=dict)
    curve: TrainingCurve | None = None
    thresholds: dict[str, tuple[float, ...]] = Field(default_factory=dict)  # Those that a network learnt.
    arrays: dict[str, Array] = Field(default_factory=dict)  # For the report. Nothing of single patients.


class Reader(Record):
    """Names the inputs that it reads."""

    featurisers: tuple[AnyFeaturiser, ...] = ()
    covariates: tuple[str, ...] = ()


class Scorer(Reader):
    """A fitted learner, as plain arrays."""

    insight: Insight = Insight()

    @property
    def keeps_feature_rows(self) -> bool:
        return False

    def score(self, inputs: Inputs) -> np.ndarray:
        """Return (case, column), in the form that the method's head reads."""
        raise NotImplementedError

    def score_after_fit(self, inputs: Inputs, context: FitContext) -> np.ndarray:
        """As `score`, for a scorer that is slow enough to want the GPU that it was fitted on."""
        return self.score(inputs)

    def explain(self, inputs: Inputs, views: list[Lesion], toward: int) -> Reason:
        """Say why the one case in `inputs` got its score in column `toward`."""
        raise NotImplementedError


class Learner(Reader):
    uses_gpu: ClassVar[bool] = False
    is_inspected: ClassVar[bool] = False  # The report looks into each fold's scorer, so the engine hands them back.

    def fit(self, examples: Examples, context: FitContext) -> Scorer:
        raise NotImplementedError

    def seconds_to_fit(self, case_count: int) -> float:
        """A rough figure for one core, for the estimate that long work starts with."""
        raise NotImplementedError
