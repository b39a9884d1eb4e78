"""The rows of a study of objects: annotated images or, where patients are too few, their regions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from shapely import Geometry

from lesionary.annotations.shapes import Annotations, area_only
from lesionary.boxes.overlap import Boxes
from lesionary.cohort.cases import Case, Cohort, Reason
from lesionary.cohort.slide_reading import SlideReading
from lesionary.errors import Problem, counted
from lesionary.features.fields import Field
from lesionary.store.cache import Cache
from lesionary.tables.cells import fold
from lesionary.targets.boxes import BoxTruth, as_rows
from lesionary.tasks.detection.counting import output_names
from lesionary.tasks.detection.marks import Marks
from lesionary.tasks.detection.searching import field_of
from lesionary.tasks.study import Study
from lesionary.tasks.variables import Variables

_FEWEST_PATIENTS_FOR_WHOLE_ROWS = 3
_FEWEST_REGIONS, _PARTS_A_SIDE = 5, 4
_FEWEST_PATIENTS_A_STRATUM = 5


@dataclass(frozen=True, kw_only=True)
class BoxStudy(Study[BoxTruth, SlideReading]):
    fields: Sequence[Field]  # For each row.
    marks: Marks
    regions: Sequence[int] | None = None  # If the rows are regions, each one's number on its slide.

    @cached_property
    def is_within_one_patient(self) -> bool:
        return self.regions is not None and len({row.patient_id for row in self.rows}) == 1

    @cached_property
    def patients(self) -> np.ndarray:
        """What folds keep together and intervals resample. With a single patient, each region stands for one."""
        if self.is_within_one_patient:
            return np.array([f"{row.case_id} {n:06}" for row, n in zip(self.rows, self.regions or (), strict=True)])
        return np.array([row.patient_id for row in self.rows])

    @property
    def own_files(self) -> list[str]:
        return output_names(self.cohort.cases)

    def size_text(self, noun: str) -> str:
        patients = counted(len({row.patient_id for row in self.rows}), "patient")
        return f"{counted(len(self.rows), 'annotated image' if self.regions is None else 'region')} of {patients}"

    @property
    def ids(self) -> pd.DataFrame:
        ids = pd.DataFrame([(row.case_id, row.patient_id) for row in self.rows], columns=["case_id", "patient_id"])
        return ids if self.regions is None else ids.assign(region=self.regions)


def box_study(
    cohort: Cohort,
    readings: Mapping[int, SlideReading],
    marks: Marks,
    variables: Variables,
    cache: Cache,
    *,
    is_for_training: bool,
) -> BoxStudy:
    """Cases without annotations stay in the cohort, but are no rows."""
    areas = {row: one.scored_area(readings[row].size_px) for row, one in marks.annotations.items()}
    nothing = "its regions lie off the image, or all of them is marked 'ignore'. Mend the annotations."
    cohort.leave_out(
        [(case, nothing) for case in cohort.cases if case.row in areas and areas[case.row].is_empty], Reason.FAILED
    )
    cohort.sort_by_case_id()
    annotated = [case for case in cohort.cases if case.row in areas]
    if not annotated and not cohort.problems and not cohort.failures:
        cohort.problems.append(Problem("no row has annotations. Enter their files in the column 'annotations'."))
    by_region = is_for_training and len({case.patient_id for case in annotated}) < _FEWEST_PATIENTS_FOR_WHOLE_ROWS
    parts = {
        case.row: _regions(marks.annotations[case.row], areas[case.row]) if by_region else [areas[case.row]]
        for case in annotated
    }
    if by_region and sum(map(len, parts.values())) < _FEWEST_REGIONS:
        parts = {row: [square for part in each for square in _squares(part)] for row, each in parts.items()}

    rows, fields, drawn, numbers = [], [], [], []
    for case in annotated:
        free, is_whole = marks.boxes[case.row], not marks.annotations[case.row].regions
        for number, area in enumerate(parts[case.row], start=1):
            field = field_of(case, readings[case.row], cache, area, skips_glass=is_whole)
            is_own = field.holds(free.centres)
            if is_own.any() or not field.searched.is_empty or not by_region:
                rows.append(case)
                fields.append(field)
                drawn.append(free.take(is_own))
                numbers.append(number)
            free = free.take(~is_own)
    if outside := sum(len(marks.boxes[case.row]) for case in annotated) - sum(map(len, drawn)):
        cohort.notes.append(f"{counted(outside, 'shape')} had the centre outside the scored area, and did not count.")
    truth = BoxTruth(marks.classes, as_rows(drawn), _strata(rows, drawn, by_region=by_region))
    in_order = [readings[case.row] for case in cohort.cases]
    return BoxStudy(
        cohort, in_order, truth, variables, rows, fields=fields, marks=marks, regions=numbers if by_region else None
    )


def _regions(annotations: Annotations, area: Geometry) -> list[Geometry]:
    """Regions that overlap are one. They are numbered from the top of the slide."""
    outlines = shapely.get_parts(shapely.union_all(annotations.regions)) if annotations.regions else [area]
    parts = [area_only(shapely.intersection(outline, area)) for outline in outlines]
    return sorted((part for part in parts if part.area), key=lambda part: part.bounds[1::-1])


def _squares(region: Geometry) -> list[Geometry]:
    xs, ys = np.linspace(region.bounds[:2], region.bounds[2:], _PARTS_A_SIDE + 1).T
    squares = shapely.box(xs[None, :-1], ys[:-1, None], xs[None, 1:], ys[1:, None]).ravel()
    return [area_only(part) for part in shapely.intersection(squares, region) if part.area]


def _strata(rows: Sequence[Case], drawn: Sequence[Boxes], *, by_region: bool) -> np.ndarray:
    """Folds spread the stains, and the images without objects, if there are enough of them for every fold."""
    kinds = [(fold(row.cells.get("stain", "")), len(boxes) > 0) for row, boxes in zip(rows, drawn, strict=True)]
    members: dict[tuple[str, bool], set[object]] = {}
    for index, (kind, row) in enumerate(zip(kinds, rows, strict=True)):
        members.setdefault(kind, set()).add(index if by_region else row.patient_id)
    common = sorted(kind for kind, each in members.items() if len(each) >= _FEWEST_PATIENTS_A_STRATUM)
    return np.array([common.index(kind) if kind in common else 0 for kind in kinds], int)
