"""Reads slides, and refuses those that a model cannot measure."""

from lesionary.cohort.cases import Cohort, Reason
from lesionary.cohort.slide_survey import SlideReading, check_slides, survey_slides
from lesionary.engine.workspace import Workspace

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
