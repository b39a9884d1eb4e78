"""`import`: from an export or a public data set to a cohort table."""

import html
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Unpack

import pandas as pd

from lesionary.api.options import workspace_for
from lesionary.errors import LesionaryError, counted, listed
from lesionary.executor import Executor
from lesionary.importers.copying import pseudonymised
from lesionary.importers.deeplesion import draft_deeplesion
from lesionary.importers.dicom import Choices, draft_dicom
from lesionary.importers.draft import Draft, Leftover
from lesionary.importers.joining import Sheet, join_sheet
from lesionary.importers.lidc import draft_lidc
from lesionary.importers.pseudonyms import Key
from lesionary.store.files import write_atomically
from lesionary.store.run_folder import RunFolder, reclaim_folder
from lesionary.tables.reading import TableSource
from lesionary.tables.writing import csv_text
from lesionary.tasks.options import RunOptions

_COHORT, _UNMATCHED = "cohort.csv", "unmatched.csv"
_LEFTOVERS_SHOWN = 12


@dataclass(frozen=True)
class ImportResult:
    cohort_path: Path
    cohort: pd.DataFrame  # As text, with paths that start from the folder of `cohort_path`.
    unmatched: pd.DataFrame  # All that is unmatched, ambiguous or unreadable: status, kind, item, problem.
    unmatched_path: Path
    notes: list[str]
    key_path: Path | None = None

    @property
    def failures(self) -> pd.DataFrame:
        return self.unmatched[self.unmatched["status"] == "failed"]

    def __str__(self) -> str:
        cases = f"{counted(len(self.cohort), 'case')} of {counted(self.cohort['patient_id'].nunique(), 'patient')}"
        lines = [*(f"Note: {note}" for note in self.notes), *_leftover_lines(self.unmatched, self.unmatched_path)]
        lines += [f"Imported {cases}.", f"Cohort: {self.cohort_path}"]
        lines += [f"Key:    {self.key_path} (do not share it)"] if self.key_path else []
        return "\n".join(
            [*lines, "Next, give the cohort to 'lesionary check' to see each outline, or to 'lesionary train'."]
        )

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>{self.cohort.to_html(max_rows=10, index=False)}"


def import_dicom(
    source: Path | str,
    *,
    out: Path | str,
    masks: Path | str | None = None,
    table: TableSource | None = None,
    on: str | None = None,
    sheet: str | None = None,
    series: Sequence[str] | str = (),
    segments: Sequence[str] | str = (),
    volume_index: int | None = None,
    patients_by_folder: bool = False,
    pseudonymise: bool = False,
    key: Path | str | None = None,
    keep: Sequence[str] | str = (),
    **options: Unpack[RunOptions],
) -> ImportResult:
    """Pair an export's series with their masks, and join `table` by its column `on`.

    `series` and `segments` choose by description and name, with `*` as a wildcard. With `pseudonymise`, `out` gets
    header-free copies under random ids, and the `key` to them is written elsewhere.
    """
    if (table is None) != (on is None) or (sheet and table is None):
        raise LesionaryError("Give --table FILE together with --on COLUMN, the column that holds the patient ids.")
    if (key or keep) and not pseudonymise:
        raise LesionaryError("--key and --keep go with --pseudonymise.")
    out = _absolute(out)
    ids = _key(out, key) if pseudonymise else None
    own_sheet = Sheet.read(table, on, sheet) if table is not None and on else None
    choices = Choices(
        series=_as_list(series),
        segments=_as_list(segments),
        volume_index=volume_index,
        patients_by_folder=patients_by_folder,
    )
    settings = {"format": "dicom", "pseudonymise": pseudonymise}
    with _importing(out, settings, ["images", "masks"] * pseudonymise, options) as (folder, executor):
        drafted = draft_dicom(_absolute(source), _absolute(masks) if masks else None, out, choices, executor)
        columns = join_sheet(drafted.draft, drafted.keys, own_sheet) if own_sheet and drafted.pairs else []
        if ids is None:
            return _finish(folder, drafted.draft)
        draft = pseudonymised(drafted, columns, _as_list(keep), ids, out, executor) if drafted.pairs else drafted.draft
        return _finish(folder, draft, ids.path)


def import_lidc(source: Path | str, *, out: Path | str, **options: Unpack[RunOptions]) -> ImportResult:
    """Read LIDC-IDRI's DICOM and XML: one row for each nodule, with a consensus mask and the readers' ratings."""
    with _importing(_absolute(out), {"format": "lidc"}, ["masks"], options) as (folder, executor):
        return _finish(folder, draft_lidc(_absolute(source), folder.path, executor))


def import_deeplesion(source: Path | str, *, out: Path | str, **options: Unpack[RunOptions]) -> ImportResult:
    """Read DL_info.csv and Images_png: one row for each lesion, with a CT volume around its box."""
    with _importing(_absolute(out), {"format": "deeplesion"}, ["images"], options) as (folder, executor):
        return _finish(folder, draft_deeplesion(_absolute(source), folder.path, executor))


@contextmanager
def _importing(
    out: Path, settings: Mapping[str, object], subfolders: list[str], options: RunOptions
) -> Iterator[tuple[RunFolder, Executor]]:
    # The record gets no path and no hash of an input: either could give a patient away.
    with (
        workspace_for(options, RunOptions) as workspace,
        reclaim_folder(out, "import", settings, {}, guarded=[_COHORT, *subfolders]) as folder,
    ):
        yield folder, workspace.executor


def _finish(folder: RunFolder, draft: Draft, key_path: Path | None = None) -> ImportResult:
    """With a key, what was left over is named only beside that key."""
    draft = draft.writable()
    leftovers = sorted(set(draft.leftovers), key=lambda one: (one.status, one.kind, len(one.item), one))
    unmatched, unmatched_path = _frame(leftovers), folder.path / _UNMATCHED
    if key_path:
        unmatched_path = key_path.with_name(f"{key_path.stem}-{_UNMATCHED}")
        write_atomically(unmatched_path, csv_text(unmatched))
        leftovers = [replace(one, item="", problem="it is named in the list beside the key.") for one in leftovers]
    folder.write(_UNMATCHED, csv_text(_frame(leftovers)))
    folder.write("failures.csv", csv_text(_frame([one for one in leftovers if one.status == "failed"])))
    if not draft.rows:
        raise LesionaryError("\n".join(["No case could be imported.", *_leftover_lines(unmatched, unmatched_path)]))
    cohort = pd.DataFrame(draft.rows, dtype=str).fillna("")
    folder.write(_COHORT, "\ufeff" + csv_text(cohort, has_numbers_as_text=True))  # Excel needs the mark for accents.
    made = [cells.get(column, "") for cells in draft.rows for column in ("image", "mask")]
    folder.adopt(name for name in made if name.split("/")[0] in folder.guarded)
    folder.finish(rows={"imported": len(cohort), **Counter(unmatched["status"])})
    return ImportResult(folder.path / _COHORT, cohort, unmatched, unmatched_path, draft.notes, key_path)


def _frame(leftovers: list[Leftover]) -> pd.DataFrame:
    return pd.DataFrame(list(map(astuple, leftovers)), columns=["status", "kind", "item", "problem"])


def _leftover_lines(unmatched: pd.DataFrame, path: Path) -> list[str]:
    shown = unmatched.head(_LEFTOVERS_SHOWN).to_numpy()
    lines = [f"{status.capitalize()}: {kind} {item}: {problem}" for status, kind, item, problem in shown]
    totals = listed(f"{count:,} {status}" for status, count in Counter(unmatched["status"]).items())
    return [*lines, f"In all, {totals}. See {path}."] if lines else []


def _key(out: Path, key: Path | str | None) -> Key:
    path = _absolute(key) if key else out.with_name(f"{out.name}-key.csv")
    if out in (path, *path.parents):
        raise LesionaryError(f"The key would lie in {out}, and be shared with it. Give --key a file elsewhere.")
    return Key(path)


def _absolute(path: Path | str) -> Path:
    return Path(path).expanduser().resolve()


def _as_list(names: Sequence[str] | str) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
