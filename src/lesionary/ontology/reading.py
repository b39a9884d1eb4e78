"""Reads an ontology from a table or a plain list of terms."""

import itertools
from pathlib import Path

import pandas as pd

from lesionary.errors import CohortError, LesionaryError, Problem, listed
from lesionary.ontology.repairing import Entry, repaired
from lesionary.ontology.terms import Kind, Ontology, Term
from lesionary.tables.cells import is_missing, name_key, split_list
from lesionary.tables.reading import Table, TableSource, clean_cell, read_table
from lesionary.tables.sheets import sheets_of

MAX_TERMS = 200_000
_DEFAULT = Path(__file__).with_name("lesions.csv")
_COLUMNS = {
    "name": ("term", "terms", "tag", "name"),
    "kind": ("kind", "class"),
    "synonyms": ("synonyms", "synonym"),
    "parents": ("parents", "parent", "term_parents"),
    "excludes": ("excludes", "exclusions", "exclusive", "term_exclusive"),
}
_KINDS: dict[str, Kind | None] = {"bodypart": "body part", "type": "type", "attribute": "attribute", "": None}
_HEADER_WITHIN_ROWS = 20


def read_ontology(source: TableSource | None = None) -> tuple[Ontology, list[str]]:
    """Return the ontology and a note for each kind of repair. Without a source, the built-in lesion ontology."""
    if source is None:
        return read_ontology(_DEFAULT)[0], []  # It states each exclusion once, which is no news to a user.
    notes: list[str] = []
    if not isinstance(source, pd.DataFrame) and (entries := _listed_entries(Path(source).expanduser())):
        name = Path(source).name
    else:
        table = read_table(source, expected=[name for names in _COLUMNS.values() for name in names])
        name, (entries, notes) = table.name, _table_entries(table)
    if not entries:
        raise LesionaryError(f"{name} has no terms. Give each term a row.")
    if len(entries) > MAX_TERMS:
        raise LesionaryError(f"{name} is past the limit of {MAX_TERMS:,} terms. Keep those that you want as tags.")
    if joined := [repr(one) for entry in entries for one in entry.term.synonyms if "," in one or ";" in one]:
        notes.append(f"Each of these is one synonym, since only '|' separates them: {listed(joined, 3)}.")
    ontology, repairs = repaired(name, entries)
    return ontology, [f"{name}: {note}" for note in (*notes, *repairs)]


def _listed_entries(path: Path) -> list[Entry]:
    """The lines of a file that has no header, each as `term` or `term | synonym | ...`. Empty for a table."""
    sheets = sheets_of(path)
    headers = {name_key(name) for name in (*_COLUMNS["name"], *_COLUMNS["synonyms"], *_COLUMNS["parents"])}
    early = [row for sheet in sheets for row in itertools.islice(sheet.rows(), _HEADER_WITHIN_ROWS)]
    if any(name_key(cell) in headers for row in early for cell in row):
        return []
    lines = next((sheet for sheet in sheets if sheet.separator == "|"), sheets[0])
    others = (row for sheet in sheets if not sheet.separator or sheet is not lines for row in sheet.rows())
    if path.suffix.lower() != ".txt" and any(sum(map(bool, row)) > 1 for row in others):
        return []
    return [
        Entry(number, Term(name=names[0], synonyms=names[1:]))
        for number, row in enumerate(lines.rows(), start=1)
        if (names := _names(clean_cell("|".join(row)))) and not names[0].startswith("#")
    ]


def _table_entries(table: Table) -> tuple[list[Entry], list[str]]:
    columns = {field: next(filter(None, map(table.find, names)), "") for field, names in _COLUMNS.items()}
    if not columns["name"]:
        message = f"it has no column 'term'. Its columns: {listed(table.columns)}. Rename the one with the terms."
        raise CohortError(table.name, [Problem(message)])
    entries, problems, unknown_kinds = [], [], set()
    for row in table.rows:
        cells = {field: row.cells.get(column, "") for field, column in columns.items()}
        lists = {field: _names(cells[field]) for field in ("synonyms", "parents", "excludes")}
        if "|" in cells["name"]:
            problems.append(Problem("its term holds '|'. Put other names in the column 'synonyms'.", row.number))
        elif any(map(str.isalnum, cells["name"])):
            kind = "" if is_missing(cells["kind"]) else name_key(cells["kind"])
            unknown_kinds |= set() if kind in _KINDS else {cells["kind"]}
            entries.append(
                Entry(row.number, Term(name=" ".join(cells["name"].split()), kind=_KINDS.get(kind), **lists))
            )
        elif any(lists.values()):
            problems.append(Problem(f"its '{columns['name']}' is blank. Fill it in, or delete the row.", row.number))
    if problems:
        raise CohortError(table.name, problems)
    notes = [f"Left out kinds other than body part, type and attribute: {listed(sorted(unknown_kinds))}."]
    return entries, notes if unknown_kinds else []


def _names(cell: str) -> tuple[str, ...]:
    """Without the NA that R writes for a blank, which would become every root's parent."""
    return tuple(" ".join(name.split()) for name in split_list(cell) if not is_missing(name))
