"""Errors that a user can mend. The command line prints them without a traceback."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

_MOST_REPEATS = 10


class LesionaryError(Exception):
    """Base of every error that names its cause and its fix."""


class CaseError(LesionaryError):
    """One case cannot be used; the others may be fine."""


@dataclass(frozen=True)
class Problem:
    """Something wrong with a table. `row` counts as a spreadsheet does; None means the table as a whole."""

    message: str
    row: int | None = None

    def __str__(self) -> str:
        return self.message if self.row is None else f"row {self.row}: {self.message}"


def in_row_order(problems: Iterable[Problem]) -> list[Problem]:
    """Each once, those of the whole table first."""
    return sorted(dict.fromkeys(problems), key=lambda problem: problem.row or 0)


def problem_lines(problems: Iterable[Problem]) -> list[str]:
    """A line for each, except that a long run of neighbouring rows with one problem shares a line."""
    lines: list[str] = []
    for _, run in itertools.groupby(enumerate(problems), lambda one: (one[1].message, (one[1].row or 0) - one[0])):
        alike = [problem for _, problem in run]
        shared = f"rows {alike[0].row} to {alike[-1].row}: {alike[0].message}"
        lines += [shared] if len(alike) > _MOST_REPEATS else map(str, alike)
    return lines


class CohortError(LesionaryError):
    """All the problems of one table, so that one edit mends them."""

    def __init__(self, table_name: str, problems: Iterable[Problem], advice: str = "") -> None:
        self.table_name, self.advice = table_name, advice
        self.problems = in_row_order(problems)
        super().__init__(table_name, self.problems, advice)

    def __str__(self) -> str:
        heading = f"{self.table_name} has {counted(len(self.problems), 'problem')}:"
        return "\n".join([heading, *(f"  {line}" for line in problem_lines(self.problems)), self.advice]).rstrip()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises on `path` into the failure of one case, naming the file."""
    try:
        yield
    except CaseError as error:
        raise CaseError(f"{path.name}: {error}") from None
    except Exception as error:  # Decoders share no base class, and damaged files reach their odd corners.
        cause = (str(error).strip().splitlines() or [type(error).__name__])[-1].rstrip(".")
        raise CaseError(
            f"{path.name} cannot be read ({cause}). It may be cut short or damaged; export it again."
        ) from None


def missing_extra(needer: str, extra: str) -> str:
    return f"{needer} needs the extra '{extra}'. In lesionary's folder, run: pip install \".[{extra}]\""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(items: Iterable[object], limit: int = 20) -> str:
    """Join items for a message, cutting a long list short."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
