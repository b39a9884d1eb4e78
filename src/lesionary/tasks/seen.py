"""Cases that a saved model has met in training."""

from collections.abc import Mapping

from lesionary.cohort.cases import Case, Cohort, Reason
from lesionary.cohort.readings import AnyReading
from lesionary.engine.model import Model
from lesionary.errors import Problem, counted


def flag_seen(model: Model, cohort: Cohort, readings: Mapping[int, AnyReading]) -> list[bool]:
    """The column `seen_in_training`."""
    seen = [_what_was_seen(model, cohort, case, readings) is not None for case in cohort.cases]
    if not {"patient_id", "image"} & cohort.roles.keys():
        advice = "Name yours with --column patient_id=NAME."
        cohort.notes.append(f"There is no column 'patient_id', so training patients cannot be recognised. {advice}")
    if any(seen):
        cohort.notes.append(f"{counted(sum(seen), 'case')} had a patient id or image that the model was trained on.")
    return seen


def _what_was_seen(model: Model, cohort: Cohort, case: Case, readings: Mapping[int, AnyReading]) -> str | None:
    return model.seen.what_of(
        case.patient_id if "patient_id" in cohort.roles else None, readings[case.row].fingerprints
    )


def leave_out_seen(model: Model, cohort: Cohort, readings: Mapping[int, AnyReading]) -> None:
    """One known image gives its whole patient away, whatever that patient is called here."""
    seen = {case.patient_id: what for case in cohort.cases if (what := _what_was_seen(model, cohort, case, readings))}
    if not seen:
        return
    details = {
        "image": "The model was trained on an image of this patient.",
        "patient": "The model was trained on this patient id.",
    }
    cohort.leave_out(
        [(case, details[seen[case.patient_id]]) for case in cohort.cases if case.patient_id in seen], Reason.SEEN
    )
    advice = "If other patients merely share those ids, give the ids a prefix."
    cohort.notes.append(f"Left out {counted(len(seen), 'patient')} seen in training. {advice}")
    if not cohort.cases:
        cohort.problems.append(Problem(f"every patient was seen in training, so nothing external is left. {advice}"))
