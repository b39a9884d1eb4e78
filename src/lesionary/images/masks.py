"""Reads the lesion's outline from a mask file."""

from pathlib import Path

import numpy as np

from lesionary.errors import CaseError, listed, reading
from lesionary.geometry import bounding_box
from lesionary.images.formats import NRRD, has_suffix, is_dicom, open_volume
from lesionary.images.outline import Outline
from lesionary.images.segments import choose_segment
from lesionary.images.slicer import read_segmentation
from lesionary.images.volume import Volume

_MOST_LABELS = 16  # More values than this, unless a segment is named, is an image or a probability map.


def read_outline(path: Path, image: Volume, *, segment: str | None, threshold: float | None) -> Outline:
    """Read the mask at `path`, in the patient space of `image` as its file gives it."""
    with reading(path):
        if is_dicom(path):
            from lesionary.images.dicom.masks import read_dicom_outline  # pydicom is slow to load.

            return read_dicom_outline(path, image, segment=segment, threshold=threshold)
        segmentation = read_segmentation(path) if has_suffix(path, NRRD) and threshold is None else None
        chosen = segmentation.mask_of(choose_segment(segmentation.segments, segment)) if segmentation else None
    labels = open_volume(path, as_labels=True) if segmentation is None else segmentation.layers[0]
    grid = labels.grid
    if not (labels.has_scale and image.has_scale):
        # With no position on one side, voxel for voxel is the only alignment there is.
        if grid.shape_zyx != image.grid.shape_zyx:
            sizes = [" × ".join(map(str, volume.grid.shape_zyx[::-1])) for volume in (labels, image)]
            raise CaseError(f"the mask {path.name} is {sizes[0]} but its image is {sizes[1]}. Save both at one size.")
        grid = image.grid

    if chosen is not None:
        return Outline.around(chosen, grid)
    values = labels.read_all()
    box = bounding_box(values)
    if box is None:
        raise CaseError(f"the mask {path.name} is empty. Outline the lesion, or remove the row.")
    values = np.nan_to_num(values[box])
    mask = values >= threshold if threshold is not None else _chosen_label(values, segment, path.name)
    return Outline.around(mask, grid.crop(box), labels.notes)


def _chosen_label(values: np.ndarray, segment: str | None, name: str) -> np.ndarray:
    present = np.unique(values[values != 0])
    shown = listed((f"{value:.8g}" for value in present), _MOST_LABELS)
    if segment is not None:
        try:
            matches = present[np.isclose(present, float(segment.replace(",", ".")), rtol=1e-7, atol=0)]
        except ValueError:
            matches = present[:0]
        if not matches.size:
            hint = "If that column means something else, give --column segment=."
            raise CaseError(f"the mask {name} has no segment '{segment}'. Its labels are {shown}. {hint}")
        return values == matches[0]
    if len(present) > _MOST_LABELS or (len(present) > 1 and (present % 1).any()):
        raise CaseError(
            f"the mask {name} holds {len(present):,} different values, from {present[0]:g} to {present[-1]:g}. "
            "If it is a probability map, enter a cut-off in the column 'mask_threshold'; if it is a label map, "
            "enter the label in 'segment'; if it is the image, give the mask instead."
        )
    if len(present) > 1:
        raise CaseError(f"the mask {name} has the labels {shown}. Enter the lesion's in the column 'segment'.")
    return values != 0
