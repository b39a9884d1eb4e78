"""Tells a cohort of slides from one of lesions, and reads the cells that concern a slide."""

from lesionary.cohort.cases import Cohort, Reason
from lesionary.cohort.row_cells import CellReader
from lesionary.cohort.slide_reading import SlideSource
from lesionary.cohort.sources import POINT_COLUMNS
from lesionary.slides.formats import PICTURES, TIFFS
from lesionary.slides.opening import is_slide
from lesionary.tables.cells import is_missing, split_list

_NUMBER_COLUMNS = ("mpp", "annotation_scale", "annotation_offset")
SLIDE_COLUMNS = ("annotations", *_NUMBER_COLUMNS)
_MPP_RANGE = (0.01, 500.0)


def holds_slides(cohort: Cohort) -> bool:
    """Whether the images are scans, or plain pictures with an `mpp` or `annotations`."""

    def has(*columns: str) -> bool:
        return any(not is_missing(case.cells.get(column, "")) for column in columns for case in cohort.cases)

    images = {path for case in cohort.cases for path in case.source.images}
    if has("box", "segment", "spacing", *POINT_COLUMNS):  # A tiled TIFF can also be a photograph of a lesion.
        return any(is_slide(path) for path in images if path.suffix.lower() not in TIFFS)
    # Beside CT, a column 'mpp' is more likely the mean of positive pixels.
    if has("mpp", "annotations") and all(path.suffix.lower() in PICTURES for path in images):
        return True
    has_masks = has("mask")
    return any(is_slide(path, is_tiling_enough=not has_masks) for path in images)


def slide_sources(cohort: Cohort) -> dict[int, SlideSource]:
    """By row. Cases with a faulty cell are left out of the cohort."""
    reader = CellReader(cohort.table, [case.cells for case in cohort.cases], _NUMBER_COLUMNS)
    sources, faulty = {}, []
    for case in cohort.cases:
        row = reader.row(case.cells)
        if len(case.source.images) != 1:
            row.faults.append("'image' takes one slide. Give each slide a row of its own.")
        annotations = row.paths("annotation file", split_list(row.text("annotations")))
        if len(annotations) > 1:
            row.faults.append("'annotations' takes one file. Export all of the slide's shapes together.")
        mpp, scale = row.number("mpp"), row.number("annotation_scale")
        if mpp is not None and not _MPP_RANGE[0] <= mpp <= _MPP_RANGE[1]:
            row.faults.append(f"'mpp' is {mpp:g}. Enter micrometres per pixel, such as 0.25 or 0.5.")
        if scale is not None and scale <= 0:
            row.faults.append(f"'annotation_scale' must be above zero, not {scale:g}.")
        x, y = row.numbers("annotation_offset", (2,), "'x y' in pixels") or (0, 0)
        if row.faults:
            faulty.append((case, row.all_faults))
            continue
        sources[case.row] = SlideSource(
            image=case.source.images[0],
            mpp=mpp,
            tissue_mask=case.source.mask,
            annotations=annotations[0] if annotations else None,
            annotation_scale=scale,
            annotation_offset_px=(x, y),
        )
    cohort.leave_out(faulty, Reason.FAILED)
    return sources
