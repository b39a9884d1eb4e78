"""What `check` reads and shows of slides."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import partial
from itertools import chain, zip_longest

import pandas as pd

from lesionary.api.checking.inspection import Inspection
from lesionary.cohort.cases import Case, Cohort
from lesionary.cohort.slide_reading import SlideReading
from lesionary.cohort.slide_survey import check_slides, survey_slides
from lesionary.engine.workspace import Workspace
from lesionary.errors import counted
from lesionary.report.blocks import Block, Gallery, Picture, Section, Table, Text
from lesionary.store.cache import Cache

_MOST_SLIDES_SHOWN = 2000
_MOST_PICTURES_SHOWN = 120  # Of plain pictures, which have no tissue outline to look over.
_LARGEST_TILE_PX = 320
_REGION_COLOUR, _IGNORED_COLOUR = "#000000", "#8c8c8c"
_UNCLASSIFIED = "unclassified"


def inspect_slides(cohort: Cohort, label_of_row: Mapping[int, str], workspace: Workspace) -> Inspection:
    readings = survey_slides(cohort, workspace.cache, workspace.executor)
    check_slides(cohort, readings)
    unannotated = sum(reading.annotation_count is None for reading in readings.values())
    if 0 < unannotated < len(readings):
        cohort.notes.append(f"{counted(unannotated, 'case')}: 'annotations' is blank, which means not annotated.")
    return Inspection(
        readings, lambda row: _cells(readings[row]), partial(_section, cohort, readings, label_of_row, workspace)
    )


def _area_mm2(reading: SlideReading) -> float | None:
    return reading.tissue_area_px * (reading.mpp / 1000) ** 2 if reading.mpp else None


def _cells(reading: SlideReading) -> dict[str, object]:
    return {
        "size": " ".join(map(str, reading.size_px)),
        "mpp": reading.mpp,
        "mpp_source": reading.mpp_source,
        "tissue_area_mm2": _area_mm2(reading),
        "annotation_count": reading.annotation_count,
        "note": " ".join(reading.notes),
    }


def _section(
    cohort: Cohort, readings: Mapping[int, SlideReading], label_of_row: Mapping[int, str], workspace: Workspace
) -> Section:
    from lesionary.annotations.colours import class_colours

    annotated = [reading for reading in readings.values() if reading.annotation_count]
    counts = workspace.executor.map(_class_counts, annotated, batch_size=200)
    colours = class_colours({name for one in counts for name in one})
    shown = _chosen(cohort, readings, label_of_row)
    are_tiles = all(max(reading.size_px) <= _LARGEST_TILE_PX for reading in readings.values())
    is_large = len(shown) <= 12 and not are_tiles
    longest_px = 1000 if is_large else 480 if len(shown) <= 300 else 320
    draw = partial(_drawn, workspace.cache, colours, longest_px)
    jpegs = workspace.executor.map(draw, [readings[case.row] for case in shown], batch_size=_MOST_PICTURES_SHOWN)
    pictures = [
        Picture(jpeg, case.case_id, _lines(case, readings[case.row], label_of_row.get(case.row)))
        for case, jpeg in zip(shown, jpegs, strict=True)
    ]
    has_outlines = any(not reading.is_plain or reading.source.tissue_mask for reading in readings.values())
    has_annotations = any(reading.annotation_count is not None for reading in readings.values())
    sentences = [
        "Green outlines the tissue; nothing outside it is analysed." * has_outlines,
        "Annotations have their class's colour, regions are black and ignored areas grey." * has_annotations,
        f"These are {len(shown):,} of the {len(cohort.cases):,} cases, taken in turn from each patient and label."
        * (len(shown) < len(cohort.cases)),
    ]
    blocks: list[Block] = [Text(" ".join(filter(None, sentences)))] if any(sentences) else []
    if colours:
        rows = [(name, f"{sum(one[name] for one in counts):,}", sum(name in one for one in counts)) for name in colours]
        blocks.append(Table(pd.DataFrame(rows, columns=["Class", "Annotations", "Cases"]), name="annotations"))
    gallery = Gallery(pictures, not are_tiles, is_large, list(colours.items()))
    return Section("Tiles" if are_tiles else "Slides", [*blocks, gallery])


def _class_counts(reading: SlideReading) -> Counter[str]:
    annotations = reading.annotations()
    return Counter(shape.name or _UNCLASSIFIED for shape in annotations.shapes) if annotations else Counter()


def _chosen(cohort: Cohort, readings: Mapping[int, SlideReading], label_of_row: Mapping[int, str]) -> list[Case]:
    groups = defaultdict(list)
    for case in cohort.cases:
        groups[case.patient_id, label_of_row.get(case.row)].append(case)
    in_turn = [case for case in chain.from_iterable(zip_longest(*groups.values())) if case]
    scans = [case for case in in_turn if not readings[case.row].is_plain][:_MOST_SLIDES_SHOWN]
    plain = [case for case in in_turn if readings[case.row].is_plain][:_MOST_PICTURES_SHOWN]
    return sorted(scans + plain, key=lambda case: (label_of_row.get(case.row, ""), case.row))


def _drawn(cache: Cache, colours: Mapping[str, str], longest_px: int, reading: SlideReading) -> bytes:
    from lesionary.report.slide_pictures import Layer, outlined_slide  # It loads shapely.

    layers: list[Layer] = []
    if annotations := reading.annotations():
        layers += [(annotations.regions, _REGION_COLOUR), (annotations.ignored, _IGNORED_COLOUR)]
        layers += [
            ([shape.geometry for shape in annotations.shapes if (shape.name or _UNCLASSIFIED) == name], colour)
            for name, colour in colours.items()
        ]
    tissue = None if reading.is_plain and not reading.source.tissue_mask else reading.tissue(cache)
    return outlined_slide(reading.thumbnail(cache), reading.size_px, layers, tissue=tissue, longest_px=longest_px)


def _lines(case: Case, reading: SlideReading, label: str | None) -> list[str]:
    width, height = reading.size_px
    count, area_mm2 = reading.annotation_count, None if reading.is_plain else _area_mm2(reading)
    lines: list[list[str | None]] = [
        [f"row {case.row}", label, None if count is None else counted(count, "annotation")],
        [f"{width:,} × {height:,} px", f"{reading.mpp:.4g} µm ({reading.mpp_source})" if reading.mpp else "no scale"],
        [None if area_mm2 is None else f"{area_mm2:,.{1 if area_mm2 >= 10 else 3}f} mm² of tissue"],
    ]
    return [*(" · ".join(filter(None, line)) for line in lines if any(line)), *reading.notes]
