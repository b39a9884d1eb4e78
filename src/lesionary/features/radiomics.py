"""The named, hand-designed features of a lesion."""

from typing import ClassVar, Literal

import numpy as np

from lesionary.features.base import Features, Featuriser, named
from lesionary.features.intensity import intensity_features
from lesionary.features.shape import shape_features, size_features
from lesionary.features.texture import texture_features
from lesionary.images.lesion import Lesion
from lesionary.sampling.slices import slices_by_volume
from lesionary.store.cache import Cache

_MOST_SLICES = 9


class LogSize(Featuriser):
    kind: Literal["log size"] = "log size"
    version: Literal[1] = 1

    def measure(self, views: list[Lesion], cache: Cache) -> Features:
        return named([{f"{name} (log)": np.log(size) for name, size in size_features(view).items()} for view in views])


class Radiomics(Featuriser):
    kind: Literal["radiomics"] = "radiomics"
    version: Literal[1] = 1
    seconds_per_case: ClassVar[float] = 0.02

    def measure(self, views: list[Lesion], cache: Cache) -> Features:
        return named([radiomic_features(view) for view in views])


def radiomic_features(lesion: Lesion) -> dict[str, float]:
    slices = np.unique(slices_by_volume(lesion, _MOST_SLICES))
    return shape_features(lesion) | intensity_features(lesion, slices) | texture_features(lesion, slices)
