"""The wide view that says where in the body a lesion is: 120 mm around it, on three slices (Yan et al. 2019)."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from lesionary.geometry import Box, Grid
from lesionary.images.intensity import PADDING_BELOW_HU, standardise
from lesionary.images.lesion import Context, Lesion

SIDE_PX = 120  # At 1 mm a pixel, or at the pixels of an image with no scale.
_SLICE_STEP_MM = 2.0
_AIR_HU = -1024.0


def cut_context(lesion: Lesion, lesion_grid: Grid, image_grid: Grid, read: Callable[[Box], np.ndarray]) -> Context:
    """Edge pixels repeat outward. The view widens only for a lesion that it would not hold."""
    step = max(1.0, lesion.extent_zyx[1:].max() / SIDE_PX)
    steps = lesion_grid.directions_zyx * np.array([[_SLICE_STEP_MM], [step], [step]])
    centre = lesion_grid.to_lps(np.array([lesion.largest_slice, *lesion.centre_zyx[1:]]))
    shape = np.array([3, SIDE_PX, SIDE_PX])
    target = Grid.from_axes(shape.tolist(), steps, centre - (shape - 1) / 2 @ steps)

    box = image_grid.box_covering(target.corners_lps(), image_grid.spacing_zyx / 2)
    assert box is not None
    values = read(box)
    is_missing = ~np.isfinite(values)
    if lesion.modality == "CT":
        values[is_missing | (values <= PADDING_BELOW_HU)] = _AIR_HU
    else:
        values[is_missing] = np.nan
        values = standardise(values, lesion.modality)
        values[is_missing] = 0 if is_missing.all() else np.nanmin(values)
    to_source = np.linalg.inv(image_grid.crop(box).affine) @ target.affine
    voxels_per_px = np.abs(to_source[:3, 1:3]).max(axis=1)
    if voxels_per_px.max() > 1.5:
        values = ndimage.gaussian_filter(values, np.maximum(voxels_per_px - 1, 0) / 2, mode="nearest")  # Aliasing.

    corners = image_grid.corners_lps() @ lesion_grid.directions_zyx[1:].T
    place = (lesion_grid.directions_zyx[1:] @ centre - corners.min(axis=0)) / np.ptp(corners, axis=0)
    return Context(
        values=ndimage.affine_transform(values, to_source, output_shape=target.shape_zyx, order=1, mode="nearest"),
        extent_yx_px=tuple(lesion.extent_zyx[1:] / step),
        place_yx=tuple(place),
    )
