"""Measurements, and whether they are of this study or an earlier one."""

import re
from dataclasses import dataclass
from typing import Literal

_NUMBER = r"(?:\d{1,4}(?:\.\d{1,3}|,\d{1,2})?|\.\d{1,2})"
_UNIT = r"(?:[mc]m|(?:milli|centi)met(?:er|re)s?)"
_SIDE = re.compile(rf"({_NUMBER})[\s-]{{0,3}}({_UNIT})?", re.IGNORECASE)
_SIZE = re.compile(
    rf"(?<![\w.])(?:{_NUMBER}\s{{0,3}}(?:{_UNIT})?\s{{0,3}}(?:[x×*]|by)\s{{0,3}}){{0,2}}{_NUMBER}[\s-]{{0,3}}{_UNIT}\b"
    r"(?!\s?(?:hg|h2o|[23²³]\b|/s)"
    r"|\s(?:above|below|from|(?:proximal|distal|superior|inferior) to|slices?|sections?)\b)",
    re.IGNORECASE,
)
_TIME = re.compile(
    r"\b(?:(?P<then>previously|formerly|prior|previous|earlier|was|were|from|compared (?:to|with))"
    r"|now|currently|today|measures|to)\b",
    re.IGNORECASE,
)
_THEN_AFTER = re.compile(r"\s(?:previously|before|(?:on|in|at) (?:the )?(?:prior|previous|last))\b(?! ?\d)", re.I)
_NAMING = re.compile(r"\s+(?:seen|noted|described|identified|demonstrated|reported)", re.IGNORECASE)
_LOOK_BACK_CHARACTERS = 60


@dataclass(frozen=True)
class Size:
    start: int
    end: int
    sides_mm: tuple[float, ...]
    status: Literal["current", "previous"]

    @property
    def written_mm(self) -> str:
        return " x ".join(f"{side:g}" for side in self.sides_mm)


def find_sizes(text: str, start: int, end: int) -> list[Size]:
    """The sizes in one sentence. A number counts only with a unit of length."""
    sizes: list[Size] = []
    for match in _SIZE.finditer(text, start, end):
        sides = _SIDE.findall(match[0])
        sides_mm = tuple(
            round(float(number.replace(",", ".")) * (10 if (unit or sides[-1][1])[0] in "cC" else 1), 3)
            for number, unit in sides
        )
        since = max(sizes[-1].end if sizes else start, match.start() - _LOOK_BACK_CHARACTERS)
        times = [time for time in _TIME.finditer(text, since, match.start()) if not _NAMING.match(text, time.end())]
        # A bare 'was' is only the tense of the report, unless a size stands before it: '12 mm (was 9 mm)'.
        times = [time for time in times if sizes or time[0].lower() not in ("was", "were")]
        is_previous = bool(times and times[-1]["then"]) or bool(_THEN_AFTER.match(text, match.end(), end))
        sizes.append(Size(match.start(), match.end(), sides_mm, "previous" if is_previous else "current"))
    return sizes
