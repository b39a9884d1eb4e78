"""Size and shape of the mask, in the lesion's unit. What a tiny lesion does not define is NaN."""

import numpy as np
import scipy  # It loads `spatial` on first use, which commands on slides never make.
from scipy import ndimage
from skimage import measure

from lesionary.images.lesion import Lesion

_FEWEST_VOXELS = 4


def size_features(lesion: Lesion) -> dict[str, float]:
    return {"size: equivalent diameter": lesion.facts.equivalent_diameter}


def shape_features(lesion: Lesion) -> dict[str, float]:
    mask, spacing = lesion.mask[lesion.box], np.array(lesion.spacing_zyx)
    section = lesion.mask[lesion.largest_slice][lesion.box[1:]]
    features = size_features(lesion) | _section_shape(section, spacing[1:])
    return features if lesion.facts.scale.is_flat else features | _solid_shape(mask, spacing)


def _section_shape(section: np.ndarray, spacing_yx: np.ndarray) -> dict[str, float]:
    area = section.sum() * spacing_yx.prod()
    contours = measure.find_contours(np.pad(section, 1).astype(float), 0.5)
    perimeter = sum(np.linalg.norm(np.diff(contour * spacing_yx, axis=0), axis=1).sum() for contour in contours)
    border = np.concatenate(contours) * spacing_yx
    hull = scipy.spatial.ConvexHull(border)
    corners = border[hull.vertices]
    angles = np.linspace(0, np.pi, 90, endpoint=False)
    widths = np.ptp(corners @ np.array([np.cos(angles), np.sin(angles)]), axis=0)
    radii = np.linalg.norm(border - border.mean(axis=0), axis=1)
    sizes = {
        "size: longest axial diameter": scipy.spatial.distance.pdist(corners).max(),
        "size: shortest axial diameter": widths.min(),
        "size: largest section area": area,
        "size: section perimeter": perimeter,
    }
    shapes = {
        "shape: section roundness": 4 * np.pi * area / perimeter**2,
        "shape: section solidity": area / hull.volume,
        "shape: section convexity": hull.area / perimeter,
        "shape: section elongation": widths.min() / widths.max(),
        "shape: section radius variation": radii.std() / radii.mean(),
    }
    return sizes | (shapes if section.sum() >= _FEWEST_VOXELS else dict.fromkeys(shapes, np.nan))


def _solid_shape(mask: np.ndarray, spacing_zyx: np.ndarray) -> dict[str, float]:
    volume = mask.sum() * spacing_zyx.prod()
    padded = np.pad(mask, 1)
    vertices, faces, _, _ = measure.marching_cubes(padded.astype(np.float32), 0.5, spacing=tuple(spacing_zyx))
    surface, hull = measure.mesh_surface_area(vertices, faces), scipy.spatial.ConvexHull(vertices)
    # A voxel is a small box, not a point: its own spread keeps a one-slice lesion from having no thickness.
    spread = np.cov((np.argwhere(mask) * spacing_zyx).T, bias=True) + np.diag(spacing_zyx**2 / 12)
    least, middle, major = 4 * np.sqrt(np.linalg.eigvalsh(spread))
    radii = np.linalg.norm(vertices - vertices.mean(axis=0), axis=1)
    depth = ndimage.distance_transform_edt(padded, spacing_zyx)[padded]
    sizes = {
        "size: volume": volume,
        "size: surface area": surface,
        "size: major axis": major,
        "size: middle axis": middle,
        "size: least axis": least,
        "size: greatest depth": depth.max(),
    }
    shapes = {
        "shape: sphericity": (36 * np.pi * volume**2) ** (1 / 3) / surface,
        "shape: solidity": volume / hull.volume,
        "shape: convexity": hull.area / surface,
        "shape: elongation": middle / major,
        "shape: flatness": least / major,
        "shape: radius variation": radii.std() / radii.mean(),
        "shape: surface to volume": surface / volume,
    }
    return sizes | (shapes if mask.sum() >= _FEWEST_VOXELS else dict.fromkeys(shapes, np.nan))
