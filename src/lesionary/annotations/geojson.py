"""Reading GeoJSON as QuPath has written it since version 0.2."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from lesionary.annotations.outlines import Listing, Outline, malformed, ring_of
from lesionary.annotations.shapes import role_of
from lesionary.errors import CaseError, counted, listed

_GEOMETRIES = ("Polygon", "MultiPolygon", "Point", "MultiPoint", "LineString", "MultiLineString", "GeometryCollection")
_CORES = ("tmaCore", "tma_core", "TMACoreObject")
_DETECTIONS = ("detection", "cell", "tile", "PathDetectionObject", "PathCellObject", "PathTileObject")


def read_geojson(text: str) -> Listing:
    try:
        document = json.loads(text, object_hook=_packed)
    except (ValueError, RecursionError) as error:
        raise CaseError(f"it is not complete, valid JSON ({error}). Export it again.") from None
    outlines: list[Outline] = []
    types: Counter[str] = Counter()
    only_named: dict[str, None] = {}
    try:
        for feature in _with_children(_features(document)):
            properties = feature.get("properties") or {}
            object_type = str(properties.get("objectType") or properties.get("object_type") or feature.get("id"))
            types[object_type] += 1
            if object_type in (*_CORES, "root", "PathRootObject"):
                continue
            name, title = _class_name(properties.get("classification")), str(properties.get("name") or "")
            if name is None and role_of(title):
                name = title
            elif name is None and title:
                only_named[title] = None
            outlines.append(_outline(name, feature if feature.get("type") in _GEOMETRIES else feature["geometry"]))
    except KeyError as error:
        raise malformed(len(outlines) + 1, f"it has no {error}") from None
    except (AttributeError, TypeError, OverflowError, RecursionError):
        raise malformed(len(outlines) + 1, "it is not a GeoJSON feature") from None
    except ValueError as error:
        raise malformed(len(outlines) + 1, error) from None

    notes = []
    if only_named:
        notes.append(
            f"Objects named {listed(only_named, 5)} have no class. If those are classes, set them as such in QuPath."
        )
    if count := sum(types[name] for name in _DETECTIONS):
        notes.append(f"Treating {counted(count, 'QuPath detection')} like annotations.")
    if count := sum(types[name] for name in _CORES):
        notes.append(f"Left out {counted(count, 'TMA core')}.")
    return Listing(outlines, notes)


def _packed(member: dict[str, Any]) -> dict[str, Any]:
    """Turn rings into arrays while parsing: as lists, they take ten times the file's size in memory."""
    if member.get("type") == "Polygon":
        with suppress(KeyError, TypeError, ValueError, OverflowError):  # Reported later, with the object's number.
            member["coordinates"] = [np.array(ring, dtype=float) for ring in member["coordinates"]]
    return member


def _features(document: Any) -> list[Any]:
    if isinstance(document, list):
        return document
    if isinstance(document.get("features"), list):
        return document["features"]
    if "geometry" in document or document.get("type") in _GEOMETRIES:
        return [document]
    raise CaseError("it is JSON, but not GeoJSON: it has no features. In QuPath, use File > Export objects as GeoJSON.")


def _with_children(features: list[Any]) -> Iterator[dict[str, Any]]:
    for feature in features:
        yield feature
        properties = feature.get("properties") or {}
        children = properties.get("childObjects", properties.get("children"))
        if isinstance(children, list):
            yield from _with_children(children)


def _class_name(classification: Any) -> str | None:
    """A nested class is joined as QuPath shows it: 'Tumor: Positive'."""
    if isinstance(classification, dict):
        parent = _class_name(classification.get("parentClass"))
        classification = classification.get("names") or [parent, classification.get("name")]
    parts = classification if isinstance(classification, list) else [classification]
    return ": ".join(str(part).strip() for part in parts if part is not None) or None


def _outline(name: str | None, geometry: dict[str, Any] | None) -> Outline:
    if not geometry:
        return Outline(name)
    match geometry["type"]:
        case "Polygon":
            return Outline(name, [[ring_of(ring) for ring in geometry["coordinates"]]])
        case "MultiPolygon":
            return Outline(name, [[ring_of(ring) for ring in polygon] for polygon in geometry["coordinates"]])
        case "GeometryCollection":
            return Outline(name, [part for each in geometry["geometries"] for part in _outline(name, each).polygons])
        case "Point" | "MultiPoint":
            return Outline(name, kind="point")
        case "LineString" | "MultiLineString":
            return Outline(name, kind="line")
    raise ValueError(f"GeoJSON has no geometry of type {geometry['type']!r:.40}")
