"""Slides with their boxes, and close-ups of single ones."""

from collections.abc import Sequence

import numpy as np
import shapely

from lesionary.annotations.colours import class_colours
from lesionary.boxes.overlap import Boxes
from lesionary.cohort.cases import Case
from lesionary.cohort.slide_reading import SlideReading
from lesionary.report.blocks import Picture
from lesionary.report.slide_pictures import Layer, outlined_slide
from lesionary.store.cache import Cache

MOST_SLIDES = 12
PICTURE_PX = 520


def outlines(boxes: Boxes) -> list[shapely.Geometry]:
    return list(shapely.box(*boxes.corners.T))


def class_layers(boxes: Boxes, classes: Sequence[str]) -> list[Layer]:
    colours = class_colours(classes)
    return [(outlines(boxes.take(boxes.classes == index)), colours[name]) for index, name in enumerate(classes)]


def slide_picture(case: Case, reading: SlideReading, layers: Sequence[Layer], line: str, cache: Cache) -> Picture:
    longest_px = PICTURE_PX if reading.is_plain else None
    return Picture(
        outlined_slide(reading.thumbnail(cache), reading.size_px, layers, longest_px=longest_px), case.case_id, [line]
    )


def close_up(
    reading: SlideReading, centre: np.ndarray, extent: np.ndarray, layers: Sequence[Layer], longest_px: int
) -> bytes:
    """`centre` and `extent` are (x, y) in full-resolution pixels."""
    downsample = float(extent.max() / longest_px)
    x, y, width, height = np.round([*(centre - extent / 2) / downsample, *extent / downsample + 1]).astype(int).tolist()
    with reading.open() as slide:
        rgb = slide.read(x, y, width, height, downsample=downsample).rgb
    moved = [
        (list(shapely.transform(np.array(shapes, object), lambda xy: xy / downsample - (x, y))), colour)
        for shapes, colour in layers
    ]
    return outlined_slide(rgb, (width, height), moved)
