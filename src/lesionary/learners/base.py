"""What every learner, and the scorer that it fits, offers."""

from dataclasses import dataclass

import numpy as np

from lesionary.features.catalogue import AnyFeaturiser
from lesionary.learners.examples import Examples, Inputs
from lesionary.store.cache import Cache
from lesionary.store.records import Record


@dataclass(frozen=True)
class FitContext:
    seed: int
    cache: Cache


class Insight(Record):
    """What a fit can tell the report about itself."""

    importance: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)


class Reader(Record):
    """Names the inputs that it reads."""

    featurisers: tuple[AnyFeaturiser, ...] = ()
    covariates: tuple[str, ...] = ()


class Scorer(Reader):
    """A fitted learner, as plain arrays."""

    insight: Insight = Insight()

    def score(self, inputs: Inputs) -> np.ndarray:
        """Return (case, encoded column); higher means likelier."""
        raise NotImplementedError


class Learner(Reader):
    def fit(self, examples: Examples, context: FitContext) -> Scorer:
        raise NotImplementedError

    def seconds_to_fit(self, case_count: int) -> float:
        """A rough figure for one core, for the estimate that long work starts with."""
        raise NotImplementedError
