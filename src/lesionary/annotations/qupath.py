"""Writing GeoJSON that QuPath 0.4 and later import as editable annotations."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import shapely
from shapely import Geometry

from lesionary.annotations.colours import class_colours
from lesionary.annotations.outlines import repaired
from lesionary.annotations.shapes import area_only

_DECIMALS = 2  # QuPath rounds to this, and refuses the whole file if one polygon is invalid afterwards.


@dataclass(frozen=True)
class Drawn:
    """An area in full-resolution pixels, with its class and the numbers that QuPath lists for it."""

    geometry: Geometry
    name: str | None
    measurements: Mapping[str, float] = field(default_factory=dict)


def to_geojson(
    drawn: Iterable[Drawn],
    *,
    regions: Iterable[Geometry] = (),
    ignored: Iterable[Geometry] = (),
    colours: Mapping[str, str] | None = None,
    scale: float | None = None,
    offset_px: tuple[float, float] = (0, 0),
) -> str:
    """`colours` are '#rrggbb' by class. `scale` and `offset_px` are those of `read_annotations`, and are undone.

    Shapes with no area after rounding, and measurements that are not finite, are left out.
    """
    objects = [*(Drawn(area, "Region*") for area in regions), *(Drawn(area, "Ignore*") for area in ignored), *drawn]
    palette = class_colours(item.name for item in objects if item.name) | dict(colours or {})
    classes = {name: {"name": name, "color": list(bytes.fromhex(colour[1:]))} for name, colour in palette.items()}
    geometries = np.array([area_only(item.geometry) for item in objects], dtype=object)
    geometries = _rounded(shapely.transform(geometries, lambda xy: (xy - offset_px) / (scale or 1)))

    features = []
    for item, geometry, area in zip(objects, shapely.to_geojson(geometries), shapely.area(geometries), strict=True):
        if area > 0:
            properties: dict[str, object] = {"objectType": "annotation"}
            if item.name:
                properties["classification"] = classes[item.name]
            properties["measurements"] = {
                name: float(value) for name, value in item.measurements.items() if math.isfinite(value)
            }
            features.append(f'{{"type":"Feature","geometry":{geometry},"properties":{json.dumps(properties)}}}')
    return '{"type":"FeatureCollection","features":[\n' + ",\n".join(features) + "\n]}\n"


def _rounded(geometries: np.ndarray) -> np.ndarray:
    """Plain rounding is fast, but can push a vertex across an edge. Those few shapes are snapped with care."""

    def round_plainly(some: np.ndarray) -> np.ndarray:
        return shapely.transform(some, lambda xy: xy.round(_DECIMALS))

    rounded = round_plainly(geometries)
    is_invalid = ~shapely.is_valid(rounded)
    rounded[is_invalid] = round_plainly(shapely.set_precision(repaired(geometries[is_invalid]), 10**-_DECIMALS))
    return rounded
