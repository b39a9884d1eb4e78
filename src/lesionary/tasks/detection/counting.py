"""From boxes to the tables and files that users take away."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import shapely
from shapely import Geometry

from lesionary.annotations.colours import class_colours
from lesionary.annotations.qupath import Drawn, to_geojson
from lesionary.boxes.overlap import Boxes
from lesionary.cohort.cases import Case
from lesionary.cohort.slide_reading import SlideReading
from lesionary.metrics.bootstrap import ratio
from lesionary.slides.tissue import Tissue
from lesionary.store.files import safe_file_name
from lesionary.targets.box_scoring import sclerosed_class

_CORNERS = ["x_min", "y_min", "x_max", "y_max"]


def geojson_name(case: Case) -> str:
    return f"{safe_file_name(case.case_id)}.geojson"


def output_names(cases: Sequence[Case]) -> list[str]:
    """A user's own files may have these names, annotations above all."""
    return ["pieces.csv", "review.csv", "review", *map(geojson_name, cases)]


def detections_table(
    cases: Sequence[Case], found: Sequence[Boxes], classes: Sequence[str], **more: Any
) -> pd.DataFrame:
    """Each of `more` is a value for each case, or one for all."""
    boxes, owners = Boxes.joined(found), np.repeat(np.arange(len(found)), list(map(len, found))).astype(int)
    of_cases = pd.DataFrame({"case_id": [case.case_id for case in cases], **more}).iloc[owners].reset_index(drop=True)
    own = {
        "class": np.array(classes)[boxes.classes],
        "score": boxes.scores,
        **dict(zip(_CORNERS, boxes.corners.T, strict=True)),
    }
    return of_cases.assign(**own)[["case_id", *own, *more]]


def count_columns(found: Sequence[Boxes], classes: Sequence[str], prefix: str = "") -> dict[str, np.ndarray]:
    counts = np.array([np.bincount(boxes.classes, minlength=len(classes)) for boxes in found]).reshape(-1, len(classes))
    columns = {"count": counts.sum(axis=1), **{f"count_{name}": counts[:, index] for index, name in enumerate(classes)}}
    if (sclerosed := sclerosed_class(classes)) is not None:
        columns["share_sclerosed"] = ratio(counts[:, sclerosed], counts.sum(axis=1)).round(4)
    return {prefix + name: values for name, values in columns.items()}


def density_columns(
    counts: np.ndarray, areas_px: Sequence[float], mpps: Sequence[float | None]
) -> dict[str, np.ndarray]:
    unit = "mm2" if any(mpps) else "megapixel"
    areas = np.array([area_px * (mpp or 1) ** 2 / 1e6 for area_px, mpp in zip(areas_px, mpps, strict=True)])
    return {f"tissue_{unit}": areas.round(4), f"density_per_{unit}": ratio(counts, areas).round(4)}


def pieces_table(
    case: Case, reading: SlideReading, tissue: Tissue, found: Boxes, classes: Sequence[str]
) -> pd.DataFrame:
    """A row for each separate piece of tissue. An object whose centre is on glass goes to the nearest piece."""
    from scipy import ndimage

    labels = tissue.pieces()
    cells = np.minimum(found.centres[:, ::-1] // tissue.downsample, np.array(labels.shape) - 1).astype(int)
    piece_of = labels[tuple(cells.T)]
    if not piece_of.all():
        from scipy.spatial import KDTree

        rim = np.argwhere(tissue.mask & ~ndimage.binary_erosion(tissue.mask))
        piece_of[piece_of == 0] = labels[tuple(rim[KDTree(rim).query(cells[piece_of == 0])[1]].T)]
    spans = [(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(labels)]
    corners = np.minimum(np.multiply(spans, tissue.downsample), reading.size_px * 2).round().astype(int)
    order, numbers = np.argsort(piece_of, kind="stable"), np.arange(1, len(spans) + 1)
    on_piece = np.split(order, np.searchsorted(piece_of[order], numbers[1:]))
    counts = count_columns(list(map(found.take, on_piece)), classes)
    areas_px = np.bincount(labels.ravel())[1:] / tissue.mask.sum() * reading.tissue_area_px
    return pd.DataFrame(
        {"case_id": case.case_id, "piece": numbers, **counts}
        | density_columns(counts["count"], areas_px.tolist(), [reading.mpp] * len(spans))
        | dict(zip(_CORNERS, corners.T, strict=True))
    )


def boxes_geojson(
    reading: SlideReading,
    boxes: Boxes,
    names: Sequence[str],
    *,
    regions: Sequence[Geometry] = (),
    ignored: Sequence[Geometry] = (),
    colours: Mapping[str, str] | None = None,
) -> str:
    """In the coordinates of the row's own annotations, so that the corrected file can take their place."""
    drawn = [
        Drawn(outline, names[index], {"score": score})
        for outline, index, score in zip(shapely.box(*boxes.corners.T), boxes.classes, boxes.scores, strict=True)
    ]
    return to_geojson(
        drawn,
        regions=regions,
        ignored=ignored,
        colours=colours or class_colours(names),
        scale=reading.source.annotation_scale,
        offset_px=reading.source.annotation_offset_px,
    )


def whole_slide_region(reading: SlideReading) -> list[Geometry]:
    """Says that all of a scan was searched, which lets the file train as it is. A plain picture needs no region."""
    return [] if reading.is_plain else [shapely.box(0, 0, *reading.size_px)]
