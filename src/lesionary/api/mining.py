"""`mine`: from report text to tags."""

import html
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from lesionary.api.text_files import claimed_path, read_columns, write_files
from lesionary.errors import CaseError, CohortError, LesionaryError, Problem, counted, listed
from lesionary.ontology.reading import read_ontology
from lesionary.ontology.terms import Ontology
from lesionary.progress import Progress
from lesionary.report.highlighting import GENERATOR, MinedReport, render_highlighted
from lesionary.tables.cells import name_key
from lesionary.tables.reading import Table, TableSource
from lesionary.tables.writing import csv_text, escape_formula
from lesionary.text.bookmarks import read_bookmark
from lesionary.text.miner import Findings, Miner
from lesionary.text.relations import RelationModel

_ADDED = ["tags", "uncertain_tags", "negated_tags", "mining_problem"]
_MENTION_COLUMNS = ["row", "case_id", "term", "kind", "status", "cue", "bookmark", "start", "end", "text", "size_mm"]


@dataclass(frozen=True)
class MiningResult:
    tags: pd.DataFrame = field(repr=False)
    mentions: pd.DataFrame = field(repr=False)
    notes: list[str]
    paths: dict[str, Path]  # Of "tags", "mentions" and "html", if they were written.

    def __str__(self) -> str:
        counts = Counter(tag for tags in self.tags["tags"] for tag in tags.split("|") if tag)
        lines = [f"Note: {note}" for note in self.notes]
        lines.append(f"Mined {counted(len(self.tags), 'report')}; {(self.tags['tags'] != '').sum():,} got tags.")
        lines += [f"Most frequent: {listed((f'{tag} {n:,}' for tag, n in counts.most_common()), 8)}."] if counts else []
        return "\n".join([*lines, *(f"{name + ':':<10}{path}" for name, path in self.paths.items())])

    def _repr_html_(self) -> str:
        """Without the reports' text, since notebooks get shared."""
        return f"<pre>{html.escape(str(self))}</pre>{self.tags[_ADDED].to_html(max_rows=10)}"


def mine(
    reports: TableSource,
    *,
    out: Path | str | None = None,
    ontology: TableSource | None = None,
    html: Path | str | None = None,
    relations: Path | str | None = None,
    hedge_alternatives: bool = False,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    quiet: bool = False,
) -> MiningResult:
    """Find the terms of `ontology` in the column `report`. `out` is a CSV file, and the mentions go beside it.

    `html` names a page with the reports highlighted, and `relations` a model from `train_relations`.
    """
    paths = _output_paths(out, html, inputs=[reports, ontology, relations])
    terms, notes = read_ontology(ontology)
    table, own = read_columns(reports, ["report"], ["case_id", "bookmark"], columns, sheet)
    model = RelationModel.load(Path(relations).expanduser()) if relations else None
    findings = _mine_rows(table, own, Miner(terms, model, hedges_alternatives=hedge_alternatives), quiet)
    renamed = _free_names(table.columns)
    tags = pd.DataFrame(
        [
            [*row.cells.values(), *("|".join(sorted(names)) for names in sets), found.problem]
            for row, found in zip(table.rows, findings, strict=True)
            for sets in [(found.tags, found.uncertain_tags, found.negated_tags)]
        ],
        columns=[*(renamed.get(column, column) for column in table.rows[0].cells), *_ADDED],
    )
    mentions = _mention_table(table, own, findings, terms)
    notes += [*table.notes, *_notes(table, findings, renamed, paths.get("tags"))]

    contents = {}
    if "html" in paths:
        pages = [
            MinedReport(
                f"{row.cells.get(own.get('case_id', ''), '')} (row {row.number})", row.cells[own["report"]], one
            )
            for row, one in zip(table.rows, findings, strict=True)
        ]
        contents[paths["html"]] = render_highlighted(table.name, pages)
    if "tags" in paths:  # The tags come last, so that they vouch for the rest.
        # A report that starts like a formula is written with an apostrophe before it, which the file's offsets count.
        escaped = [row.number for row in table.rows if escape_formula(text := row.cells[own["report"]]) != text]
        shift = mentions["row"].isin(escaped)
        written = mentions.assign(start=mentions["start"] + shift, end=mentions["end"] + shift)
        contents |= {paths["mentions"]: csv_text(written), paths["tags"]: csv_text(tags, has_numbers_as_text=True)}
    if contents:
        write_files(contents)
    return MiningResult(tags, mentions, notes, paths)


def _mine_rows(table: Table, own: dict[str, str], miner: Miner, quiet: bool) -> list[Findings]:
    findings, problems = [], []
    with Progress(quiet=quiet).bar("Mining reports", len(table.rows)) as advance:
        for row in table.rows:
            try:
                bookmark = read_bookmark(row.cells[own["bookmark"]]) if "bookmark" in own else None
                findings.append(miner.mine(row.cells[own["report"]], bookmark))
            except CaseError as error:
                problems.append(Problem(str(error), row.number))
            advance(1)
    if not problems and all(found.problem for found in findings):
        reasons = " or ".join(sorted({found.problem for found in findings}))
        problems = [Problem(f"no cell of '{own['report']}' can be read ({reasons}). It must hold English reports.")]
    if problems:
        raise CohortError(table.name, problems)
    return findings


def _free_names(columns: list[str]) -> dict[str, str]:
    """New names for the input's columns that the output's would hide."""
    added, taken = set(map(name_key, _ADDED)), set(map(name_key, columns))
    renamed = {}
    for column in (column for column in columns if name_key(column) in added):
        name = f"input_{column}"
        while name_key(name) in taken:
            name = f"input_{name}"
        renamed[column] = name
        taken.add(name_key(name))
    return renamed


def _mention_table(table: Table, own: dict[str, str], findings: list[Findings], ontology: Ontology) -> pd.DataFrame:
    rows = []
    for row, found in zip(table.rows, findings, strict=True):
        case, text = (row.number, row.cells.get(own.get("case_id", ""), "")), row.cells[own["report"]]
        entries = [
            (one.term, ontology.by_name[one.term].kind or "", one.status, one.cue, one.bookmark, one.start, one.end, "")
            for one in found.mentions
        ] + [("", "size", one.status, "", mark, one.start, one.end, one.written_mm) for one, mark in found.sizes]
        for *entry, start, end, size_mm in sorted(entries, key=lambda entry: entry[5]):
            rows.append([*case, *entry, start, end, text[start:end], size_mm])
    return pd.DataFrame(rows, columns=_MENTION_COLUMNS).astype({"bookmark": "Int64"})


def _notes(table: Table, findings: list[Findings], renamed: dict[str, str], out: Path | None) -> list[str]:
    rows: dict[str, list[int]] = {}
    for row, found in zip(table.rows, findings, strict=True):
        if found.problem:
            rows.setdefault(f"Not read, and so not known to be normal ({found.problem})", []).append(row.number)
        elif len(found.bookmarks) > 1:
            rows.setdefault("Tags of several bookmarks merged; a column 'bookmark' picks one", []).append(row.number)
    notes = [f"{what}: {counted(len(numbers), 'row')} ({listed(numbers, 5)})." for what, numbers in rows.items()]
    notes += [f"The input's column '{column}' is kept as '{name}'." for column, name in renamed.items()]
    if out and table.find("image") and out.parent.resolve() != table.folder.resolve():
        notes.append(f"Relative image paths start from {table.folder}. Move {out.name} there to use it as a cohort.")
    return notes


def _output_paths(out: Path | str | None, page: Path | str | None, inputs: Sequence[object]) -> dict[str, Path]:
    paths = {}
    if out is not None:
        if Path(out).suffix.lower() != ".csv":
            raise LesionaryError(f"-o takes the name of a CSV file, such as tags.csv, not '{out}'.")
        paths["tags"] = claimed_path(out, inputs, lambda head: f"{','.join(_ADDED)}\r\n".encode() in head)
        beside = paths["tags"].with_name(f"{paths['tags'].stem}-mentions.csv")
        paths["mentions"] = claimed_path(
            beside, inputs, lambda head: head.startswith(",".join(_MENTION_COLUMNS).encode())
        )
    if page is not None:
        if Path(page).suffix.lower() not in (".html", ".htm"):
            raise LesionaryError(f"--html takes the name of a page, such as tags.html, not '{page}'.")
        paths["html"] = claimed_path(page, inputs, lambda head: GENERATOR.encode() in head)
    return paths
