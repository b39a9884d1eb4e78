"""What a frozen pretrained encoder sees in slices through the lesion."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from lesionary.features.base import EncoderFeaturiser, Features
from lesionary.images.intensity import WINDOW, to_unit_range
from lesionary.images.lesion import Lesion
from lesionary.inference.onnx_network import shared_network
from lesionary.sampling.crops import cut_crop
from lesionary.sampling.slices import slices_by_volume
from lesionary.store.cache import Cache

DENSE_WINDOW_HU = (-160.0, 840.0)  # Soft tissue to calcium, which the wide window hardly tells apart.


class Embedding(EncoderFeaturiser):
    kind: Literal["embedding"] = "embedding"
    version: Literal[1] = 1
    slices: int = Field(3, ge=1, le=64)
    seconds_per_case: ClassVar[float] = 0.035

    def measure(self, views: list[Lesion], cache: Cache) -> Features:
        network = shared_network(cache, self.network_sha256)
        embeddings = []
        for view in views:
            slices, repeats = np.unique(slices_by_volume(view, self.slices), return_counts=True)
            pictures = np.stack([_picture(view, index, network.input_shape[-1]) for index in slices])
            embeddings.append(np.average(network(pictures)[0], axis=0, weights=repeats))
        return Features(values=np.concatenate(embeddings).astype(np.float32))


def _picture(lesion: Lesion, index: int, side_px: int) -> np.ndarray:
    """Three channels: the slice, the slice in a window for dense tissue (CT), and the lesion alone."""
    side = 1.5 * lesion.extent_zyx[1:].max() + 4
    values, mask = (
        cut_crop(volume[index], lesion.spacing_zyx[1:], lesion.centre_zyx[1:], side, side_px)
        for volume in (lesion.filled, lesion.mask)
    )
    wide = to_unit_range(values, WINDOW[lesion.modality])
    return np.stack([wide, to_unit_range(values, DENSE_WINDOW_HU) if lesion.modality == "CT" else wide, wide * mask])
