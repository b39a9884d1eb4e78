"""Finds the header of a table and reads the rows below it."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from lesionary.errors import CohortError, LesionaryError, Problem, listed
from lesionary.tables.cells import NumberColumn, decimal_marks, fold, name_key
from lesionary.tables.sheets import Sheet, frame_sheet, sheets_of
from lesionary.tables.writing import unescape_formula

TableSource = Path | str | pd.DataFrame

_HEADER_WITHIN_ROWS = 100
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\x1a"))


@dataclass(frozen=True)
class Row:
    number: int  # As a spreadsheet shows it.
    cells: dict[str, str]


@dataclass(frozen=True)
class Table:
    name: str
    folder: Path  # What relative paths in cells start from.
    columns: list[str]
    rows: list[Row]
    notes: list[str]

    def find(self, name: str) -> str | None:
        """The column called `name`, whatever its case, spaces and punctuation."""
        alike = (column for column in self.columns if name_key(column) == name_key(name))
        return name if name in self.columns else next(alike, None)

    def numbers(self, texts: Iterable[str]) -> NumberColumn:
        """A reader for the numbers of one column, given all of them."""
        return NumberColumn(texts, decimal_mark=self.decimal_mark)

    @cached_property
    def decimal_mark(self) -> str | None:
        """The decimal mark that the table shows beyond doubt, if it shows only one."""
        marks = decimal_marks(text for row in self.rows for text in row.cells.values())
        return marks.pop() if len(marks) == 1 else None


def renamed_columns(columns: Mapping[str, str] | None, standard: Collection[str]) -> dict[str, str]:
    """The pairs of --column, by the standard names' own spelling."""
    by_key = {name_key(name): name for name in standard}
    if unknown := [name for name in columns or {} if name_key(name) not in by_key]:
        raise LesionaryError(f"--column takes {listed(standard, 60)} here, not {listed(unknown)}.")
    return {by_key[name_key(name)]: own for name, own in (columns or {}).items()}


def read_table(source: TableSource, *, expected: Collection[str], sheet: str | None = None) -> Table:
    """Read every cell as text. The header is the early row that holds most of the `expected` column names."""
    if isinstance(source, pd.DataFrame):
        name, folder, sheets = str(source.attrs.get("name", "the DataFrame")), Path.cwd(), [frame_sheet(source)]
    else:
        path = Path(source).expanduser().absolute()
        name, folder, sheets = path.name, path.parent, sheets_of(path)
    sheet_names = [candidate.name for candidate in sheets if candidate.name]
    if sheet is not None:
        sheets = [candidate for candidate in sheets if candidate.name and fold(candidate.name) == fold(sheet)]
        if not sheets:
            raise LesionaryError(f"{name} has no sheet '{sheet}'. Its sheets: {listed(sheet_names) or 'none'}.")

    keys = {name_key(column) for column in expected}
    candidates = [(candidate, *_likeliest_header(candidate, keys)) for candidate in sheets]
    chosen, (_, width), header_index = max(candidates, key=lambda candidate: candidate[1])
    if not width:
        raise LesionaryError(f"{name} is empty. It needs a header row and a row for each case.")
    rows = enumerate(_clean_rows(chosen), start=1)
    _, header = next(itertools.islice(rows, header_index, None))
    notes = [f"Read sheet '{chosen.name}' of {listed(sheet_names)}; --sheet chooses."] if len(sheet_names) > 1 else []
    body = _body(name, header, rows, keys, chosen)
    return Table(name, folder, [column for column in header if column], body, notes)


def _clean_rows(sheet: Sheet) -> Iterator[list[str]]:
    for row in sheet.rows():
        yield list(map(clean_cell, row))


def clean_cell(text: str) -> str:
    text = text.replace("_x000D_", "\r")  # As a workbook stores a carriage return. pandas passes it on, also into CSV.
    return unescape_formula(unicodedata.normalize("NFC", text).translate(_INVISIBLE).strip())


def _likeliest_header(sheet: Sheet, keys: set[str]) -> tuple[tuple[int, int], int]:
    """Return (expected names found, cells filled) for the best row, and its index."""
    rows = list(itertools.islice(_clean_rows(sheet), _HEADER_WITHIN_ROWS))
    merits = [(len(keys.intersection(map(name_key, row))), sum(map(bool, row))) for row in rows] or [(0, 0)]
    most_names = max(names for names, _ in merits)
    if rows and sheet.separator and not most_names:
        # A sentence full of commas is wide too, but few other rows are just as wide.
        lengths = Counter(len(row) for row in rows if any(row))
        merits = [(0, sum(map(bool, row)) * (3 * lengths[len(row)] >= lengths.total())) for row in rows]
    best = next(merit for merit in merits if merit[0] == most_names) if most_names else max(merits)
    return best, merits.index(best)


def _body(
    name: str, header: list[str], rows: Iterable[tuple[int, list[str]]], keys: set[str], sheet: Sheet
) -> list[Row]:
    counts = Counter(name_key(column) if name_key(column) in keys else column for column in header if column)
    problems = [
        Problem(f"column '{column}' appears more than once. Rename one. Columns: {listed(filter(None, header), 60)}.")
        for column in header
        if counts[name_key(column) if name_key(column) in keys else column] > 1
    ]
    body, separator, open_quote_row = [], sheet.separator, sheet.row_with_open_quote()
    for number, cells in rows:
        if not any(cells) or cells == header:
            continue
        if separator and any(cells[len(header) :]):
            advice = f"Put quotation marks around a cell that holds {separator!r}."
            problems.append(Problem(f"it has {len(cells)} cells but the header has {len(header)}. {advice}", number))
        if number == open_quote_row or (separator and any(_swallows_rows(cell, separator, header) for cell in cells)):
            problems.append(Problem("a quotation mark is left open, so the rows below it ran together.", number))
        filled = itertools.chain(cells, itertools.repeat(""))
        body.append(Row(number, {column: cell for column, cell in zip(header, filled, strict=False) if column}))
    if problems:
        raise CohortError(name, problems)
    return body


def _swallows_rows(cell: str, separator: str, header: list[str]) -> bool:
    """Whether a cell's inner lines have the shape of whole rows, as between two stray quotation marks."""
    inner_lines = [line for line in cell.splitlines()[1:-1] if line]
    whole_rows = sum(line.count(separator) == len(header) - 1 and f"{separator} " not in line for line in inner_lines)
    return len(header) > 2 and whole_rows > len(inner_lines) / 2
