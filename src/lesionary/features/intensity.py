"""Intensity inside the lesion, across its rim and around it."""

import numpy as np
from scipy import ndimage

from lesionary.images.intensity import BIN_WIDTH
from lesionary.images.lesion import Lesion

RIM_REACH = 10.0  # mm, or pixels
_PERCENTILES = (0, 10, 25, 50, 75, 90, 98, 100)
_TISSUE_HU = {"air": -750, "ground glass": -300, "fat": -30, "soft tissue": 200, "calcium": np.inf}  # Upper bounds.


def intensity_features(lesion: Lesion, slices: np.ndarray) -> dict[str, float]:
    """Histogram features use the whole lesion. Rim features are measured in the plane of the given slices,
    because slices are often too thick, or a crop too thin, to show a rim across them."""
    inside = _measured(lesion.values[lesion.mask])
    features = _histogram(inside, BIN_WIDTH[lesion.modality])
    if lesion.modality == "CT":
        shares = np.histogram(inside, [-np.inf, *_TISSUE_HU.values()])[0] / inside.size
        features |= {f"intensity: share of {name}": share for name, share in zip(_TISSUE_HU, shares, strict=True)}
    return features | _rim(lesion, slices, float(np.median(inside)))


def _measured(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)].astype(np.float64)


def _histogram(values: np.ndarray, bin_width: float) -> dict[str, float]:
    mean, deviation = values.mean(), values.std()
    standard = (values - mean) / deviation if deviation > 0 else np.array([np.nan])
    shares = np.unique(np.floor(values / bin_width), return_counts=True)[1] / values.size
    levels = np.percentile(values, _PERCENTILES)
    names = {0: "minimum", 50: "median", 100: "maximum"}
    features = {
        names.get(rank, f"{rank}th percentile"): level for rank, level in zip(_PERCENTILES, levels, strict=True)
    }
    features |= {
        "mean": mean,
        "standard deviation": deviation,
        "interquartile range": features["75th percentile"] - features["25th percentile"],
        "skewness": (standard**2 * standard).mean(),
        "kurtosis": (standard**2 * standard**2).mean() - 3,
        "entropy": -(shares * np.log2(shares)).sum(),
    }
    return {f"intensity: {name}": value for name, value in features.items()}


def _rim(lesion: Lesion, slices: np.ndarray, inside_median: float) -> dict[str, float]:
    spacing_yx = lesion.spacing_zyx[1:]
    values, masks = lesion.values[slices], lesion.mask[slices]
    outward = np.stack([_signed_distance(mask, spacing_yx) for mask in masks])
    edge = max(1.5, 1.01 * max(spacing_yx))
    smooth = ndimage.gaussian_filter(lesion.filled[slices], [0, *(0.5 / step for step in spacing_yx)], mode="nearest")
    gradient = np.hypot(*(ndimage.correlate1d(smooth, [-0.5, 0, 0.5], axis) / spacing_yx[axis - 1] for axis in (1, 2)))
    depth = -outward[masks].min()
    zones = {
        "core": outward <= -depth / 2,
        "inner rim": masks & (outward >= -edge),
        "outer rim": ~masks & (outward <= edge),
        "near surroundings": (outward > edge) & (outward <= 5),
        "far surroundings": (outward > 5) & (outward <= RIM_REACH),
    }
    features: dict[str, float] = {}
    for name, zone in zones.items():
        found = _measured(values[zone])
        statistics = [np.nan] * 6
        if found.size:
            statistics = [found.mean(), found.std(), *np.percentile(found, [10, 50, 90]), gradient[zone].mean()]
        labels = ("mean", "standard deviation", "10th percentile", "median", "90th percentile", "gradient")
        features |= {f"{name} {label}": value for label, value in zip(labels, statistics, strict=True)}

    # Vessels, spicules and an adjoining wall all show as surroundings that look like the lesion.
    background = features["near surroundings median"]
    for name in ("outer rim", "near surroundings"):
        found = _measured(values[zones[name]])
        is_alike = np.abs(found - features["core median"]) < np.abs(found - background)
        features[f"{name} share like the lesion"] = is_alike.mean() if found.size else np.nan
    contrast = abs(features["core mean"] - features["near surroundings mean"])
    rim_gradient = gradient[zones["inner rim"] | zones["outer rim"]] if zones["inner rim"].any() else np.array([np.nan])
    features |= {
        "contrast with surroundings": inside_median - background,
        "core above inner rim": features["core mean"] - features["inner rim mean"],
        "step across the border": features["inner rim mean"] - features["outer rim mean"],
        "border sharpness": rim_gradient.mean() / contrast if contrast > 0 else np.nan,
        "border unevenness": rim_gradient.std() / rim_gradient.mean() if rim_gradient.mean() > 0 else np.nan,
    }
    return {f"rim: {name}": value for name, value in features.items()}


def _signed_distance(mask: np.ndarray, spacing_yx: tuple[float, ...]) -> np.ndarray:
    """Distance to the other side of the border: negative inside the mask. The image's edge counts as a border."""
    inward = ndimage.distance_transform_edt(np.pad(mask, 1), spacing_yx)[1:-1, 1:-1]
    return ndimage.distance_transform_edt(~mask, spacing_yx) - inward
