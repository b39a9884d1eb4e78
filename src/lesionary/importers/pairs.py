"""A mask with the series that it was drawn on."""

from dataclasses import dataclass
from pathlib import Path

from lesionary.images.dicom.catalogue import Series
from lesionary.images.segments import Segment


@dataclass(frozen=True)
class Pair:
    series: Series
    mask: Path | None
    segments: tuple[Segment, ...]  # All of the file's. Empty for a mask of one unnamed label.
    paired_by: str
