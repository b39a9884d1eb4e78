"""Decides what an image's values mean, and puts them on the scale that features expect."""

from typing import Literal

import numpy as np

from lesionary.errors import CaseError

Modality = Literal["CT", "MR", "other", "8-bit"]

PADDING_BELOW_HU = -1500  # Scanners fill the corners outside their field of view with -2000 and below.
_FAT_HU, _BONE_HU = -50, 700
_DENSEST_HU = 32000


def settle_modality(declared: Modality | None, slices: np.ndarray, *, rescaled: bool) -> tuple[Modality, list[str]]:
    """Check a declared modality against the values, or infer one. `rescaled` says that the table vouches for HU."""
    sample = slices if slices.size < 1 << 21 else slices[:, ::3, ::3]
    measured = sample[np.isfinite(sample)] if sample.dtype.kind == "f" else sample
    if not measured.size:
        raise CaseError("the image holds no numbers around the lesion, only NaN. Export it again.")
    low, high = float(measured.min()), float(measured.max())
    shown = f"its values run from {low:g} to {high:g}"
    in_body = measured[measured > PADDING_BELOW_HU] if low <= PADDING_BELOW_HU else measured
    # Percentiles, because resampled MR overshoots below zero here and there, and so does CT stored as HU + 1024.
    darkest, bright = np.percentile(in_body, [0.5, 90]) if in_body.size and high <= _DENSEST_HU else (np.inf, np.inf)
    could_be_hu = darkest <= _FAT_HU
    is_soft_tissue_crop = bright < _BONE_HU and in_body.min() < 0 and high - low > -_FAT_HU

    if rescaled or (declared == "CT" and (could_be_hu or is_soft_tissue_crop)):
        return "CT", []
    if declared == "CT":
        raise CaseError(
            f"the image is declared CT, but {shown}, which cannot be Hounsfield units. If HU = value × scale + offset, "
            "fill the columns 'hu_scale' and 'hu_offset' (an offset of 0 confirms HU). For a windowed image, set "
            "'modality' to other."
        )
    if declared:
        return declared, []
    if slices.dtype == np.uint8:
        return "8-bit", []
    if could_be_hu:
        return "CT", ["No modality is given; the values are in the range of Hounsfield units, so it is taken as CT."]
    raise CaseError(
        f"no modality is given and {shown}, which is not the range of CT. "
        "Enter MR, CT or other in the column 'modality'."
    )


def standardise(values: np.ndarray, modality: Modality) -> np.ndarray:
    """CT stays in HU and 8-bit in grey levels. Arbitrary units become z-scores of the lesion's neighbourhood."""
    if modality in ("CT", "8-bit"):
        return values
    measured = values[np.isfinite(values)].astype(np.float64)
    return ((values - measured.mean()) / (measured.std() or 1.0)).astype(np.float32)


# The range that networks see and the width of a texture bin, on the standardised scale.
WINDOW: dict[Modality, tuple[float, float]] = {"CT": (-1000, 400), "MR": (-3, 3), "other": (-3, 3), "8-bit": (0, 255)}
BIN_WIDTH: dict[Modality, float] = {"CT": 25, "MR": 0.125, "other": 0.125, "8-bit": 4}
SOFT_TISSUE_WINDOW_HU = (-160.0, 240.0)


def to_unit_range(values: np.ndarray, window: tuple[float, float]) -> np.ndarray:
    return np.clip((values - window[0]) / (window[1] - window[0]), 0, 1).astype(np.float32)
