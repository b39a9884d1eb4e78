"""Reads a row's cells as numbers and paths, and gathers what is wrong with them."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from lesionary.errors import CaseError
from lesionary.tables.cells import NumberColumn, is_missing
from lesionary.tables.reading import Table


@dataclass(frozen=True)
class RowCells:
    cells: dict[str, str]
    folder: Path
    number_columns: Mapping[str, NumberColumn]
    faults: list[str] = field(default_factory=list)

    @property
    def all_faults(self) -> str:
        return " Also, ".join(self.faults)

    def text(self, column: str) -> str:
        return "" if is_missing(self.cells.get(column, "")) else self.cells[column]

    def numbers(
        self, column: str, counts: Collection[int] = (1,), form: str = "one number"
    ) -> tuple[float, ...] | None:
        texts = _number_texts(self.text(column), column)
        try:
            if texts and len(texts) not in counts:
                raise ValueError(f"'{self.text(column)}' is not {form}")
            return tuple(map(self.number_columns[column].read, texts)) or None
        except ValueError as error:
            self.faults.append(f"in '{column}', {error}.")
            return None

    def number(self, column: str) -> float | None:
        return (self.numbers(column) or [None])[0]

    def paths(self, what: str, texts: Iterable[str]) -> tuple[Path, ...]:
        found = []
        for written in texts:
            try:
                found.append(self._resolve(written))
            except CaseError as error:
                self.faults.append(f"the {what} {error}")
        return tuple(found)

    def _resolve(self, written: str) -> Path:
        written = written.strip('"')  # Windows' "Copy as path" adds them.
        portable = os.path.expanduser(written.replace("\\", "/"))  # noqa: PTH111 (Path's raises on an unknown user)
        # macOS stores accents as two code points where keyboards type one.
        for spelling in (portable, unicodedata.normalize("NFD", portable)):
            if os.path.exists(self.folder / spelling):  # noqa: PTH110 (Path's raises on an overlong name)
                return self.folder / spelling
        if PureWindowsPath(written).drive and os.name != "nt":
            raise CaseError(f"'{written}' is on a Windows drive. Write its path relative to the table.")
        raise CaseError(f"'{written}' does not exist. Paths start from the table's folder, {self.folder}.")


class CellReader:
    """All of a column's cells settle how its numbers are written."""

    def __init__(self, table: Table, rows: Collection[dict[str, str]], number_columns: Iterable[str]) -> None:
        self._folder = table.folder
        self._numbers = {
            column: table.numbers(text for cells in rows for text in _number_texts(cells.get(column, ""), column))
            for column in number_columns
        }

    def row(self, cells: dict[str, str]) -> RowCells:
        return RowCells(cells, self._folder, self._numbers)


def _number_texts(cell: str, column: str) -> list[str]:
    """Split '1 2', '1, 2', '[1,2]', '1;2', '1|2' or '1 × 2', keeping decimal commas together."""
    cell = cell.strip("()[] ")
    if column not in ("box", "spacing", "annotation_offset"):
        return [cell] if cell else []
    texts = re.split(r",?\s*[|;×x\\]\s*|,?\s+", cell) if cell else []
    return cell.split(",") if len(texts) == 1 and (cell.count(",") > 1 or "." in cell) else texts
