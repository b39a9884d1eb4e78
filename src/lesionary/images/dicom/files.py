"""Finds files that may be DICOM, without parsing them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from lesionary.errors import CaseError
from lesionary.store.records import digest_of

MAX_FILES = 2_000_000
PREAMBLE_BYTES = 132
_SNIFFED_BYTES = 1024
_STANDARD_UID = b"1.2.840.10008."
_SUFFIXES = (".dcm", ".dicom", ".ima")
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")  # Old systems write no preamble and start with an element.


def looks_like_dicom(name: str, start: bytes) -> bool:
    is_bare = start[:2] in _FIRST_GROUPS and _STANDARD_UID in start[:_SNIFFED_BYTES]
    return start[128:PREAMBLE_BYTES] == b"DICM" or is_bare or name.lower().endswith(_SUFFIXES)


def is_dicom_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return looks_like_dicom(path.name, file.read(_SNIFFED_BYTES))
    except OSError:
        return path.name.lower().endswith(_SUFFIXES) and not path.is_dir()


@dataclass(frozen=True)
class Scope:
    """Where the series of a path is looked for: in all of a folder, or beside a file."""

    folder: Path
    is_deep: bool = True

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(path) if path.is_dir() else cls(path.parent, is_deep=False)

    def files(self) -> list[str]:
        """Sorted, and as text, since an export has too many for Path objects. Hidden files are left out."""
        found: list[str] = []
        waiting, visited = [str(self.folder)], set()
        while waiting:
            folder = waiting.pop()
            if (real := os.path.realpath(folder)) in visited:  # Links can form loops.
                continue
            visited.add(real)
            try:
                with os.scandir(folder) as entries:
                    for entry in sorted(entries, key=lambda entry: entry.name):
                        if entry.name.startswith("."):
                            continue
                        if entry.is_file():
                            found.append(entry.path)
                        elif self.is_deep and entry.is_dir():
                            waiting.append(entry.path)
            except OSError as error:
                raise CaseError(f"the folder {folder} cannot be opened: {error.strerror}.") from None
            if len(found) > MAX_FILES:
                raise CaseError(f"{self.folder} holds more than {MAX_FILES:,} files. Give a folder further down.")
        return sorted(found)


def stamp_of(files: Iterable[str]) -> str:
    """Changes whenever one of the files does, and costs no reading."""
    stats = ((file, os.stat(file)) for file in files)  # noqa: PTH116 (many files)
    return digest_of([(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in stats])
