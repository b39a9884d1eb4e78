"""Each patient's follow-up time, and whether it ended in the event."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from lesionary.cohort.cases import Cohort, Reason
from lesionary.cohort.labels import label_key
from lesionary.cohort.variables import read_variable
from lesionary.errors import Problem, counted, listed
from lesionary.tables.cells import blank_spellings

_UNITS = re.compile(r"(?<![a-z])(hour|day|week|month|year)s?(?![a-z])")


@dataclass(frozen=True)
class Outcomes:
    time_of_patient: dict[str, float]
    event_of_patient: dict[str, bool]
    unit: str | None  # If the time column's name gives it away.


def read_outcomes(cohort: Cohort, event_values: Sequence[str] = ()) -> Outcomes:
    """Patients without a usable outcome are left out. One row of a patient is enough to give it."""
    columns = [cohort.column(name, f"(name yours with --column {name}=NAME)") for name in ("time", "event")]
    if not {"time", "event"} <= cohort.roles.keys():
        cohort.problems += [Problem("risk needs the columns 'time' and 'event'.")] * all(columns)
        cohort.stop_on_problems(allow_failures=False)
    variable = read_variable(cohort, "time", "", is_numeric=True)
    time_of_row = variable.value_of_row if variable else {}
    times = {case.patient_id: float(time_of_row[case.row]) for case in cohort.cases if case.row in time_of_row}
    events = _events(cohort, event_values)

    def lack(patient: str) -> str:
        if patient not in times or patient not in events:
            return f"'{'event' if patient in times else 'time'}' is blank."
        return f"The time {times[patient]:g} is negative." * (times[patient] < 0)

    if unusable := [(case, lack(case.patient_id)) for case in cohort.cases if lack(case.patient_id)]:
        cohort.leave_out(unusable, Reason.NO_OUTCOME)
        rows = listed(sorted(case.row for case, _ in unusable), 10)
        cohort.notes.append(f"Left out {counted(len(unusable), 'row')} with a blank or negative outcome: row {rows}.")
        if not cohort.cases:
            cohort.problems.append(Problem("no row has both a time of 0 or more and an event. Fill both columns."))
    unit = _UNITS.search(cohort.roles["time"].lower())
    return Outcomes(times, events, f"{unit[1]}s" if unit else None)


def _events(cohort: Cohort, event_values: Sequence[str]) -> dict[str, bool]:
    column, blanks = cohort.roles["event"], blank_spellings(case.cells["event"] for case in cohort.cases)
    texts = {case.patient_id: case.cells["event"] for case in cohort.cases if case.cells["event"] not in blanks}
    spelling = {label_key(text): text for text in texts.values()}
    counts, declared = Counter(map(label_key, texts.values())), set(map(label_key, event_values))

    def shown(keys: set[str]) -> str:
        return listed((f"'{spelling[key]}' ({counts[key]:,})" for key in sorted(keys)), 8) or "nothing"

    if not declared and (counts.keys() - {"0", "1"} or "censor" in column.lower()):
        advice = "Say which value means that the event happened, as in --event-value Dead; the rest count as censored."
        cohort.problems.append(Problem(f"'{column}' holds {shown(set(counts))}. {advice}"))
    elif declared and not declared & counts.keys():
        message = f"--event-value {listed(event_values)} matches nothing in '{column}': it holds {shown(set(counts))}."
        cohort.problems.append(Problem(message))
    else:
        declared = declared or {"1"}
        cohort.notes.append(
            f"In '{column}', {shown(declared & counts.keys())} counted as the event and "
            f"{shown(counts.keys() - declared)} as censored."
        )
    return {patient: label_key(text) in declared for patient, text in texts.items()}
