"""What every featuriser offers."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from lesionary.store.cache import Cache
from lesionary.store.records import Array, Record


class Features(Record):
    values: Array
    names: tuple[str, ...] = ()  # Of `values`' entries, where people can read them.


class Featuriser(Record):
    """Measures one case on its own, without its label, so that all folds and methods can share the result.

    Saved models hold their featurisers, so what a `version` computes must never change.
    """

    seconds_per_case: ClassVar[float] = 0.0

    def measure(self, case: Any, cache: Cache, /) -> Features:
        """`case` is a lesion's list of views, or the reading of a slide."""
        raise NotImplementedError

    @property
    def network_hashes(self) -> list[str]:
        """Of the networks that `measure` reads from the cache, and that a saved model has to carry."""
        return []


class EncoderFeaturiser(Featuriser):
    """Measures with a frozen pretrained network."""

    encoder: str
    network_sha256: str = Field(pattern="^[0-9a-f]{64}$")

    @property
    def network_hashes(self) -> list[str]:
        return [self.network_sha256]


def named(per_view: list[dict[str, float]]) -> Features:
    prefixes = [f"view {number}, " for number in range(1, len(per_view) + 1)] if len(per_view) > 1 else [""]
    features = {
        prefix + name: value for prefix, view in zip(prefixes, per_view, strict=True) for name, value in view.items()
    }
    return Features(values=np.array(list(features.values()), float), names=tuple(features))
