"""Pictures of lesions, with the outline drawn in."""

import io
from collections.abc import Sequence
from functools import partial

import numpy as np
from PIL import Image
from scipy import ndimage

from lesionary.cohort.survey import Reading
from lesionary.engine.workspace import Workspace
from lesionary.images.intensity import SOFT_TISSUE_WINDOW_HU, WINDOW, to_unit_range
from lesionary.images.lesion import Lesion
from lesionary.sampling.crops import cut_crop
from lesionary.store.cache import Cache

SIDE_PX = 160
_OUTLINE_RGB = (255, 196, 0)
_LUNG_BELOW_HU = -500


def thumbnails(readings: Sequence[Reading], workspace: Workspace) -> list[bytes]:
    """A JPEG of each case's largest slice; a case's several images or segments stand side by side."""
    return workspace.executor.map(partial(_thumbnail, workspace.cache), readings, batch_size=50)


def _thumbnail(cache: Cache, reading: Reading) -> bytes:
    return to_jpeg(np.hstack([outlined(view, view.largest_slice) for view in reading.lesions(cache)]))


def shown_side(lesion: Lesion) -> float:
    return float(max(lesion.extent_zyx[1:].max() + 16, 30))


def shown_square(lesion: Lesion, plane: np.ndarray) -> np.ndarray:
    return cut_crop(plane, lesion.spacing_zyx[1:], lesion.centre_zyx[1:], shown_side(lesion), SIDE_PX)


def outlined(lesion: Lesion, index: int) -> np.ndarray:
    """Slice `index` as (y, x, RGB), black where the image ends."""
    values, mask = shown_square(lesion, lesion.filled[index]), shown_square(lesion, lesion.mask[index]) >= 0.5
    window = WINDOW[lesion.modality]
    if lesion.modality == "CT" and np.percentile(values, 25) > _LUNG_BELOW_HU:
        window = SOFT_TISSUE_WINDOW_HU
    offsets = (np.arange(SIDE_PX) - (SIDE_PX - 1) / 2) * shown_side(lesion) / SIDE_PX
    rows, columns = (
        np.abs(lesion.centre_zyx[axis] + offsets / lesion.spacing_zyx[axis] - (length - 1) / 2) <= length / 2
        for axis, length in enumerate(lesion.values.shape[1:], start=1)
    )
    grey = to_unit_range(values, window) * np.outer(rows, columns)
    rgb = np.repeat((255 * grey).astype(np.uint8)[..., None], 3, axis=2)
    rgb[mask & ~ndimage.binary_erosion(mask, np.ones((3, 3)))] = _OUTLINE_RGB
    return rgb


def to_jpeg(rgb: np.ndarray) -> bytes:
    content = io.BytesIO()
    Image.fromarray(rgb).save(content, "JPEG", quality=85, subsampling=0)
    return content.getvalue()
