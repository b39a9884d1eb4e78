"""What `check` reads and says of follow-up times and events."""

from collections import Counter
from collections.abc import Mapping

from lesionary.api.checking.inspection import Inspection
from lesionary.cohort.cases import Cohort
from lesionary.cohort.readings import NoImage
from lesionary.cohort.variables import Variable, read_variable
from lesionary.engine.workspace import Workspace
from lesionary.errors import counted, listed
from lesionary.report.blocks import Section, Text


def inspect_nothing(cohort: Cohort, label_of_row: Mapping[int, str], workspace: Workspace) -> Inspection:
    text = "The table has no column 'image', so it serves --task risk with --covariate only."
    cohort.notes.append(f"{text} If it has images, name theirs with --column image=NAME.")
    readings = {case.row: NoImage() for case in cohort.cases}
    return Inspection(readings, lambda _: {}, lambda: Section("Images", [Text("There are none.")]))


def check_outcomes(cohort: Cohort) -> list[str]:
    """Lines for the verdict. A time that is no number fails its case. The events may be in any coding."""
    if not {"time", "event"} <= cohort.roles.keys():
        return []
    time, event = (read_variable(cohort, name, "", is_numeric=name == "time") for name in ("time", "event"))
    assert time and event
    times, events = _by_patient(cohort, time), _by_patient(cohort, event)
    usable = {patient: float(times[patient]) for patient in events if float(times.get(patient, -1)) >= 0}
    if rows := [case.row for case in cohort.cases if case.patient_id not in usable]:
        lacking = f"{counted(len(rows), 'row')} with a blank or negative outcome"
        cohort.notes.append(f"--task risk would leave out {lacking}: row {listed(rows, 10)}.")
    if not usable:
        return []
    counts = Counter(event.spelling[str(events[patient])] for patient in usable)
    values = listed((f"'{value}' ({count:,})" for value, count in sorted(counts.items())), 8)
    span = f"{min(usable.values()):g} to {max(usable.values()):g}"
    return [f"Outcomes of {counted(len(usable), 'patient')}: '{event.name}' is {values}, and '{time.name}' {span}."]


def _by_patient(cohort: Cohort, variable: Variable) -> dict[str, float | str]:
    values = variable.value_of_row
    return {case.patient_id: values[case.row] for case in cohort.cases if case.row in values}
