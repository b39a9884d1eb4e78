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
    views = reading.lesions(cache)
    return to_jpeg(np.hstack([_boxed(one) if one.context else outlined(one, one.largest_slice) for one in views]))


def _boxed(lesion: Lesion) -> np.ndarray:
    """The wide view, with the lesion's box."""
    assert lesion.context is not None
    plane = lesion.context.values[1]
    values = cut_crop(plane, (1, 1), (np.array(plane.shape) - 1) / 2, len(plane), SIDE_PX)
    offsets = np.abs(np.arange(SIDE_PX) - (SIDE_PX - 1) / 2) * len(plane) / SIDE_PX
    box, near = (np.outer(*(offsets <= side / 2 + margin for side in lesion.context.extent_yx_px)) for margin in (1, 8))
    return _with_outline(to_unit_range(values, _window(lesion, values[near])), box)


def shown_side(lesion: Lesion) -> float:
    return float(max(lesion.extent_zyx[1:].max() + 16, 30))


def shown_square(lesion: Lesion, plane: np.ndarray) -> np.ndarray:
    return cut_crop(plane, lesion.spacing_zyx[1:], lesion.centre_zyx[1:], shown_side(lesion), SIDE_PX)


def outlined(lesion: Lesion, index: int) -> np.ndarray:
    """Slice `index` as (y, x, RGB), black where the image ends."""
    values, mask = shown_square(lesion, lesion.filled[index]), shown_square(lesion, lesion.mask[index]) >= 0.5
    offsets = (np.arange(SIDE_PX) - (SIDE_PX - 1) / 2) * shown_side(lesion) / SIDE_PX
    rows, columns = (
        np.abs(lesion.centre_zyx[axis] + offsets / lesion.spacing_zyx[axis] - (length - 1) / 2) <= length / 2
        for axis, length in enumerate(lesion.values.shape[1:], start=1)
    )
    return _with_outline(to_unit_range(values, _window(lesion, values)) * np.outer(rows, columns), mask)


def _window(lesion: Lesion, values: np.ndarray) -> tuple[float, float]:
    is_soft_tissue = lesion.modality == "CT" and np.percentile(values, 25) > _LUNG_BELOW_HU
    return SOFT_TISSUE_WINDOW_HU if is_soft_tissue else WINDOW[lesion.modality]


def _with_outline(grey: np.ndarray, mask: np.ndarray) -> np.ndarray:
    rgb = np.repeat((255 * grey).astype(np.uint8)[..., None], 3, axis=2)
    rgb[mask & ~ndimage.binary_erosion(mask, np.ones((3, 3)))] = _OUTLINE_RGB
    return rgb


def to_jpeg(rgb: np.ndarray) -> bytes:
    content = io.BytesIO()
    Image.fromarray(rgb).save(content, "JPEG", quality=85, subsampling=0)
    return content.getvalue()
