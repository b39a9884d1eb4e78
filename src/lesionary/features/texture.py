"""Texture in the slice plane, merged over slices and directions (the IBSI's "2.5D")."""

from typing import Any

import numpy as np
from scipy import ndimage
from skimage.measure import label

from lesionary.images.intensity import BIN_WIDTH
from lesionary.images.lesion import Lesion

TEXTURE_STEP = 1.0  # mm, or pixels: slices are resampled to it, so that scanners' pixel sizes compare.
_MOST_LEVELS = 256
_MOST_SIDE_PX = 512
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
_BLOB_SCALES = (1, 2, 4)

_PAIR_NAMES = ("contrast", "dissimilarity", "homogeneity", "energy", "joint entropy", "correlation", "cluster shade")
_ZONE_NAMES = ("zone percentage", "small zone emphasis", "largest zone share", "zone entropy")


def texture_features(lesion: Lesion, slices: np.ndarray) -> dict[str, float]:
    step = max(TEXTURE_STEP, lesion.extent_zyx[1:].max() / _MOST_SIDE_PX)
    zoom = np.array([1, *(step / spacing for spacing in lesion.spacing_zyx[1:])])
    # Laid out from the lesion's centre, so that cropping the scan otherwise moves no sample.
    reach = np.ceil(lesion.extent_zyx[1:] / 2 / step).astype(int) + 2 * max(_BLOB_SCALES)
    corner, shape = [0, *(lesion.centre_zyx[1:] - reach * zoom[1:])], (len(slices), *(2 * reach + 1))

    def moved(planes: np.ndarray, order: int, mode: str) -> np.ndarray:
        return ndimage.affine_transform(planes, zoom, corner, shape, order=order, mode=mode)

    values = moved(lesion.filled[slices], 1, "nearest")
    mask = (
        moved((lesion.mask[slices] & ~np.isnan(lesion.values[slices])).astype(np.float32), 1, "grid-constant") > 0.499
    )
    bins = np.floor(values / BIN_WIDTH[lesion.modality] + 1e-3)
    levels = np.where(mask, np.clip(bins - bins[mask].min(initial=np.inf) + 1, 1, _MOST_LEVELS), 0).astype(np.intp)

    features = dict(zip(_PAIR_NAMES, cooccurrence(levels), strict=True))
    features |= dict(zip(_ZONE_NAMES, _size_zones(levels), strict=True))
    for scale in _BLOB_SCALES:
        blobs = scale**2 * ndimage.gaussian_laplace(values, scale, mode="nearest", axes=(1, 2))[mask]
        statistics = (blobs.mean(), blobs.std(), blobs.min(), blobs.max()) if blobs.size else [np.nan] * 4
        names = (f"blob response {name} at scale {scale}" for name in ("mean", "spread", "minimum", "maximum"))
        features |= dict(zip(names, statistics, strict=True))
    return {f"texture: {name}": float(value) for name, value in features.items()}


def cooccurrence(levels: np.ndarray) -> list[float]:
    """Haralick's features of neighbouring pairs in (slice, y, x) grey levels, where 0 is outside the lesion."""
    padded, count = np.pad(levels, ((0, 0), (1, 1), (1, 1))), int(levels.max()) + 1
    pairs = sum(
        np.bincount((padded * count + np.roll(padded, shift, (1, 2))).ravel(), minlength=count**2)
        for shift in _DIRECTIONS
    )
    matrix = np.reshape(pairs, (count, count))[1:, 1:]
    if not matrix.any():
        return [np.nan] * len(_PAIR_NAMES)
    matrix = (matrix + matrix.T) / (2 * matrix.sum())
    first, second = np.nonzero(matrix)
    shares, gap = matrix[first, second], np.abs(first - second)
    mean = shares @ first
    variance = shares @ (first - mean) ** 2
    return [
        shares @ gap**2,
        shares @ gap,
        shares @ (1 / (1 + gap**2)),
        np.sqrt(shares @ shares),
        -shares @ np.log2(shares),
        shares @ ((first - mean) * (second - mean)) / variance if variance > 1e-12 else np.nan,
        shares @ (first + second - 2 * mean) ** 3 / variance**1.5 if variance > 1e-12 else np.nan,
    ]


def _size_zones(levels: np.ndarray) -> list[Any]:
    sizes = np.concatenate([np.bincount(label(plane, connectivity=2).ravel())[1:] for plane in levels])
    if not sizes.size:
        return [np.nan] * len(_ZONE_NAMES)
    shares = np.unique(sizes, return_counts=True)[1] / sizes.size
    return [sizes.size / sizes.sum(), np.mean(1.0 / sizes**2), sizes.max() / sizes.sum(), -shares @ np.log2(shares)]
