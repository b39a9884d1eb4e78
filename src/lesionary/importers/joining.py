"""Joins the user's sheet to drafted rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from lesionary.cohort.sources import SOURCE_COLUMNS
from lesionary.errors import LesionaryError, counted, listed
from lesionary.importers.draft import Cells, Draft, Leftover
from lesionary.tables.cells import fold, name_key
from lesionary.tables.reading import Row, Table, TableSource, read_table


@dataclass(frozen=True)
class Sheet:
    table: Table
    column: str  # The one to join on.

    @classmethod
    def read(cls, source: TableSource, on: str, sheet: str | None) -> Self:
        table = read_table(source, expected=[on], sheet=sheet)
        if (column := table.find(on)) is None:
            raise LesionaryError(
                f"{table.name} has no column '{on}' for --on. Its columns: {listed(table.columns, 60)}."
            )
        return cls(table, column)


def join_sheet(draft: Draft, keys: Sequence[Cells], sheet: Sheet) -> list[str]:
    """Add the sheet's cells to the rows, and return the new columns.

    `keys` holds each row's identifiers by kind. The kind that the sheet's column matches most often is joined on.
    """
    rows_of: defaultdict[str, list[Row]] = defaultdict(list)
    for row in sheet.table.rows:
        rows_of[fold(row.cells[sheet.column])].append(row)
    known = rows_of.keys() - {""}
    kind = max(keys[0], key=lambda kind: len(known & {fold(own[kind]) for own in keys}))
    found = {fold(own[kind]): own[kind] for own in keys if own[kind]}
    if not known & found.keys():
        raise LesionaryError(
            f"No value of '{sheet.column}' in {sheet.table.name} is a {listed(keys[0])} of these cases. The patient "
            f"ids look like {listed(found.values(), 3)}. Give --on the column that holds them, with any leading zeros."
        )

    taken = {name_key(name) for name in (*SOURCE_COLUMNS, *(name for row in draft.rows for name in row))}
    names = {
        column: f"sheet_{column}" if name_key(column) in taken else column
        for column in sheet.table.columns
        if column != sheet.column or kind != "patient id"
    }
    for cells, own in zip(draft.rows, keys, strict=True):
        matches = rows_of.get(fold(own[kind]), []) if own[kind] else []
        if len({tuple(row.cells[column] for column in names) for row in matches}) == 1:
            cells |= {name: matches[0].cells[column] for column, name in names.items()}
        elif matches:
            problem = f"its {kind} is in rows {listed(row.number for row in matches)} of the sheet, which differ."
            draft.leftovers.append(Leftover("ambiguous", "case", cells["case_id"], f"{problem} Its cells stay blank."))
        else:
            problem = f"its {kind} '{own[kind]}' is not in the sheet, so its cells stay blank."
            draft.leftovers.append(Leftover("unmatched", "case", cells["case_id"], problem))

    without_zeros = {key.lstrip("0"): written for key, written in found.items()}
    for key in rows_of.keys() - found.keys():
        hint = f" Is it '{without_zeros[key.lstrip('0')]}'?" if key.lstrip("0") in without_zeros else ""
        for row in rows_of[key]:
            problem = f"no case has the {kind} '{row.cells[sheet.column]}'.{hint}"
            draft.leftovers.append(Leftover("unmatched", "sheet row", str(row.number), problem))
    joined = counted(len(known & found.keys()), kind)
    draft.notes += [*sheet.table.notes, f"Joined {sheet.table.name} by '{sheet.column}', on {joined}."]
    return list(names.values())
