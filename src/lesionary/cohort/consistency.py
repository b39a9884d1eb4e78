"""Checks that need all of a cohort's images: copies, and scales that do not go together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from lesionary.cohort.cases import Case, Cohort
from lesionary.cohort.map_survey import MapReading
from lesionary.cohort.slide_reading import SlideReading
from lesionary.cohort.survey import Reading
from lesionary.errors import Problem, counted, listed
from lesionary.images.lesion import Scale
from lesionary.tables.cells import fold

Layout = tuple[Scale, ...]  # The scale of each of a case's views: its segments in each of its images.


def layout_of(reading: Reading) -> Layout:
    return tuple(facts.scale for facts in reading.facts)


def describe_layout(layout: Layout) -> str:
    return str(layout[0]) if len(layout) == 1 else f"{len(layout)} images or segments a case ({listed(layout)})"


def check_images(cohort: Cohort, readings: Mapping[int, Reading], *, is_for_training: bool) -> None:
    """Add what the images show to the cohort's notes and problems."""
    check_copies(cohort, readings, "lesion")
    _check_one_layout(cohort, readings, is_for_training)
    cohort.notes += reading_notes(cohort, readings)
    views = (facts for case in cohort.cases for facts in readings[case.row].facts)
    if is_for_training and any(facts.marker == "whole image" and not facts.scale.is_flat for facts in views):
        message = (
            "nothing says where the lesions are. Add a column 'mask' (or name yours with --column mask=NAME), 'box', "
            f"or 'x_mm', 'y_mm' and 'z_mm'. The columns are: {listed(cohort.table.columns, 60)}."
        )
        cohort.problems.append(Problem(message))


def check_copies(cohort: Cohort, readings: Mapping[int, Reading | SlideReading | MapReading], noun: str) -> None:
    """The same pixels under two patients would sit on both sides of a split."""
    first_with_mark: dict[str, Case] = {}
    first_with_lesion: dict[str, Case] = {}
    twins = []
    for case in cohort.cases:
        reading = readings[case.row]
        sharers = [first_with_mark.setdefault(mark, case) for mark in sorted(reading.fingerprints)]
        twin = first_with_lesion.setdefault(reading.key, case)
        if other := next((other for other in sharers if other.patient_id != case.patient_id), None):
            message = (
                f"patient '{case.patient_id}' has the same image as patient '{other.patient_id}' in row {other.row}. "
                "Give both rows one patient_id, or correct the path."
            )
            cohort.problems.append(Problem(message, case.row))
        elif fold(twin.cells.get("label", "")) != fold(case.cells.get("label", "")):
            message = f"the same {noun} has another label in row {twin.row}. Keep one row; readers go in 'ratings'."
            cohort.problems.append(Problem(message, case.row))
        elif twin is not case:
            twins.append(case.row)
    if twins:
        cohort.notes.append(f"The same {noun} stands under another case_id in row {listed(twins)}; each row counts.")


def _check_one_layout(cohort: Cohort, readings: Mapping[int, Reading], is_for_training: bool) -> None:
    rows_of: defaultdict[Layout, list[int]] = defaultdict(list)
    for case in cohort.cases:
        rows_of[layout_of(readings[case.row])].append(case.row)
    usual, *others = sorted(rows_of, key=lambda layout: -len(rows_of[layout])) or [()]
    for layout in others:
        rows = rows_of[layout]
        message = (
            f"{counted(len(rows), 'row')} ({listed(rows)}) give{'s' * (len(rows) == 1)} {describe_layout(layout)}, "
            f"but most give {describe_layout(usual)}. One model cannot measure both. Fill the columns 'spacing' or "
            "'modality', or make two cohorts."
        )
        if is_for_training or layout[0].unit != usual[0].unit:
            cohort.problems.append(Problem(message, rows[0]))
        else:
            cohort.notes.append(message)

    markers = Counter(case.source.marker for case in cohort.cases)
    if len(markers) > 1:
        mix = listed(f"{count} by {marker}" for marker, count in sorted(markers.items()))
        cohort.notes.append(
            f"Lesions are marked in different ways ({mix}). If that follows the label, scores are too high."
        )


def reading_notes(cohort: Cohort, readings: Mapping[int, Reading]) -> list[str]:
    return counted_notes(note for case in cohort.cases for note in notes_of(readings[case.row]))


def counted_notes(notes: Iterable[str]) -> list[str]:
    """The cases' notes, each once with the number of cases that it concerns."""
    counts = Counter(notes)
    return [
        f"{counted(count, 'case')}: {note}"
        for note, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    ]


def notes_of(reading: Reading) -> list[str]:
    return list(dict.fromkeys(note for facts in reading.facts for note in facts.notes))
