"""Reads slides, refuses those that a model cannot measure, and notes what the others lack."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lesionary.cohort.cases import Case, Cohort, Reason
from lesionary.cohort.consistency import counted_notes
from lesionary.cohort.slide_reading import SlideReading
from lesionary.cohort.slide_survey import check_slides, survey_slides
from lesionary.engine.workspace import Workspace
from lesionary.errors import counted, listed
from lesionary.features.tiles import TileScale

_NOTED_UPSAMPLING, _MOST_UPSAMPLING = 1.05, 8
_UNLIKE = {
    True: "the model works in micrometres, and this picture has no scale. Enter it in the column 'mpp'.",
    False: "the model was trained on pictures with no scale, so it cannot tell at which to read this one. "
    "Train it again with the column 'mpp'.",
}


def read_slides(
    cohort: Cohort, workspace: Workspace, *, has_scale: bool | None = None, is_for_prediction: bool = False
) -> dict[int, SlideReading]:
    """By row. `has_scale` says whether a saved model works in micrometres or in pixels."""
    readings = survey_slides(cohort, workspace.cache, workspace.executor)
    if has_scale is not None:
        unlike = [case for case in cohort.cases if (readings[case.row].mpp is not None) != has_scale]
        cohort.leave_out([(case, _UNLIKE[has_scale]) for case in unlike], Reason.FAILED)
    problems = list(cohort.problems)
    check_slides(cohort, readings)
    if is_for_prediction:  # Nothing is learnt or scored, so a slide may well stand under two patients.
        cohort.problems = problems
    return readings


def check_upsampling(cohort: Cohort, readings: dict[int, SlideReading], scale: TileScale) -> None:
    """Images that are coarser than the tiles get a note, and those that are far too coarse fail."""
    times = {case.row: 1 / scale.downsample(readings[case.row].mpp) for case in cohort.cases}
    failed = [
        (case, f"its pixels are {times[case.row]:.0f} times too coarse for tiles of {scale}. Check 'mpp'.")
        for case in cohort.cases
        if times[case.row] > _MOST_UPSAMPLING
    ]
    cohort.leave_out(failed, Reason.FAILED)
    coarse = [case for case in cohort.cases if times[case.row] > _NOTED_UPSAMPLING]
    add_note(cohort, readings, coarse, f"It was upsampled for tiles of {scale}.")


def add_note(cohort: Cohort, readings: dict[int, SlideReading], cases: Sequence[Case], note: str) -> None:
    """To each case's reading, for predictions.csv, and to the cohort."""
    for case in cases:
        readings[case.row] = replace(readings[case.row], notes=(*readings[case.row].notes, note))
    cohort.notes += counted_notes([note] * len(cases))


def corrupt_note(case: Case, corners_px: np.ndarray) -> str:
    """`corners_px` is (tile, xy) at full resolution."""
    where = listed(map(tuple, corners_px.round().astype(int).tolist()), 10)
    return f"Row {case.row}: left out {counted(len(corners_px), 'corrupt tile')}, at (x, y) {where}."
