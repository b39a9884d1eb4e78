"""Objects as a file lists them, whatever its format, and their way to valid geometries."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import shapely

from lesionary.errors import CaseError

_FARTHEST_PX = 1e9


@dataclass(frozen=True, slots=True)
class Outline:
    """One object, in the file's own coordinates. A polygon is a list of (vertex, 2) rings: its shell, then its holes.

    A negative outline is cut out of the others of its layer.
    """

    name: str | None
    polygons: Sequence[Sequence[np.ndarray]] = ()
    kind: Literal["area", "point", "line"] = "area"
    layer: int = 0
    is_negative: bool = False


@dataclass(frozen=True)
class Listing:
    """A file's content. `drawn_on_px` is the (width, height) of a Pascal VOC file's image, 0 where unknown."""

    outlines: list[Outline]
    notes: list[str] = field(default_factory=list)
    drawn_on_px: tuple[float, float] | None = None


def ring_of(vertices: Any) -> np.ndarray:
    """As (vertex, 2), without any third coordinate."""
    with suppress(ValueError):
        ring = np.asarray(vertices, dtype=float)
        if ring.size == 0:
            return np.empty((0, 2))
        if ring.ndim == 2 and ring.shape[1] >= 2:
            return ring[:, :2]
    raise ValueError("its vertices are not pairs of numbers")


def box_ring(corners: np.ndarray) -> np.ndarray:
    (left, top), (right, bottom) = corners.min(axis=0), corners.max(axis=0)
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def malformed(number: int, cause: object) -> CaseError:
    return CaseError(f"object {number:,} is malformed ({cause}). Delete or redraw it, and export the file again.")


def geometries_of(outlines: Sequence[Outline]) -> np.ndarray:
    """A polygon or multipolygon for each outline. It may be invalid, and is empty where there are too few vertices."""
    rings: list[np.ndarray] = []
    polygon_of_ring: list[int] = []
    outline_of_polygon: list[int] = []
    for index, outline in enumerate(outlines):
        for polygon in outline.polygons:
            if polygon and len(polygon[0]) >= 3:
                kept = [ring for ring in polygon if len(ring) >= 3]
                rings += kept
                polygon_of_ring += [len(outline_of_polygon)] * len(kept)
                outline_of_polygon.append(index)
    geometries = np.full(len(outlines), shapely.Polygon(), dtype=object)
    if not rings:
        return geometries

    vertices, owners = np.concatenate(rings), np.array(outline_of_polygon)
    ring_of_vertex = np.repeat(np.arange(len(rings)), [len(ring) for ring in rings])
    is_sound = (np.abs(vertices) < _FARTHEST_PX).all(axis=1)
    if not is_sound.all():
        first = is_sound.argmin()
        x, y = vertices[first]
        raise malformed(owners[polygon_of_ring[ring_of_vertex[first]]] + 1, f"it has a vertex at {x:g}, {y:g}")
    polygons = shapely.polygons(shapely.linearrings(vertices, indices=ring_of_vertex), indices=polygon_of_ring)
    is_alone = np.bincount(owners)[owners] == 1
    geometries[owners[is_alone]] = polygons[is_alone]
    if not is_alone.all():
        shapely.multipolygons(polygons[~is_alone], indices=owners[~is_alone], out=geometries)
    return geometries


def repaired(geometries: np.ndarray) -> np.ndarray:
    """All that an outline encloses: both lobes of a bow-tie, and a freehand loop that was drawn round twice."""
    return shapely.make_valid(geometries, method="structure", keep_collapsed=False)


def cut_negatives(outlines: Sequence[Outline], geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The valid geometries with each negative cut out of its layer, and which outlines did any cutting."""
    is_negative = np.array([outline.is_negative for outline in outlines], dtype=bool)
    cuts = np.zeros(len(outlines), dtype=bool)
    if not is_negative.any():
        return geometries, cuts
    layers = np.array([outline.layer for outline in outlines])
    tree, holes_of = shapely.STRtree(geometries), defaultdict(list)
    for index in np.flatnonzero(is_negative):
        hole = geometries[index]
        met = tree.query(hole, predicate="intersects")
        met = met[~is_negative[met] & (layers[met] == layers[index])]
        is_island = shapely.contains_properly(hole, geometries[met])
        if not is_island.all():  # What was drawn inside another shape's hole is meant to stay.
            met = met[~is_island]
        for positive in met:
            holes_of[positive].append(hole)
        cuts[index] = len(met) > 0
    remains = geometries.copy()
    for positive, holes in holes_of.items():
        remains[positive] = shapely.difference(geometries[positive], shapely.union_all(holes))
    return remains, cuts
