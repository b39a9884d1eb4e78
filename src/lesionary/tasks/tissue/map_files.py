"""A slide's tissue map as files: the table of tiles, regions for QuPath, and a picture."""

import io
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from PIL import ImageColor

from lesionary.annotations.colours import class_colours
from lesionary.annotations.grids import regions_of_grid
from lesionary.annotations.qupath import Drawn, to_geojson
from lesionary.cohort.slide_reading import SlideReading
from lesionary.report.slide_maps import map_png
from lesionary.tasks.tissue.mapping import TissueMap

MISSING_COLOUR = "#000000"


def tile_table(tissue_map: TissueMap, classes: Sequence[str]) -> bytes:
    x, y = tissue_map.corners_px.T
    columns = {"x": x, "y": y, "size": np.full(len(x), round(tissue_map.side_px))}
    columns |= {f"p_{name}": tissue_map.probabilities[:, index] for index, name in enumerate(classes)}
    columns["tissue_share"] = (tissue_map.tissue_px / tissue_map.side_px**2).astype(np.float32)
    content = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), content)
    return content.getvalue()


def regions_geojson(tissue_map: TissueMap, classes: Sequence[str], reading: SlideReading) -> str:
    """Corrupt tiles are marked as ignored, so that they are not taken for glass."""
    regions = regions_of_grid(tissue_map.grid(), tissue_map.side_px, reading.size_px)
    name, factor = ("Area mm²", (reading.mpp / 1000) ** 2) if reading.mpp else ("Area px²", 1)
    return to_geojson(
        (Drawn(area, classes[index], {name: area.area * factor}) for index, area in regions if index < len(classes)),
        ignored=[area for index, area in regions if index == len(classes)],
        colours=class_colours(classes),
        scale=reading.source.annotation_scale,
        offset_px=reading.source.annotation_offset_px,
    )


def map_picture(tissue_map: TissueMap, classes: Sequence[str], reading: SlideReading, thumbnail: np.ndarray) -> bytes:
    colours = class_colours(classes)
    in_order = [*(colours[name] for name in classes), MISSING_COLOUR, "#ffffff00"]  # Glass is -1.
    palette = np.array([ImageColor.getcolor(colour, "RGBA") for colour in in_order], np.uint8)
    return map_png(palette[tissue_map.grid()], tissue_map.side_px, reading.size_px, thumbnail)
