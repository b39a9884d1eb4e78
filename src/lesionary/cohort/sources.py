"""Reads the cells that say where a row's lesion is."""

from lesionary.cohort.row_cells import RowCells
from lesionary.images.intensity import Modality
from lesionary.images.loading import LesionSource
from lesionary.tables.cells import fold, split_list

POINT_COLUMNS = ("x_mm", "y_mm", "z_mm")
NUMBER_COLUMNS = (*POINT_COLUMNS, "box", "spacing", "mask_threshold", "volume_index", "hu_scale", "hu_offset")
SOURCE_COLUMNS = ("image", "mask", "segment", "modality", "series_uid", *NUMBER_COLUMNS)

_MODALITIES: dict[str, Modality] = {"mr": "MR", "mri": "MR", "other": "other"}
_MODALITIES |= dict.fromkeys(["ct", "cect", "ncct", "ldct", "hrct", "cta"], "CT")
_OTHER_MODALITIES = {"pt", "pet", "us", "ultrasound", "cr", "dx", "xr", "x-ray", "mg", "nm", "spect", "oct"}


def lesion_source(row: RowCells) -> LesionSource:
    """Adds what is wrong with it to the row's faults."""
    text, numbers, number, paths, faults = row.text, row.numbers, row.number, row.paths, row.faults
    if not (image_texts := split_list(text("image"))):
        faults.append("the image is blank. Enter its path, relative to the table.")
    images = paths("image", image_texts)
    masks = paths("mask", split_list(text("mask")))
    if len(masks) > 1:
        faults.append("'mask' takes one file, which is laid on every image of the row in patient space.")
    box = numbers("box", (4, 6), "'x0 y0 x1 y1' or 'x0 y0 z0 x1 y1 z1'")
    if box and not all(low < high for low, high in zip(box, box[len(box) // 2 :], strict=False)):
        faults.append(f"the box '{text('box')}' does not run from low to high. Give two corners, not a size.")
    point = [value for value in map(number, POINT_COLUMNS) if value is not None]
    if 0 < sum(bool(text(column)) for column in POINT_COLUMNS) < 3:
        faults.append("a point needs all of 'x_mm', 'y_mm' and 'z_mm'.")
    spacing = numbers("spacing", (1, 2, 3), "a spacing in mm, 'x y z' or for a 2D image 'x y'")
    if spacing and min(spacing) <= 0:
        faults.append(f"the spacing '{text('spacing')}' must be above zero.")
    volume_index = number("volume_index")
    if volume_index is not None and volume_index % 1:
        faults.append(f"'volume_index' must be a whole number, not {volume_index:g}.")
    for column in ("modality", "series_uid"):
        if len(split_list(text(column))) not in (0, 1, len(image_texts) or 1):
            faults.append(f"'{column}' needs one value, or one for each of the {len(image_texts)} images.")

    return LesionSource(
        images=images,
        mask=masks[0] if masks else None,
        segments=tuple(split_list(text("segment"))),
        mask_threshold=number("mask_threshold"),
        box_px=box,
        point_lps_mm=tuple(point) or None,
        spacing_xyz_mm=spacing,
        modalities=tuple(_modality(name, faults) for name in split_list(text("modality"))),
        volume_index=None if volume_index is None else int(volume_index),
        series_uids=tuple(split_list(text("series_uid"))),
        hu_scale=number("hu_scale"),
        hu_offset=number("hu_offset"),
    )


def _modality(name: str, faults: list[str]) -> Modality:
    if fold(name) not in _MODALITIES and fold(name) not in _OTHER_MODALITIES:
        faults.append(f"the modality '{name}' is not known. Enter CT, MR or other, or give --column modality=.")
    return _MODALITIES.get(fold(name), "other")
