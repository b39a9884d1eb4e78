"""Gathers the files of a DICOM slide, and refuses layouts that would be read only in part."""

import math
import warnings
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from pydicom import Dataset, uid
from pydicom.filereader import read_partial

from lesionary.errors import CaseError, reading
from lesionary.slides.formats import files_in, is_whole_slide_file
from lesionary.slides.scale import RecordedScale
from lesionary.slides.slide import Slide
from lesionary.slides.vendors import open_with_openslide

_FUNCTIONAL_GROUPS = 0x52009229  # From here on, a header may describe each of a million frames.
_READABLE = (uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit, uid.JPEG2000, uid.JPEG2000Lossless)
_ADVICE = "Export the slide again as one focal plane in 8-bit colour, with JPEG or JPEG 2000."


def open_dicom_slide(path: Path) -> tuple[Slide, list[RecordedScale]]:
    finest = level_files(path)[0]
    header = _header(finest)
    slide, recorded = open_with_openslide(finest)
    if slide.size_px[0] != header.TotalPixelMatrixColumns:  # OpenSlide passes over a file that it cannot parse.
        slide.close()
        raise CaseError(f"its finest level, {finest.name}, is cut short or damaged. Copy or export it again.")
    return slide, recorded


def level_files(path: Path) -> list[Path]:
    """The files with the pixels of the slide that `path`, a folder or one of its files, stands for. Finest first."""
    own = None if path.is_dir() else _header(path).get("SeriesInstanceUID")
    series_of, unreadable = {}, []
    for file in sorted(files_in(path if path.is_dir() else path.parent)):
        try:
            with reading(file):
                stat = file.stat()
                series_of[file] = _series_of(file, (stat.st_size, stat.st_mtime_ns))
        except CaseError as error:
            unreadable.append(error)
    series = set(series_of.values()) - {None}
    if unreadable and len(series) <= 1:
        raise unreadable[0]  # It may be the finest level.
    if own is None and len(series) > 1:
        raise CaseError(f"the folder holds {len(series)} slides. Give one of the files of the slide that you mean.")
    headers = {file: _header(file) for file, its in series_of.items() if its is not None and own in (None, its)}
    levels = {file: header for file, header in headers.items() if "VOLUME" in header.get("ImageType", ())}
    if not levels:
        raise CaseError("it holds only a label or an overview. Put all the slide's files in one folder.")
    by_width = defaultdict(list)
    for header in levels.values():
        _check_encoding(header)
        by_width[header.TotalPixelMatrixColumns].append(header)
    for parts in by_width.values():
        _check_is_whole(parts)
    return sorted(levels, key=lambda file: -levels[file].TotalPixelMatrixColumns)


@lru_cache(100_000)  # A folder may hold the files of a whole cohort, and each row looks through it.
def _series_of(path: Path, _stamp: tuple[int, int]) -> str | None:
    return str(_header(path).get("SeriesInstanceUID", "")) if is_whole_slide_file(path) else None


def _header(path: Path) -> Dataset:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        header = read_partial(file, stop_when=lambda tag, *_: tag >= _FUNCTIONAL_GROUPS)
        if not file.read(1):
            raise CaseError("it is cut short before its pixels. Copy or export it again.")
        return header


def _check_encoding(header: Dataset) -> None:
    syntax = header.file_meta.TransferSyntaxUID
    if syntax not in _READABLE:
        raise CaseError(f"its transfer syntax, {syntax.name}, is not supported for slides. {_ADVICE}")
    if (planes := int(header.get("TotalPixelMatrixFocalPlanes") or 1)) > 1:
        raise CaseError(f"it has {planes} focal planes, which is not supported. {_ADVICE}")
    if (paths := int(header.get("NumberOfOpticalPaths") or 1)) > 1:
        raise CaseError(f"it has {paths} optical paths, which is not supported. {_ADVICE}")
    if (header.SamplesPerPixel, header.BitsAllocated) != (3, 8):
        kind = f"{header.BitsAllocated}-bit {header.PhotometricInterpretation}"
        raise CaseError(f"its pixels are {kind}, which is not supported. {_ADVICE}")


def _check_is_whole(headers: list[Dataset]) -> None:
    """`headers` are those of one level. A missing part would look like glass."""
    parts = {header.get("InConcatenationNumber"): header for header in headers}  # A copied file counts once.
    first = headers[0]
    if len({header.get("ConcatenationUID") or header.SOPInstanceUID for header in headers}) > 1:
        raise CaseError(f"it has several images of one size, such as focal planes, which is not supported. {_ADVICE}")
    expected = int(first.get("InConcatenationTotalNumber") or max(number or 1 for number in parts))
    if len(parts) < expected:
        raise CaseError(
            f"a level is a concatenation of {expected} files, and {expected - len(parts)} of them cannot be found. "
            "Put all the slide's files in one folder."
        )
    frames = sum(int(header.get("NumberOfFrames") or 1) for header in parts.values())
    tiles = math.ceil(first.TotalPixelMatrixColumns / first.Columns) * math.ceil(
        first.TotalPixelMatrixRows / first.Rows
    )
    if frames < tiles and first.get("DimensionOrganizationType") == "TILED_FULL":
        raise CaseError(f"a level has {frames:,} of its {tiles:,} tiles. Put all the slide's files in one folder.")
    if frames > tiles:
        raise CaseError(f"its tiles overlap or lie in several planes, which is not supported. {_ADVICE}")
