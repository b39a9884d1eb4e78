"""Turns a file or a DataFrame into rows of text, before anything is known about its header."""

import csv
import datetime
import io
import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from lesionary.errors import LesionaryError

MAX_ROWS = 1_000_000
MAX_BYTES = 1_000_000_000
_SEPARATORS = ",;\t|"
_WORKBOOK_ERRORS = (zipfile.BadZipFile, zlib.error, KeyError, IndexError, ValueError, SyntaxError, OSError)


@dataclass(frozen=True)
class Sheet:
    """One way to read a file: a worksheet, or its text split at one separator. `rows` starts afresh on each call."""

    rows: Callable[[], Iterator[list[str]]]
    name: str | None = None
    separator: str | None = None
    row_with_open_quote: Callable[[], int | None] = lambda: None


def sheets_of(path: Path) -> list[Sheet]:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise LesionaryError(f"There is no table at {path}. Give a CSV, TSV, XLSX or Parquet file.")
    if suffix in {".xls", ".ods", ".numbers", ".xlsb"}:
        raise LesionaryError(f"{path.name} is in a format that lesionary does not read. Save it as XLSX or CSV.")
    _refuse_oversize(path, size_bytes=path.stat().st_size)
    if suffix in {".parquet", ".pq"}:
        return [_parquet_sheet(path)]
    try:
        content = path.read_bytes()
    except OSError as error:
        raise LesionaryError(f"{path} cannot be opened: {error.strerror}. Is it open in another program?") from None
    if suffix in {".xlsx", ".xlsm"}:
        return _workbook_sheets(path, content)
    text = (content and UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup) or ""
    if "\0" in text:
        raise LesionaryError(f"{path.name} is not a text table. Save it as CSV, or as XLSX with the ending .xlsx.")
    csv.field_size_limit(MAX_BYTES)  # A cell may hold a whole report.
    return [
        Sheet(partial(_text_rows, path, text, separator), None, separator, partial(_open_quote, text, separator))
        for separator in _SEPARATORS
    ]


def frame_sheet(frame: pd.DataFrame) -> Sheet:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    return Sheet(lambda: _as_text(itertools.chain([frame.columns], frame.itertuples(index=False, name=None))))


def _refuse_oversize(path: Path, *, size_bytes: int = 0, rows: int = 0) -> None:
    if size_bytes > MAX_BYTES or rows > MAX_ROWS:
        raise LesionaryError(f"{path.name} is past the limit of {MAX_ROWS:,} rows or {MAX_BYTES / 1e9:g} GB. Split it.")


def _text_rows(path: Path, text: str, separator: str) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for number, row in enumerate(reader, start=1):
            _refuse_oversize(path, rows=number)
            yield row
    except csv.Error as error:
        raise LesionaryError(f"{path.name}, line {reader.line_num}: {error}. Save it again as CSV.") from None


def _open_quote(text: str, separator: str) -> int | None:
    """The first row that runs over several lines and is not valid CSV. Within one line, a stray quote loses nothing."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    for number in itertools.count(1):
        first_line = reader.line_num + 1
        try:
            if next(reader, None) is None:
                break
        except csv.Error:
            if reader.line_num > first_line:
                return number
    return None


def _workbook_sheets(path: Path, content: bytes) -> list[Sheet]:
    import openpyxl  # A tenth of a second that CSV users need not wait.

    @contextmanager
    def opening() -> Iterator[None]:
        try:
            yield
        except _WORKBOOK_ERRORS as error:
            message = f"{path.name} is damaged or has a password ({error}). Save it again as XLSX."
            raise LesionaryError(message) from None

    with opening(), warnings.catch_warnings(action="ignore"):  # About styles and extensions, which are not read.
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _refuse_oversize(path, size_bytes=sum(entry.file_size for entry in archive.infolist()))
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)

    def rows(name: str) -> Iterator[list[str]]:
        sheet = workbook[name]
        sheet.reset_dimensions()  # Some programs record a wrong size.
        with opening():  # A sheet is parsed only now.
            for number, cells in enumerate(sheet.iter_rows(), start=1):
                if any(texts := [_cell_text(cell.value, cell.number_format or "") for cell in cells]):
                    _refuse_oversize(path, rows=number)
                yield texts

    return [Sheet(partial(rows, sheet.title), name=sheet.title) for sheet in workbook.worksheets]


def _parquet_sheet(path: Path) -> Sheet:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        _refuse_oversize(path, rows=pq.read_metadata(path).num_rows)
        return frame_sheet(pd.read_parquet(path, dtype_backend="pyarrow"))  # Keeps 19-digit ids beside blanks.
    except (pa.ArrowException, OSError) as error:
        raise LesionaryError(f"{path.name} is not a readable Parquet file ({error}). Save it again.") from None


def _as_text(rows: Iterable[Iterable[object]]) -> Iterator[list[str]]:
    return ([_cell_text(value) for value in row] for row in rows)


def _cell_text(value: object, number_format: str = "") -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return "|".join(map(_cell_text, value))
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", number_format):
        return str(value).zfill(len(number_format))
    return str(value)
