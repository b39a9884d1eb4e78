"""Counts the objects on whole images with a saved model."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from lesionary.boxes.overlap import Boxes
from lesionary.cohort.cases import Case, Cohort, Reason
from lesionary.cohort.slide_reading import SlideReading
from lesionary.engine.workspace import Workspace
from lesionary.store.run_folder import RunFolder
from lesionary.tables.writing import csv_text, unescape_formula
from lesionary.targets.boxes import as_rows
from lesionary.tasks.detection import counting
from lesionary.tasks.detection.model import BoxModel
from lesionary.tasks.detection.searching import field_of, search_fields
from lesionary.tasks.plan import Plan


@dataclass(frozen=True)
class Counted:
    """Of the cases that could be searched."""

    cases: list[Case]
    readings: list[SlideReading]
    found: list[Boxes]
    predictions: pd.DataFrame
    detections: pd.DataFrame

    def write(self, folder: RunFolder, *, appends: bool = False) -> None:
        for name, table in {"predictions.csv": self.predictions, "detections.csv": self.detections}.items():
            if appends:
                earlier = pd.read_csv(folder.path / name, dtype=str, keep_default_na=False).map(unescape_formula)
                table = pd.concat([earlier, table.astype(object)])
            folder.write(name, csv_text(table))


def add_unannotated(model: BoxModel, plan: Plan, folder: RunFolder, workspace: Workspace) -> None:
    """Their rows follow the held-out ones, and have no fold."""
    study = plan.study
    cases = zip(study.cohort.cases, study.readings, strict=True)
    if blank := [(case, reading) for case, reading in cases if reading.annotation_count is None]:
        count_whole_images(model, study.cohort, blank, folder, workspace).write(folder, appends=plan.request.validate)


def count_whole_images(
    model: BoxModel,
    cohort: Cohort,
    chosen: Sequence[tuple[Case, SlideReading]],
    folder: RunFolder,
    workspace: Workspace,
) -> Counted:
    """Writes each case's GeoJSON, and pieces.csv. A case that fails is left out of the cohort."""
    head, cache = model.predictor.head, workspace.cache
    fields = [field_of(case, reading, cache) for case, reading in chosen]
    cases, readings, found, pieces, failed = [], [], [], [], []
    for (case, reading), outcome in zip(chosen, search_fields(model.predictor.scorer, fields, workspace), strict=True):
        if isinstance(outcome, str):
            failed.append((case, outcome))
            continue
        candidates, damaged_share = outcome
        if damaged_share:
            cohort.notes.append(f"Row {case.row}: objects on the {damaged_share:.1%} that is corrupt were not counted.")
        (boxes,) = head.answer([as_rows([candidates])]).found
        geojson = counting.boxes_geojson(reading, boxes, head.classes, regions=counting.whole_slide_region(reading))
        folder.write(counting.geojson_name(case), geojson)
        pieces.append(counting.pieces_table(case, reading, reading.tissue(cache), boxes, head.classes))
        cases.append(case)
        readings.append(reading)
        found.append(boxes)
    cohort.leave_out(failed, Reason.FAILED)
    if pieces:
        folder.write("pieces.csv", csv_text(pd.concat(pieces)))

    counts = counting.count_columns(found, head.classes)
    columns: dict[str, object] = {
        "case_id": [one.case_id for one in cases],
        "patient_id": [one.patient_id for one in cases],
    }
    columns |= {"stain": [case.cells["stain"] for case in cases]} if "stain" in cohort.roles else {}
    areas_px, mpps = [one.tissue_area_px for one in readings], [one.mpp for one in readings]
    columns |= {"prediction": counts["count"], **counts, **counting.density_columns(counts["count"], areas_px, mpps)}
    return Counted(cases, readings, found, pd.DataFrame(columns), counting.detections_table(cases, found, head.classes))
