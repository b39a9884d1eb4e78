"""Slides with their boxes, and close-ups of single ones."""

from collections.abc import Sequence

import numpy as np
import shapely

from lesionary.annotations.colours import class_colours
from lesionary.boxes.overlap import Boxes
from lesionary.cohort.cases import Case
from lesionary.cohort.slide_survey import SlideReading
from lesionary.report.blocks import Picture
from lesionary.report.slide_pictures import Layer, outlined_slide
from lesionary.store.cache import Cache

MOST_SLIDES = 12
_PICTURE_PX, _CLOSE_UP_PX = 520, 192
_CLOSE_UP_SIDES = 2  # Of the box.


def outlines(boxes: Boxes) -> list[shapely.Geometry]:
    return list(shapely.box(*boxes.corners.T))


def class_layers(boxes: Boxes, classes: Sequence[str]) -> list[Layer]:
    colours = class_colours(classes)
    return [(outlines(boxes.take(boxes.classes == index)), colours[name]) for index, name in enumerate(classes)]


def slide_picture(case: Case, reading: SlideReading, layers: Sequence[Layer], line: str, cache: Cache) -> Picture:
    longest_px = _PICTURE_PX if reading.is_plain else None
    return Picture(
        outlined_slide(reading.thumbnail(cache), reading.size_px, layers, longest_px=longest_px), case.case_id, [line]
    )


def close_up(
    reading: SlideReading,
    bounds: Sequence[float],
    layers: Sequence[Layer],
    *,
    zoom_out: float = _CLOSE_UP_SIDES,
    side_px: int = _CLOSE_UP_PX,
) -> bytes:
    """A square round `bounds`, `zoom_out` times as wide."""
    low, high = np.reshape(bounds, (2, 2))
    downsample = float(zoom_out * max(high - low) / side_px)
    corner = ((low + high) / 2 / downsample - side_px / 2).round().astype(int)
    with reading.open() as slide:
        rgb = slide.read(int(corner[0]), int(corner[1]), side_px, side_px, downsample=downsample).rgb
    moved = [
        (shapely.transform(np.array(shapes, object), lambda xy: xy / downsample - corner), colour)
        for shapes, colour in layers
    ]
    return outlined_slide(rgb, (side_px, side_px), moved)
