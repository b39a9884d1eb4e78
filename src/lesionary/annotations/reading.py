"""An annotation file of any known format, as valid shapes in full-resolution pixels."""

import gzip
import math
import re
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import shapely
from bs4.dammit import EncodingDetector, UnicodeDammit

from lesionary.annotations.geojson import read_geojson
from lesionary.annotations.outlines import Listing, cut_negatives, geometries_of, repaired
from lesionary.annotations.shapes import Annotations, Shape, role_of
from lesionary.annotations.xml_formats import read_xml
from lesionary.errors import CaseError, counted

MOST_BYTES = 200_000_000
_DOWNSAMPLE_IN_NAME = re.compile(r"_ds([1-9]\d{0,2})$", re.IGNORECASE)
_SIZE_TOLERANCE = 0.03


def read_annotations(
    path: Path,
    *,
    scale: float | None = None,
    offset_px: tuple[float, float] = (0, 0),
    size_px: tuple[int, int] | None = None,
) -> Annotations:
    """A position in the file, times `scale`, plus the (x, y) `offset_px`, is a position at full resolution.

    With no scale, a Pascal VOC file named `*_ds8.xml` has 8, unless it was drawn on the image itself. Given
    the image's (width, height) `size_px`, a VOC file that was drawn on a copy of any other scale is refused.
    """
    try:
        if not (scale is None or 0 < scale < math.inf) or not np.isfinite(offset_px).all():
            raise CaseError(f"its scale is {scale} and its offset {offset_px}. Give finite numbers, the scale above 0.")
        listing = _listing(_text(path))
        if scale is None and listing.drawn_on_px:
            scale = _voc_scale(path, listing.drawn_on_px, size_px)
            if scale != 1:
                listing.notes.append(f"Multiplied the annotations' coordinates by {scale}, as the file's name says.")
        return _annotations(listing, scale or 1, offset_px)
    except CaseError as error:
        raise CaseError(f"Annotations {path.name}: {error}") from None


def _voc_scale(path: Path, drawn_on_px: tuple[float, float], size_px: tuple[int, int] | None) -> int:
    named = _DOWNSAMPLE_IN_NAME.search(path.stem)
    scale = int(named[1]) if named and drawn_on_px != size_px else 1
    if size_px and min(drawn_on_px) > 0:
        across, down = np.divide(size_px, drawn_on_px)
        if math.isclose(across, down, rel_tol=_SIZE_TOLERANCE) and not math.isclose(
            across, scale, rel_tol=_SIZE_TOLERANCE
        ):
            raise CaseError(
                f"it was drawn on {drawn_on_px[0]:,.0f} × {drawn_on_px[1]:,.0f} pixels, but the image has "
                f"{size_px[0]:,} × {size_px[1]:,}. If that was a resized copy, enter {across:.4g} in this row's "
                "'annotation_scale' column; if the file only misstates the size, enter 1."
            )
    return scale


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = (gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file).read(MOST_BYTES + 1)  # noqa: SIM115
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise CaseError(f"it cannot be read ({cause}). Check the path, or copy the file again.") from None
    if len(content) > MOST_BYTES:
        raise CaseError(
            f"it holds more than the limit of {MOST_BYTES // 1_000_000} MB. "
            "Export only the annotations, without detected cells and without pretty printing."
        )
    # Windows programs write cp1252 and do not say so.
    encodings = ["utf-8", EncodingDetector.find_declared_encoding(content) or "utf-8", "cp1252"]
    return ((content and UnicodeDammit(content, user_encodings=encodings).unicode_markup) or "").strip()


def _listing(text: str) -> Listing:
    if not text:
        return Listing([])
    if text[0] in "[{":
        return read_geojson(text)
    if text[0] == "<":
        return read_xml(text)
    raise CaseError(
        "it is neither GeoJSON nor the XML of ASAP, Aperio or Pascal VOC. "
        "Unpack it if it is a ZIP archive; from a QuPath project, use File > Export objects as GeoJSON."
    )


def _annotations(listing: Listing, scale: float, offset_px: tuple[float, float]) -> Annotations:
    outlines = listing.outlines
    geometries = shapely.transform(geometries_of(outlines), lambda xy: xy * scale + offset_px)
    was_invalid = ~shapely.is_valid(geometries)
    geometries[was_invalid] = repaired(geometries[was_invalid])
    geometries, cuts = cut_negatives(outlines, geometries)
    has_area = shapely.area(geometries) > 0

    shapes: list[Shape] = []
    by_role: dict[str, list[shapely.Geometry]] = {"region": [], "ignore": []}
    left_out: Counter[str] = Counter()
    seen: set[tuple[str | None, bytes]] = set()
    for index, wkb in enumerate(shapely.to_wkb(geometries)):
        outline = outlines[index]
        # A negative with nothing to cut still says "do not analyse this".
        name = "ignore" if outline.is_negative else outline.name
        role = role_of(name)
        if cuts[index]:
            continue
        if not has_area[index]:
            left_out[outline.kind] += 1
            if role == "region":
                left_out["region"] += 1
        elif (name, wkb) in seen:
            left_out["copy"] += 1
        elif role:
            by_role[role].append(geometries[index])
        else:
            shapes.append(Shape(geometries[index], name))
        seen.add((name, wkb))

    # Going on in either case would teach a model that marked objects, or unexamined tissue, are background.
    marks = " and ".join(counted(left_out[kind], kind) for kind in ("point", "line") if left_out[kind])
    if marks and not shapes:
        raise CaseError(
            f"it has {marks}, but no object with an area. Draw boxes or closed outlines, "
            "or delete the marks if there is nothing to find."
        )
    if left_out["region"] and not by_role["region"]:
        raise CaseError("its region encloses no area. Draw it as a rectangle or a closed outline.")

    notes = [f"Left out {marks}: only shapes with an area are used."] if marks else []
    for count, noun, note in (
        (left_out["area"], "annotation", "Left out {} with no area."),
        (left_out["copy"], "duplicate annotation", "Left out {}, alike in class and outline."),
        (int((was_invalid & has_area).sum()), "self-crossing outline", "Repaired {}."),
        (sum(shape.name is None for shape in shapes), "unclassified annotation", "Found {}."),
    ):
        if count:
            notes.append(note.format(counted(count, noun)))
    return Annotations(tuple(shapes), tuple(by_role["region"]), tuple(by_role["ignore"]), (*notes, *listing.notes))
