"""Finds annotations that were drawn in other coordinates than the slide's, and what would mend them."""

import numpy as np
import shapely

from lesionary.annotations.shapes import Annotations
from lesionary.cohort.slide_reading import SlideReading
from lesionary.errors import CaseError, counted
from lesionary.slides.tissue import Tissue

_GLASS_CLASSES = {"background", "back", "empty", "glass", "blank", "whitespace", "white space", "no tissue"}
_LEAST_TISSUE = 0.1  # In a shape's bounding box, as a share of the shape's area.
_FACTORS = (2, 4, 8, 16, 32, 64, 0.5, 0.25)
_CONVINCING = 0.8


def check_placement(
    annotations: Annotations, reading: SlideReading, tissue: Tissue, scanned_from_px: tuple[int, int]
) -> list[str]:
    """Fail the case if over half of the shapes miss the tissue or the slide. Returns a note if fewer do."""
    geometries = [shape.geometry for shape in annotations.shapes] or annotations.regions
    if not geometries:
        return []
    names = [(shape.name or "").casefold() for shape in annotations.shapes] or [""] * len(geometries)
    is_glass = np.array([name in _GLASS_CLASSES for name in names])
    boxes, areas = shapely.bounds(geometries), shapely.area(geometries)
    on_slide = Tissue.everywhere(reading.size_px).areas_in(boxes)
    misses = np.where(is_glass, on_slide, tissue.areas_in(boxes)) < _LEAST_TISSUE * areas
    what = "image" if reading.is_plain and not reading.source.tissue_mask else "tissue"
    if misses.mean() <= 0.5:
        return [f"Some annotations lie off the {what}."] if misses.any() else []
    if not is_glass.all():
        boxes, areas = boxes[~is_glass], areas[~is_glass]
    raise CaseError(
        f"{misses.sum():,} of {counted(len(misses), 'annotation')} miss the {what}. "
        f"{_advice(boxes, areas, reading, tissue, scanned_from_px)}"
    )


def _advice(
    boxes: np.ndarray, areas: np.ndarray, reading: SlideReading, tissue: Tissue, scanned_from_px: tuple[int, int]
) -> str:
    def fit(factor: float = 1, shift_px: np.ndarray | tuple[int, int] = (0, 0)) -> float:
        moved = (boxes - np.tile(offset_px, 2)) * factor + np.tile(offset_px + shift_px, 2)
        return float(np.mean(tissue.areas_in(moved) >= _LEAST_TISSUE * areas * factor**2))

    scale, offset_px = reading.source.annotation_scale or 1, np.array(reading.source.annotation_offset_px)
    if any(scanned_from_px) and fit(shift_px=scanned_from_px) >= _CONVINCING:
        x, y = offset_px + scanned_from_px
        return (
            f"They fit if counted from where the scanned area begins: enter '{x:.0f} {y:.0f}' in 'annotation_offset'."
        )

    factors = (*_FACTORS, 1 / reading.mpp) if reading.mpp else _FACTORS  # The last: they were saved in micrometres.
    fits = {f"{scale * factor:.4g}": fit(factor) for factor in reversed(factors)}
    best = [text for text, share in fits.items() if share >= max(*fits.values(), _CONVINCING)]
    ways = [f"a resized copy, enter {' or '.join(sorted(best, key=float))} in 'annotation_scale'"] if best else []
    rows, columns = np.nonzero(tissue.mask)
    tissue_centre_px = (np.array([columns.min() + columns.max(), rows.min() + rows.max()]) + 1) * tissue.downsample / 2
    shift_px = tissue_centre_px - (boxes[:, :2].min(axis=0) + boxes[:, 2:].max(axis=0)) / 2
    if not reading.is_plain and fit(shift_px=shift_px) >= _CONVINCING:
        x, y = offset_px + shift_px
        ways.append(f"a cropped copy, enter its corner, perhaps near '{x:.0f} {y:.0f}', in 'annotation_offset'")
    return " ".join(f"If they were drawn on {way}." for way in ways) or (
        "Check that the file belongs to this image. If it was drawn on a resized or cropped copy, "
        "fill 'annotation_scale' or 'annotation_offset'."
    )
