"""What pairing needs to know of a label image."""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np

from lesionary.errors import CaseError, reading
from lesionary.geometry import Grid, bounding_box
from lesionary.images.formats import NRRD, has_suffix, open_volume
from lesionary.images.segments import Segment
from lesionary.images.slicer import read_segmentation

_MOST_LABELS = 128  # Whole-body segmentations have about 120.


class NotLabelsError(CaseError):
    """Such as the scan that 3D Slicer saves beside its segmentation."""


@dataclass(frozen=True)
class LabelFile:
    grid: Grid
    drawn: Grid  # Cut to what is outlined.
    scan_corner_lps: np.ndarray  # The first voxel of the scan it was drawn on, if it is uncropped or from Slicer.
    segments: list[Segment]  # Empty for one unnamed label.


def describe_labels(path: Path) -> LabelFile:
    with reading(path):
        segmentation = read_segmentation(path) if has_suffix(path, NRRD) else None
    layers = segmentation.layers if segmentation else [open_volume(path, as_labels=True)]
    grid = layers[0].grid
    values = reduce(np.maximum, (layer.read_all() for layer in layers))
    if (box := bounding_box(values)) is None:
        raise CaseError("it is empty. Outline the lesion, or remove the file.")
    if segmentation:
        return LabelFile(grid, grid.crop(box), grid.to_lps(-segmentation.offset_zyx), segmentation.segments)
    present = np.unique(np.nan_to_num(values[box]))
    present = present[present != 0]
    if len(present) > _MOST_LABELS or (len(present) > 1 and ((present % 1).any() or present[0] < 0)):
        raise NotLabelsError(f"it holds {len(present):,} different values: it is an image or a probability map.")
    segments = [Segment(int(label), "") for label in present if len(present) > 1]
    return LabelFile(grid, grid.crop(box), grid.to_lps(np.zeros(3)), segments)
