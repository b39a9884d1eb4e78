"""What `check` needs to know of any kind of image."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lesionary.cohort.readings import AnyReading
from lesionary.report.blocks import Section


@dataclass(frozen=True)
class Inspection:
    readings: Mapping[int, AnyReading]  # By row.
    cells: Callable[[int], dict[str, object]]  # What was read of a row, by column of cases.csv.
    pictures: Callable[[], Section]
