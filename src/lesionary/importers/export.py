"""The files and series of a DICOM export."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from lesionary.errors import LesionaryError
from lesionary.executor import Executor
from lesionary.images.dicom.catalogue import Catalogue, Series
from lesionary.images.dicom.files import Scope
from lesionary.importers.draft import Cells, Leftover, path_from


@dataclass(frozen=True)
class Export:
    folder: Path
    files: list[str]
    catalogue: Catalogue

    @classmethod
    def read(cls, folder: Path, executor: Executor) -> Self:
        files = files_in(folder)
        catalogue = Catalogue.read_in_parallel(files, executor)
        if not catalogue.series:
            raise LesionaryError(f"{folder} holds no DICOM image that can be read. Unpack any archives in it first.")
        return cls(folder, files, catalogue)

    def name_of(self, file: Path | str) -> str:
        return Path(os.path.relpath(file, self.folder)).as_posix()

    def damaged(self) -> list[Leftover]:
        causes = self.catalogue.damaged | {
            file: cause for series in self.catalogue.series.values() for file, cause in series.damaged.items()
        }
        return [Leftover("failed", "file", self.name_of(file), cause) for file, cause in causes.items()]


def files_in(folder: Path) -> list[str]:
    if not folder.is_dir():
        raise LesionaryError(f"{folder} is not a folder." if folder.exists() else f"{folder} does not exist.")
    return Scope(folder).files()


def series_folder(series: Series) -> Path:
    return Path(os.path.commonpath({os.path.dirname(file) for file in series.files}))  # noqa: PTH120 (many files)


def series_cells(series: Series, out: Path) -> Cells:
    return {"patient_id": series.patient_id, "image": path_from(out, series_folder(series)), "series_uid": series.uid}
