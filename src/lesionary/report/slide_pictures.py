"""Pictures of slides, with outlines drawn in."""

from collections.abc import Iterable, Sequence

import numpy as np
import shapely
from PIL import Image, ImageDraw

from lesionary.report.pictures import to_jpeg
from lesionary.slides.tissue import Tissue

Layer = tuple[Sequence[shapely.Geometry], str | tuple[int, int, int]]  # Geometries, and '#rrggbb' or RGB.
TISSUE_COLOUR = "#00a83c"
_LINE_PX = 2


def outlined_slide(
    thumbnail: np.ndarray,
    size_px: tuple[int, int],
    layers: Iterable[Layer],
    *,
    tissue: Tissue | None = None,
    longest_px: int | None = None,
) -> bytes:
    """A JPEG of the thumbnail of a (width, height) slide. Geometries are in the slide's full-resolution pixels."""
    picture = Image.fromarray(thumbnail)
    if longest_px:
        picture.thumbnail((longest_px, longest_px))
    if tissue is not None and not tissue.mask.all():
        picture.paste(TISSUE_COLOUR, mask=_rim(tissue, picture.size))
    pen, zoom = ImageDraw.Draw(picture), np.divide(picture.size, size_px)
    frame = shapely.box(-_LINE_PX, -_LINE_PX, picture.width + _LINE_PX, picture.height + _LINE_PX)
    for geometries, colour in layers:
        shown = shapely.transform(np.array(geometries, object), lambda xy: xy * zoom - 0.5)
        outlines = np.where(shapely.get_dimensions(shown) == 2, shapely.boundary(shown), shown)
        for line in shapely.get_parts(shapely.intersection(outlines, frame)):
            pen.line(shapely.get_coordinates(line).round().ravel().tolist(), colour, _LINE_PX)
    return to_jpeg(np.asarray(picture))


def _rim(tissue: Tissue, size: tuple[int, int]) -> Image.Image:
    """The pixels on both sides of the tissue's edge."""
    mask = np.asarray(Image.fromarray(tissue.mask * np.uint8(255)).resize(size, Image.Resampling.BILINEAR)) > 127
    padded = np.pad(mask, 1)
    neighbours = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    return Image.fromarray(np.any([mask != neighbour for neighbour in neighbours], axis=0))
