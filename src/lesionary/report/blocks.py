"""What a report is made of. All text is plain: the page escapes it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from lesionary.metrics.bootstrap import Estimate

_ROW_CHARACTERS = 120


@dataclass(frozen=True)
class Text:
    text: str
    is_aside: bool = False


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Cards:
    """Key figures, each as (name, value, detail)."""

    cards: Sequence[tuple[str, str, str]]


@dataclass(frozen=True)
class Table:
    """`shown` is for reading. With a `name`, `data` (or else `shown`) is also saved as tables/<name>.csv."""

    shown: pd.DataFrame
    caption: str = ""
    name: str | None = None
    data: pd.DataFrame | None = None
    is_prose: bool = False

    @property
    def is_dense(self) -> bool:
        """Whether its rows need smaller type to fit the page."""
        rows = self.shown.itertuples(index=False, name=None)
        return any(sum(len(str(cell)) + 2 for cell in row) > _ROW_CHARACTERS for row in rows)


@dataclass(frozen=True)
class Figure:
    name: str  # Saved as figures/<name>.svg.
    caption: str
    svg: str


@dataclass(frozen=True)
class Figures:
    figures: Sequence[Figure]


@dataclass(frozen=True)
class Picture:
    jpeg: bytes
    title: str
    lines: Sequence[str] = ()
    is_flagged: bool = False


@dataclass(frozen=True)
class Gallery:
    pictures: Sequence[Picture]
    is_wide: bool = False
    is_large: bool = False  # Two pictures fill the page's width, or one if it is alone.
    legend: Sequence[tuple[str, str]] = ()  # Each a name and its colour, '#rrggbb'.


@dataclass(frozen=True)
class Overlay:
    """A map that the reader fades over a slide's picture. Both span the same area."""

    jpeg: bytes
    map_png: bytes
    title: str
    lines: Sequence[str] = ()
    legend: Sequence[tuple[str, str]] = ()  # Each a name and its colour, '#rrggbb'.


Block = Text | Bullets | Cards | Table | Figures | Gallery | Overlay


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Verdict:
    badge: str
    headline: str
    details: Sequence[str] = ()
    tone: Literal["good", "unclear", "bad", "plain"] = "unclear"

    def __str__(self) -> str:
        return "\n".join([f"{self.badge}: {self.headline}", *self.details])


@dataclass(frozen=True)
class Contents:
    """A report, without what the verb puts around it."""

    verdict: Verdict
    sections: Sequence[Section]
    about: str = ""  # For the subtitle, such as the kind of images.


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    verdict: Verdict
    sections: Sequence[Section]
    caveat: str = ""


def number(value: float, form: str = ".2f") -> str:
    return "undefined" if math.isnan(value) else format(value, form.replace(".", "z.")).replace("-", "−")


def interval(estimate: Estimate, form: str = ".2f") -> str:
    return (
        "no interval" if math.isnan(estimate.low) else f"{number(estimate.low, form)} to {number(estimate.high, form)}"
    )


def with_interval(estimate: Estimate, form: str = ".2f") -> str:
    return "undefined" if math.isnan(estimate.value) else f"{number(estimate.value, form)} ({interval(estimate, form)})"


def card(title: str, estimate: Estimate, form: str = ".2f") -> tuple[str, str, str]:
    return title, number(estimate.value, form), interval(estimate, form)
