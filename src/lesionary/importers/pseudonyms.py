"""Random stand-ins for ids, and the key that undoes them."""

import re
import secrets
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd
from filelock import FileLock

from lesionary.errors import LesionaryError, listed
from lesionary.importers.draft import Cells
from lesionary.store.files import write_atomically
from lesionary.tables.cells import fold, is_missing, looks_numeric, name_key
from lesionary.tables.reading import read_table
from lesionary.tables.writing import csv_text

_KEY_COLUMNS = ("kind", "pseudonym", "original")
_STUDY_COLUMNS = ("label", "ratings", "tags", "time", "event", "split")
_IDENTIFYING_HEADER = re.compile(
    r"name|birth|geb[ou]|naiss|nacim|address|street|postcode|postal|phone|mail|accession|initials|insurance"
    r"|\b(id|uid|mrn|nhs|ssn|dob|zip|nom|prénom|nombre|patient|subject|date|datum|fecha)$|\b(id|uid|mrn|dob|date)\b"
)
_DATE_OR_LONG_NUMBER = re.compile(r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}|(?<![.,\d])\d{6,}(?![.,]?\d)")


class Key:
    """Reads an earlier key, so that a patient keeps one pseudonym when the export grows."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._pseudonyms: dict[tuple[str, str], str] = {}
        self._as_read = self._stored()
        if path.exists():
            table = read_table(path, expected=_KEY_COLUMNS)
            columns = [table.find(name) or "" for name in _KEY_COLUMNS]
            if not all(columns) or len(table.columns) > len(columns):
                raise LesionaryError(f"{path} exists and is not a key as lesionary writes it. Give --key another file.")
            for row in table.rows:
                kind, pseudonym, original = (row.cells[column] for column in columns)
                self._pseudonyms[kind, original] = pseudonym
        self._used = set(self._pseudonyms.values())

    def pseudonym(self, kind: str, original: str) -> str:
        """Random, since a hash or a running number could be traced back from a list of ids."""
        while (kind, original) not in self._pseudonyms:
            if (candidate := f"{kind}-{secrets.token_hex(4)}") not in self._used:
                self._used.add(self._pseudonyms.setdefault((kind, original), candidate))
        return self._pseudonyms[kind, original]

    def save(self) -> None:
        rows = sorted((kind, pseudonym, original) for (kind, original), pseudonym in self._pseudonyms.items())
        with FileLock(self.path.with_name(f".{self.path.name}.lock")):
            if self._stored() != self._as_read:  # Writing now would lose the other's pseudonyms.
                raise LesionaryError(f"Another import has added to {self.path} meanwhile. Run this one again.")
            write_atomically(self.path, csv_text(pd.DataFrame(rows, columns=list(_KEY_COLUMNS))))
            self.path.chmod(0o600)

    def _stored(self) -> bytes | None:
        return self.path.read_bytes() if self.path.is_file() else None


def harmless_columns(
    rows: Sequence[Cells], columns: Sequence[str], ids: Collection[str], keep: Sequence[str]
) -> list[str]:
    """Those of a sheet's `columns` that hold numbers or categories, and those that the user vouches for."""
    by_key = {name_key(column): column for column in columns}
    if unknown := [name for name in keep if name_key(name) not in by_key]:
        raise LesionaryError(f"--keep does not know {listed(unknown)}. The sheet's columns: {listed(columns, 60)}.")
    vouched, folded_ids = {name_key(name) for name in (*keep, *_STUDY_COLUMNS)}, set(map(fold, ids))
    return [
        column
        for column in columns
        if name_key(column) in vouched or not _may_identify(column, rows, folded_ids - {""})
    ]


def _may_identify(column: str, rows: Sequence[Cells], ids: set[str]) -> bool:
    header = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column))).casefold()
    values = [value for _, value in {(row["patient_id"], fold(row.get(column, ""))) for row in rows}]
    values = [value for value in values if not is_missing(value)]
    if _IDENTIFYING_HEADER.search(header) or any(map(_DATE_OR_LONG_NUMBER.search, values)):
        return True
    if all(map(looks_numeric, values)):
        return any(fold(row.get(column, "")) == fold(row["patient_id"]) for row in rows) and set(values) <= ids
    # Text that differs from patient to patient is a name or a remark, not a category.
    words = {word for value in values for word in (value, *re.split(r"[\s,;:/\\()]+", value))}
    return len(set(values)) > len(values) / 2 or any(word in ids and not word.isdecimal() for word in words)
