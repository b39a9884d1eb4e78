"""Chooses among the named segments of a mask file."""

from collections.abc import Sequence
from dataclasses import dataclass

from lesionary.errors import CaseError, listed
from lesionary.tables.cells import is_missing, name_key


@dataclass(frozen=True)
class Segment:
    number: int
    name: str
    is_empty: bool = False

    def __str__(self) -> str:
        return f"{self.number} '{self.name}'{' (empty)' * self.is_empty}"


def choose_segment(segments: Sequence[Segment], wanted: str | None) -> Segment:
    """By exact name, then by number ('2', or '#2' where a name is '2'), then by name in any case and punctuation."""
    shown = listed(segments, 60)
    if wanted is None:
        matches = [segment for segment in segments if not segment.is_empty]
        if not matches:
            raise CaseError("it outlines nothing. Outline the lesion, or remove the row.")
        if len(matches) > 1:
            raise CaseError(f"it has the segments {shown}. Enter the lesion's name or number in the column 'segment'.")
        return matches[0]
    matches = (
        [segment for segment in segments if segment.name == wanted]
        or [segment for segment in segments if wanted.removeprefix("#").removesuffix(".0") == str(segment.number)]
        or [segment for segment in segments if name_key(segment.name) == name_key(wanted)]
    )
    if len(matches) != 1:
        found = f"{len(matches)} segments that match" if matches else "no segment"
        raise CaseError(f"it has {found} '{wanted}'. Enter one of these in the column 'segment': {shown}.")
    if matches[0].is_empty:
        raise CaseError(f"its segment '{matches[0].name}' is empty. Its segments are {shown}.")
    return matches[0]


def cell_for(segment: Segment, segments: Sequence[Segment]) -> str:
    """What to write in the column 'segment' to choose `segment`."""
    names = [other.name for other in segments]
    if (
        names.count(segment.name) == 1
        and segment.name.isascii()
        and not ("|" in segment.name or is_missing(segment.name))
    ):
        return segment.name
    return f"{'#' * (str(segment.number) in names)}{segment.number}"
