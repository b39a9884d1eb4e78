"""Which part of a slide its annotations set apart as the tumour."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from lesionary.cohort.cases import Cohort
from lesionary.cohort.slide_reading import SlideReading
from lesionary.errors import listed

if TYPE_CHECKING:
    from shapely import Geometry

_TUMOUR = re.compile(r"(?!non|peri)\w*(tumou?rs?|cancers?|cancerous|carcinomas?)")
_NOT_ITSELF = {"non", "no", "not", "free", "negative", "peri", "adjacent", "stroma", "bed"}


def names_tumour(name: str) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return any(map(_TUMOUR.fullmatch, words)) and not _NOT_ITSELF.intersection(words)


def outline_of(reading: SlideReading) -> "tuple[str, Geometry] | None":
    """What makes the outline, and its area: the tumour's shapes, or else all shapes, or else the regions."""
    if (annotations := reading.annotations()) is None or not (annotations.shapes or annotations.regions):
        return None
    import shapely

    area = annotations.scored_area(reading.size_px)
    tumour = [shape for shape in annotations.shapes if names_tumour(shape.name or "")]
    if shapes := tumour or annotations.shapes:
        area = shapely.intersection(area, shapely.union_all([shape.geometry for shape in shapes]))
    return "tumour" if tumour else "shapes" if shapes else "regions", area


def all_are_outlined(cohort: Cohort, readings: Mapping[int, SlideReading]) -> bool:
    """Alike. Which slides were outlined often follows the answer, and a model would learn that from their tiles."""
    outlines = (outline_of(readings[case.row]) for case in cohort.cases)
    kinds = [outline and outline[0] for outline in outlines]
    return len(set(kinds)) == 1 and None not in kinds


def outline_notes(cohort: Cohort, readings: Mapping[int, SlideReading], *, uses_outlines: bool) -> list[str]:
    """On the slides that are not as the model takes them."""
    unlike = sorted(case.row for case in cohort.cases if (outline_of(readings[case.row]) is None) == uses_outlines)
    text = (
        f"The model learnt from outlines, and row {listed(unlike)} has none. Its validation does not cover that."
        if uses_outlines
        else f"The annotations in row {listed(unlike)} were not used: a model takes whole slides unless all of its "
        "training slides are outlined alike."
    )
    return [text] * bool(unlike)
