"""The named, hand-designed features of a lesion."""

import numpy as np

from lesionary.features.intensity import intensity_features
from lesionary.features.shape import shape_features
from lesionary.features.texture import texture_features
from lesionary.images.lesion import Lesion
from lesionary.sampling.slices import slices_by_volume

_MOST_SLICES = 9


def radiomic_features(lesion: Lesion) -> dict[str, float]:
    slices = np.unique(slices_by_volume(lesion, _MOST_SLICES))
    return shape_features(lesion) | intensity_features(lesion, slices) | texture_features(lesion, slices)
