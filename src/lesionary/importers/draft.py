"""A cohort table in the making, with all that could not go into it."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

Cells = dict[str, str]


@dataclass(frozen=True, order=True)
class Leftover:
    status: Literal["ambiguous", "failed", "unmatched"]
    kind: str  # Such as 'mask' or 'sheet row'.
    item: str
    problem: str


@dataclass
class Draft:
    rows: list[Cells] = field(default_factory=list)
    leftovers: list[Leftover] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, outcomes: Sequence[Cells | Leftover]) -> None:
        self.rows += [outcome for outcome in outcomes if isinstance(outcome, dict)]
        self.leftovers += [outcome for outcome in outcomes if isinstance(outcome, Leftover)]

    def writable(self) -> "Draft":
        """Archives from other systems can unpack to names that are no text, and that no table can hold."""
        problem = "a folder or file in its path has a name in another system's encoding. Rename it."
        sound: list[Cells] = []
        garbled: list[Cells] = []
        for row in self.rows:
            (sound if all(_as_text(cell) == cell for cell in row.values()) else garbled).append(row)
        leftovers = [*self.leftovers, *(Leftover("failed", "case", row["image"], problem) for row in garbled)]
        return Draft(
            sound,
            [replace(one, item=_as_text(one.item), problem=_as_text(one.problem)) for one in leftovers],
            self.notes,
        )


def _as_text(name: str) -> str:
    return name.encode(errors="replace").decode()


def numbered(names: list[str]) -> list[str]:
    """Make ids distinct, in any letter case too, by numbering those that repeat."""
    totals = Counter(name.casefold() for name in names)
    taken, counts, ids = set(totals), Counter[str](), []
    for name in names:
        identifier = name
        while totals[name.casefold()] > 1 and identifier.casefold() in taken:
            counts[name.casefold()] += 1
            identifier = f"{name}_{counts[name.casefold()]}"
        taken.add(identifier.casefold())
        ids.append(identifier)
    return ids


def path_from(folder: Path, path: Path | str) -> str:
    """As a table in `folder` has to write it."""
    try:
        return Path(os.path.relpath(os.path.realpath(path), os.path.realpath(folder))).as_posix()
    except ValueError:  # On another Windows drive.
        return Path(path).absolute().as_posix()
