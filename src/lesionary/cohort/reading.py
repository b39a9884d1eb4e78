"""From a table to a cohort of identified cases."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from lesionary.cohort.cases import Case, Cohort, LeftOut, Reason
from lesionary.cohort.labels import label_key
from lesionary.cohort.row_cells import CellReader
from lesionary.cohort.slide_sources import SLIDE_COLUMNS, holds_slides
from lesionary.cohort.sources import NUMBER_COLUMNS, POINT_COLUMNS, SOURCE_COLUMNS, lesion_source
from lesionary.errors import CohortError, LesionaryError, Problem, counted, listed
from lesionary.images.formats import is_image
from lesionary.tables.cells import blank_spellings, looks_numeric
from lesionary.tables.reading import Row, TableSource, read_table, renamed_columns

STANDARD_COLUMNS = (
    *("case_id", "patient_id", *SOURCE_COLUMNS, *SLIDE_COLUMNS, "label", "ratings", "time", "event"),
    "score_map",
    *("tags", "uncertain_tags", "report", "bookmark"),
    *("split", "site", "stain", "visit"),
)
_OPTIONAL = ("tags", "split", "site", "stain", "visit")  # Wholly blank, they count as absent.
_TOTALS = re.compile(r"((grand |sub)?totals?|sum|mean|average|median):?", re.IGNORECASE)


def read_cohort(
    source: TableSource,
    *,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    needs_patients: bool,
    in_place_of_images: Literal["outcomes", "anything"] | None = None,
) -> Cohort:
    """Read ids and sources. `columns` maps standard names to the table's own, or to '' for none. No image is opened.

    With `in_place_of_images`, score maps become the cases' images. It says what allows a table with neither.
    """
    if isinstance(source, Path | str) and is_image(path := Path(source)):
        advice = "Write a table with the columns 'patient_id' and 'image', or draft one with 'lesionary import dicom'."
        raise LesionaryError(f"{path} is {'a folder' if path.is_dir() else 'an image'}, not a table. {advice}")
    renamed = renamed_columns(columns, STANDARD_COLUMNS)
    table = read_table(source, expected=[*STANDARD_COLUMNS, *renamed.values()], sheet=sheet)

    cohort = Cohort(table, roles={}, notes=list(table.notes))
    chosen = {name: cohort.column(own, f"for --column {name}") if own else None for name, own in renamed.items()}
    found = {name: own for name in STANDARD_COLUMNS if (own := table.find(name)) and own not in chosen.values()}
    cohort.roles = {
        name: own
        for name, own in (found | chosen).items()
        if own and (name in chosen or name not in _OPTIONAL or any(row.cells[own] for row in table.rows))
    }
    if "image" in cohort.roles:
        cohort.roles.pop("score_map", None)
    elif "score_map" in cohort.roles and in_place_of_images:
        cohort.roles["image"] = cohort.roles["score_map"]
    only_outcomes = "image" not in cohort.roles and {"time", "event"} <= cohort.roles.keys()
    needs_images = not (in_place_of_images == "anything" or (in_place_of_images and only_outcomes))
    for name in ["image"] * needs_images + ["patient_id"] * needs_patients:
        if name not in cohort.roles and not renamed.get(name):
            cohort.column(name, f"(name yours with --column {name}=NAME)")
    if "image" not in cohort.roles and needs_images:
        raise CohortError(table.name, cohort.problems)

    rows = _without_repeats(cohort, _with_ids(_without_remarks(cohort), cohort.roles))
    if not rows:
        raise CohortError(table.name, [*cohort.problems, Problem("there are no cases below the header.")])
    _check_ids(cohort, rows)
    _check_outcomes_agree(cohort, rows)
    _add_cases(cohort, rows, needs_markers=needs_images)
    return cohort


def _add_cases(cohort: Cohort, rows: list[Row], *, needs_markers: bool) -> None:
    reader, faulty = CellReader(cohort.table, [row.cells for row in rows], NUMBER_COLUMNS), []
    for row in rows:
        cells = reader.row(row.cells)
        case = Case(row.number, row.cells["case_id"], row.cells["patient_id"], lesion_source(cells), row.cells)
        cohort.cases.append(case)
        if cells.faults and "image" in cohort.roles:
            faulty.append((case, cells.all_faults))
    cohort.leave_out(faulty, Reason.FAILED)
    has_markers = any(name in cohort.roles for name in ("mask", "box", *POINT_COLUMNS))
    unmarked = [case for case in cohort.cases if has_markers and case.source.marker == "whole image"]
    if unmarked and needs_markers and not holds_slides(cohort):  # A slide's tissue is found without a mask.
        advice = "the lesion is not marked. Enter a mask, a box or a point."
        cohort.leave_out([(case, advice) for case in unmarked], Reason.FAILED)


def _without_remarks(cohort: Cohort) -> list[Row]:
    """Pass over a row of units below the header and rows of totals. Neither has an image, or an id of a case."""
    rows, id_columns = [], [cohort.roles[name] for name in ("case_id", "patient_id") if name in cohort.roles]
    for row in cohort.table.rows:
        filled = list(filter(None, row.cells.values()))
        is_units = row is cohort.table.rows[0] and not any(row.cells[own] for own in id_columns)
        is_units &= not any(map(looks_numeric, filled)) and not row.cells.get(cohort.roles.get("label", ""))
        if not row.cells.get(cohort.roles.get("image", "")) and (is_units or (filled and _TOTALS.fullmatch(filled[0]))):
            cohort.left_out.append(LeftOut(row.number, "", "", Reason.REMARK))
            cohort.notes.append(f"Row {row.number} holds totals or units, not a case, and was passed over.")
        else:
            rows.append(row)
    return rows


def _with_ids(table_rows: list[Row], roles: Mapping[str, str]) -> list[Row]:
    """Add the standard names to each row's cells, and the ids that the table may leave out."""
    rows = [
        replace(row, cells={**row.cells, **{name: row.cells[own] for name, own in roles.items()}}) for row in table_rows
    ]
    for name in set(STANDARD_COLUMNS) - set(roles):
        for row in rows:
            row.cells.pop(name, None)  # A column that --column gave another role has lost its own.
    if "case_id" not in roles:
        # The shortest description that tells the rows apart, so that row order changes no id.
        distinct = len({tuple(row.cells.values()) for row in rows})
        for names in (["patient_id"], ["image"], ["mask"], SOURCE_COLUMNS):
            ids = [" ".join(filter(None, map(row.cells.get, names))) for row in rows]
            if all(ids) and len(set(ids)) == distinct:
                break
        for row, case_id in zip(rows, ids, strict=True):
            row.cells["case_id"] = case_id or (f"row {row.number}" if "image" not in roles else "")
    for row in rows:
        row.cells.setdefault("patient_id", row.cells["case_id"])
    return rows


def _without_repeats(cohort: Cohort, rows: list[Row]) -> list[Row]:
    first_of: dict[tuple[str, ...], Row] = {}
    for row in rows:
        first = first_of.setdefault(tuple(row.cells.values()), row)
        if first is not row:
            ids = row.cells["case_id"], row.cells["patient_id"]
            cohort.left_out.append(LeftOut(row.number, *ids, Reason.REPEAT, f"It repeats row {first.number}."))
    if repeats := [entry.row for entry in cohort.left_out if entry.reason is Reason.REPEAT]:
        cohort.notes.append(f"Dropped {counted(len(repeats), 'exact repeat')} of earlier rows: row {listed(repeats)}.")
    return list(first_of.values())


def _check_ids(cohort: Cohort, rows: list[Row]) -> None:
    for name in ("case_id", "patient_id"):
        first_of: dict[str, Row] = {}
        for row in rows:
            identifier = row.cells[name]
            first = first_of.setdefault(identifier.casefold(), row)
            if not identifier:
                message = f"'{name}' is blank. Enter an id, or delete the row." if name in cohort.roles else None
            elif first.cells[name] != identifier:
                message = (
                    f"{name} '{identifier}' differs only in letter case from '{first.cells[name]}' in row "
                    f"{first.number}. Spell them alike if they are the same, or clearly apart."
                )
            elif name == "case_id" and first is not row:
                message = (
                    f"case_id '{identifier}' is also in row {first.number}. Give each lesion one row and its own id."
                )
            else:
                message = None
            if message:
                cohort.problems.append(Problem(message, row.number))


def _check_outcomes_agree(cohort: Cohort, rows: list[Row]) -> None:
    rows_of_patient = Counter(row.cells["patient_id"] for row in rows)
    for name in (name for name in ("time", "event") if name in cohort.roles):
        blanks = blank_spellings(row.cells[name] for row in rows)
        numbers = cohort.table.numbers(row.cells[name] for row in rows)
        first_of: dict[str, tuple[Row, object]] = {}
        for row in rows:
            if row.cells[name] not in blanks and rows_of_patient[row.cells["patient_id"]] > 1:
                try:
                    value: object = numbers.read(row.cells[name])
                except ValueError:
                    value = label_key(row.cells[name])
                first, first_value = first_of.setdefault(row.cells["patient_id"], (row, value))
                if value != first_value:
                    advice = f"Make them agree, or give --column {name}= if it is not the patient's outcome."
                    message = f"'{name}' is {row.cells[name]} here but {first.cells[name]} in row {first.number}"
                    cohort.problems.append(Problem(f"{message}, for one patient. {advice}", row.number))
