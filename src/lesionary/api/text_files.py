"""Input and output of the commands for report text, which write single files rather than a run folder."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from lesionary.errors import CohortError, LesionaryError, Problem, listed
from lesionary.store.files import lock, write_atomically
from lesionary.tables.reading import Table, TableSource, read_table, renamed_columns

_HEAD_BYTES = 1 << 20


def read_columns(
    source: TableSource, needed: list[str], optional: list[str], columns: Mapping[str, str] | None, sheet: str | None
) -> tuple[Table, dict[str, str]]:
    """The table, and its own name for each of these columns that it has."""
    renamed = renamed_columns(columns, [*needed, *optional])
    wanted = {name: renamed.get(name, name) for name in (*needed, *optional)}
    table = read_table(source, expected=wanted.values(), sheet=sheet)
    own = {name: found for name, column in wanted.items() if (found := table.find(column))}
    # Without a header, the first report passes for one, and is not to be printed.
    shown = listed(column if len(column) <= 40 else "(a long text)" for column in table.columns)
    if problems := [
        Problem(f"it has no column '{wanted[name]}'. Its columns: {shown}. Name yours with --column {name}=NAME.")
        for name in (*needed, *renamed)
        if name not in own
    ] or ([] if table.rows else [Problem("it has a header, but no rows.")]):
        raise CohortError(table.name, problems)
    return table, own


def claimed_path(name: Path | str, inputs: Sequence[object], is_own: Callable[[bytes], bool]) -> Path:
    """A path that is free, or holds an earlier output: one whose first bytes satisfy `is_own`."""
    path = Path(name).expanduser().absolute()
    if not path.exists():
        return path
    sources = [Path(source).expanduser() for source in inputs if isinstance(source, Path | str)]
    if any(source.exists() and source.samefile(path) for source in sources):
        raise LesionaryError(f"{path} is an input of this command. Give the output another name.")
    with suppress(OSError), path.open("rb") as file:
        if is_own(file.read(_HEAD_BYTES)):
            return path
    raise LesionaryError(f"{path} exists, and this command did not write it. Move it, or give another name.")


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """The last file vouches for the others, so an earlier one of its name goes before they change."""
    *others, path = contents
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # One file is replaced in one step. Several, from two commands at once, would mix.
        with lock(path.with_name(f".{path.name}.lock"), path) if others else nullcontext():
            if others:
                path.unlink(missing_ok=True)
            for path, content in contents.items():
                write_atomically(path, content)
    except OSError as error:
        advice = " Is it open elsewhere?" * isinstance(error, PermissionError)
        raise LesionaryError(f"Cannot write {path}: {error.strerror or error}.{advice}") from None
