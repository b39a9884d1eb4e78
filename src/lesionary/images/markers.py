"""Outlines for lesions that are marked with a box or a point instead of a mask."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from lesionary.errors import CaseError
from lesionary.geometry import Grid
from lesionary.images.outline import Outline
from lesionary.images.volume import Volume

GROWTH_RADIUS_MM = 20.0
_SEED_RADIUS_MM = 1.5
_VESSEL_RADIUS_MM = 1.5
_ESCAPED_SHARE = 0.75  # Of the growth radius.


def outline_from_box(corners_px: Sequence[float], grid: Grid) -> Outline:
    """The ellipse or ellipsoid inside `x0 y0 x1 y1` or `x0 y0 z0 x1 y1 z1`. Voxel i spans i to i + 1."""
    if len(corners_px) == 4:
        if grid.shape_zyx[0] > 1:
            raise CaseError("a box on a volume needs its slices too. Write it as 'x0 y0 z0 x1 y1 z1'.")
        corners_px = (*corners_px[:2], 0, *corners_px[2:], 1)
    low, high = np.reshape(corners_px, (2, 3))[:, ::-1]
    box = grid.box_covering(grid.to_lps(np.array([low, high]) - 0.5))
    centre, radii = (low + high) / 2 - 0.5, (high - low) / 2
    if box is None or (centre < -0.5).any() or (centre > np.subtract(grid.shape_zyx, 0.5)).any():
        size = " × ".join(map(str, grid.shape_zyx[::-1]))
        raise CaseError(f"the box lies outside the image, which is {size} pixels. Give it in this image's pixels.")
    reach = sum(((axis - mid) / radius) ** 2 for axis, mid, radius in zip(np.ogrid[box], centre, radii, strict=True))
    return Outline.around(np.asarray(reach <= max(1.0, np.min(reach))), grid.crop(box))


def outline_from_point(point_lps_mm: Sequence[float], volume: Volume) -> Outline:
    """Grow a region from the point: what is connected to it and nearer to its intensity than to the background's."""
    point = np.array([point_lps_mm])
    index = np.rint(volume.grid.to_index(point)[0]).astype(int)
    box = volume.grid.box_covering(point, GROWTH_RADIUS_MM)
    if box is None or (index < 0).any() or (index >= volume.grid.shape_zyx).any():
        raise CaseError(
            f"the point lies outside the image, which spans {volume.grid.describe_extent()} mm in LPS. "
            "For RAS coordinates, as 3D Slicer shows them, change the signs of x and y."
        )
    grid, seed = volume.grid.crop(box), tuple(index - [side.start for side in box])
    values = volume.read_slices(box[0])[:, box[1], box[2]].astype(np.float32)
    values = ndimage.gaussian_filter(np.nan_to_num(values, nan=float(np.nanmin(values))), 0.5 / grid.spacing_zyx)
    offsets = zip(np.indices(grid.shape_zyx, sparse=True), seed, grid.spacing_zyx, strict=True)
    distance_mm = np.sqrt(sum(((axis - start) * step) ** 2 for axis, start, step in offsets))

    inside, background = np.median(values[distance_mm <= _SEED_RADIUS_MM]), np.median(values)
    far = distance_mm >= min(0.75 * GROWTH_RADIUS_MM, distance_mm.max())
    background = max(background, np.median(values[far]), key=lambda level: abs(level - inside))
    alike = (np.sign(inside - background) * (values - (inside + background) / 2) >= 0) & (
        distance_mm <= GROWTH_RADIUS_MM
    )

    # Opening in the slice plane cuts the vessels that would lead the region away. A small lesion may not survive it.
    reach = np.floor(_VESSEL_RADIUS_MM / grid.spacing_zyx[1:]).astype(int)
    rows, columns = np.ogrid[-reach[0] : reach[0] + 1, -reach[1] : reach[1] + 1]
    disc = np.hypot(rows * grid.spacing_zyx[1], columns * grid.spacing_zyx[2]) <= _VESSEL_RADIUS_MM
    opened = ndimage.binary_opening(alike, disc[None])
    regions, _ = ndimage.label(opened if opened[seed] else alike)
    mask = regions == regions[seed] if regions[seed] else distance_mm <= _SEED_RADIUS_MM
    if distance_mm[mask].max() > _ESCAPED_SHARE * min(GROWTH_RADIUS_MM, distance_mm.max()):
        # It has run into a wall or a large vessel. The lesion ends about where it stops filling most directions.
        shells = distance_mm.astype(int).ravel()
        filled = np.bincount(shells, mask.ravel()) / np.maximum(np.bincount(shells), 1)
        is_thin = (filled < 0.5) & (np.bincount(shells) > 0)
        mask &= distance_mm <= 1 + (is_thin.argmax() if is_thin.any() else GROWTH_RADIUS_MM)
    return Outline.around(mask, grid, ("The outline was grown from the point, so size and shape are estimates.",))


def outline_of_whole(grid: Grid) -> Outline:
    return Outline(np.ones(grid.shape_zyx, bool), grid, ("No mask, box or point is given: the whole image is used.",))
