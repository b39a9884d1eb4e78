"""Reads the lesion's outline from a mask file."""

from pathlib import Path

import numpy as np

from lesionary.errors import CaseError, listed, reading
from lesionary.geometry import Grid, bounding_box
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
    grid = _grid_of(labels, image, path.name)
    if chosen is not None:
        return Outline.around(chosen, grid)
    values = labels.read_all()
    box = bounding_box(values)
    if box is None:
        raise CaseError(f"the mask {path.name} is empty. Outline the lesion, or remove the row.")
    values = np.nan_to_num(values[box])
    mask = values >= threshold if threshold is not None else _chosen_label(values, segment, path.name)
    return Outline.around(mask, grid.crop(box), labels.notes)


def _grid_of(labels: Volume, image: Volume, name: str) -> Grid:
    """Where the mask lies. With no position on one side, voxel for voxel is the only alignment there is."""
    is_alike, advice = labels.grid.shape_zyx == image.grid.shape_zyx, "Save it with the header of its image."
    if labels.has_scale and image.has_scale:
        if is_alike and _has_lost_its_header(labels.grid, image.grid):
            raise CaseError(
                f"the mask {name} has its image's size, but a blank header: it spans {labels.grid.describe_extent()} "
                f"mm and the image {image.grid.describe_extent()} mm. {advice}"
            )
        return labels.grid
    if not is_alike:
        sizes = [" × ".join(map(str, volume.grid.shape_zyx[::-1])) for volume in (labels, image)]
        raise CaseError(f"the mask {name} is {sizes[0]} but its image is {sizes[1]}. Save both at one size.")
    if image.series_uid and image.has_scale and image.grid.shape_zyx[0] > 1:
        raise CaseError(f"the mask {name} records no position, and programs stack DICOM slices differently. {advice}")
    return image.grid


def _has_lost_its_header(mask: Grid, image: Grid) -> bool:
    """A script that saves a bare array gives it 1 mm voxels from the origin, which may overlap the scan by chance."""
    ends = np.array([(0, 0, 0), np.subtract(mask.shape_zyx, 1)])
    is_blank = np.allclose(mask.spacing_zyx, 1) and not mask.to_lps(ends[0]).any()
    spans = [np.sort(grid.to_lps(ends), axis=0) for grid in (mask, image)]
    return is_blank and not np.allclose(spans[0], spans[1], atol=0.1)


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
