"""The same lesion, as someone who draws more generously or more tightly would have outlined it."""

import numpy as np
from scipy import ndimage

from lesionary.images.lesion import Lesion


def with_margin(lesion: Lesion, margin: float) -> Lesion:
    """Move the border outward (inward if negative) past every voxel centre within `margin`, in the lesion's unit.

    A lesion that would vanish keeps its deepest voxel.
    """
    spacing = np.array(lesion.spacing_zyx)
    reach = np.floor(abs(margin) / spacing + 0.5).astype(int) * [not lesion.facts.scale.is_flat, 1, 1]
    offsets = np.moveaxis(np.indices(2 * reach + 1), 0, -1) - reach
    within = np.linalg.norm(np.maximum(np.abs(offsets) - 0.5, 0) * spacing, axis=-1) <= abs(margin)
    measured = ~np.isnan(lesion.values)
    mask = (ndimage.binary_dilation if margin > 0 else ndimage.binary_erosion)(lesion.mask, within)
    if not (mask & measured).any():
        depth = ndimage.distance_transform_edt(lesion.mask, spacing) * measured
        mask.flat[depth.argmax()] = True
    size = lesion.facts.mask_size * mask.sum() / lesion.mask.sum()
    facts = lesion.facts.model_copy(update={"mask_size": float(size), "mask_voxels": int(mask.sum())})
    return Lesion(values=lesion.values, mask=mask, spacing_zyx=lesion.spacing_zyx, facts=facts)
