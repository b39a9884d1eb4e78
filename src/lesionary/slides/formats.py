"""Tells slides from other files, by name and first bytes."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

TIFFS = (".tif", ".tiff", ".btf", ".tf8")
PICTURES = (".png", ".jpg", ".jpeg", ".bmp", *TIFFS)
SCANS = (".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".czi", ".vms", ".vmu", ".svslide", ".avs", ".qptiff")
MAX_PIXELS = 80_000_000  # Of what has to be decoded in one piece: a picture, or one strip of a TIFF.

_WHOLE_SLIDE_CLASS = b"1.2.840.10008.5.1.4.1.1.77.1.6"
_SNIFFED_BYTES = 512
_SNIFFED_FILES = 12


def is_whole_slide_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(_SNIFFED_BYTES)
    except OSError:
        return False
    return start[128:132] == b"DICM" and _WHOLE_SLIDE_CLASS in start


def is_dicom_slide(path: Path) -> bool:
    """Whether a file, or one of the first in a folder, is of DICOM's class for whole slides."""
    if path.is_dir():
        return any(map(is_whole_slide_file, islice(files_in(path), _SNIFFED_FILES)))
    return path.suffix.lower() not in PICTURES and is_whole_slide_file(path)


def files_in(folder: Path) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        yield from (Path(entry) for entry in entries if entry.is_file() and not entry.name.startswith("."))
