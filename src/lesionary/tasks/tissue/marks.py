"""What each row says of its tissue: classed areas from its annotations, or one class from its label."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from lesionary.annotations.shapes import area_only
from lesionary.cohort.cases import Cohort, Reason
from lesionary.cohort.labels import MAX_CLASSES, label_key
from lesionary.cohort.slide_reading import SlideReading
from lesionary.errors import Problem, counted, listed
from lesionary.tables.cells import blank_spellings

REST = "other"

Marks = Mapping[str, shapely.Geometry | None]  # By class. None is all of the image's tissue.


@dataclass(frozen=True)
class TissueMarks:
    classes: tuple[str, ...]
    of_row: dict[int, Marks]
    has_rest: bool  # Only one class was drawn, and the rest of each region is the class "other".


def read_marks(
    cohort: Cohort,
    readings: Mapping[int, SlideReading],
    *,
    classes: Sequence[str] | None,
    label_map: Mapping[str, str],
    has_rest: bool | None = None,
) -> TissueMarks:
    """Rows that say nothing are left out. What is wrong goes to the cohort's problems."""
    renamed = {label_key(old): new.strip() for old, new in label_map.items()}
    blanks = blank_spellings(case.cells.get("label", "") for case in cohort.cases)
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def key_of(name: str) -> str:
        """Empty for a class that --map leaves out."""
        if name := renamed.get(label_key(name), name):
            spellings[label_key(name)][name] += 1
        return label_key(name)

    of_row: dict[int, dict[str, shapely.Geometry | None]] = {}
    regions, unclassified = {}, 0
    for case in cohort.cases:
        reading, label = readings[case.row], case.cells.get("label", "")
        if (annotations := reading.annotations()) is not None:
            shapes = [shape.geometry for shape in annotations.shapes if shape.name]
            keys = [key_of(shape.name) for shape in annotations.shapes if shape.name]
            unclassified += len(annotations.shapes) - len(shapes)
            scored = annotations.scored_area(reading.size_px)
            of_row[case.row] = dict(_areas(np.array(shapes, object), keys, scored))
            if annotations.regions:
                regions[case.row] = scored, shapely.union_all(shapes)
        elif label not in blanks and (key := key_of(label)):
            of_row[case.row] = {key: None}
    if unclassified:
        cohort.notes.append(f"{counted(unclassified, 'annotation')} without a class did not count. Classify them.")
    if has_rest := (len(spellings) == 1 and bool(regions)) if has_rest is None else has_rest:
        cohort.notes.append(f"Only one class is drawn, so the rest of each region is the class '{REST}'.")
        for row, (scored, drawn) in regions.items():
            if key := key_of(REST):
                rest = shapely.difference(scored, drawn)
                of_row[row][key] = area_only(shapely.union_all([rest, of_row[row].get(key)]))

    silent = [case for case in cohort.cases if not of_row.get(case.row)]
    cohort.leave_out([(case, "") for case in silent], Reason.UNLABELLED)
    if silent and cohort.cases:
        rows = listed(sorted(case.row for case in silent), 10)
        cohort.notes.append(f"Left out {counted(len(silent), 'row')} with no label or classed annotation: row {rows}.")
    names = _class_names(cohort, spellings, classes, of_row)
    named = {row: {names[key]: area for key, area in marks.items() if key in names} for row, marks in of_row.items()}
    return TissueMarks(tuple(names.values()), dict(named), bool(has_rest))


def _areas(shapes: np.ndarray, keys: Sequence[str], scored: shapely.Geometry) -> dict[str, shapely.Geometry]:
    """Where shapes of two classes overlap, the smaller one counts: necrosis is drawn inside the tumour."""
    key_of = np.array(keys, str)
    own, rank = shapes.copy(), np.argsort(np.argsort(shapely.area(shapes), kind="stable"))
    larger, smaller = shapely.STRtree(shapes).query(shapes, "intersects")
    cuts = (rank[smaller] < rank[larger]) & (key_of[smaller] != key_of[larger])
    cutters = defaultdict(list)
    for index, cutter in zip(larger[cuts].tolist(), shapes[smaller[cuts]], strict=True):
        cutters[index].append(cutter)
    for index, each in cutters.items():
        own[index] = shapely.difference(shapes[index], shapely.union_all(each))
    return {
        key: area_only(shapely.intersection(shapely.union_all(own[key_of == key]), scored))
        for key in sorted(set(keys) - {""})
    }


def _class_names(
    cohort: Cohort, spellings: Mapping[str, Counter[str]], declared: Sequence[str] | None, of_row: Mapping[int, Marks]
) -> dict[str, str]:
    for counts in spellings.values():
        if len(counts) > 1:
            cohort.notes.append(f"The spellings {listed(map(repr, sorted(counts)))} were read as one class.")
    found = {key: min(counts, key=lambda text: (-counts[text], text)) for key, counts in sorted(spellings.items())}
    names = {label_key(name): name.strip() for name in declared} if declared else found
    for key in sorted(found.keys() - names.keys()):
        message = (
            f"the class '{found[key]}' is not one of {listed(names.values())}. "
            f"Use --map '{found[key]}=CLASS', or --map '{found[key]}=' to leave it out."
        )
        cohort.problems.append(Problem(message, min(row for row, marks in of_row.items() if key in marks)))
    if not found and not cohort.failures:
        message = (
            "nothing says which tissue is where. Add a column 'annotations' with classed shapes, or 'label' for a "
            f"table of tiles. The columns are: {listed(cohort.table.columns, 60)}."
        )
        cohort.problems.append(Problem(message))
    elif len(names) == 1:
        message = f"there is only the class '{next(iter(names.values()))}'. Draw a second, or a 'region' around it."
        cohort.problems.append(Problem(message))
    elif len(names) > MAX_CLASSES:
        cohort.problems.append(Problem(f"there are {len(names):,} classes; the limit is {MAX_CLASSES}."))
    return names
