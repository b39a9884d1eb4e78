"""The files and series of a DICOM export."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from lesionary.errors import CaseError, LesionaryError
from lesionary.executor import Executor
from lesionary.geometry import Grid
from lesionary.images.dicom.catalogue import Catalogue, Series
from lesionary.images.dicom.files import Scope
from lesionary.images.dicom.headers import read_header
from lesionary.images.dicom.placement import place
from lesionary.images.dicom.stacks import stacks_of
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
            advice = "Unpack any archives in it first. NIfTI and NRRD images need no import: name them in a table."
            raise LesionaryError(f"{folder} holds no DICOM image that can be read. {advice}")
        return cls(folder, files, catalogue)

    def with_patients_by_folder(self) -> Self:
        """For exports whose anonymiser left every patient the same id, or none."""
        series = {
            uid: one.model_copy(update={"patient_id": self.name_of(one.files[0]).rpartition("/")[0].partition("/")[0]})
            for uid, one in self.catalogue.series.items()
        }
        return replace(
            self, catalogue=Catalogue(series=series, masks=self.catalogue.masks, damaged=self.catalogue.damaged)
        )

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


def stack_grids(series: Sequence[Series], executor: Executor) -> dict[str, dict[str, Grid | None]]:
    """For each series, its echoes or phases by description, with their grids if they record positions."""
    found = executor.map(_stack_grids, [one.files for one in series], label="Placing series", batch_size=4)
    return dict(zip((one.uid for one in series), found, strict=True))


def _stack_grids(files: list[str]) -> dict[str, Grid | None]:
    frames = [frame for header in filter(None, map(read_header, files)) for frame in header.frames]
    try:
        return {
            f"{index} ({stack})": place(stack.frames).grid if stack.frames[0].is_placed else None
            for index, stack in enumerate(stacks_of(frames))
        }
    except CaseError:  # `check` and `train` name the cause for the rows that use this series.
        return {}


def series_folder(series: Series) -> Path:
    return Path(os.path.commonpath({os.path.dirname(file) for file in series.files}))  # noqa: PTH120 (many files)


def series_cells(series: Series, out: Path) -> Cells:
    return {"patient_id": series.patient_id, "image": path_from(out, series_folder(series)), "series_uid": series.uid}
