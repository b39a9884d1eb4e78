"""Which series and masks a set of files holds, and which series a row means."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from lesionary.errors import CaseError, counted, listed
from lesionary.executor import WORKER_DIED, Executor
from lesionary.images.dicom.headers import Header, read_header
from lesionary.images.dicom.stacks import layout_key
from lesionary.store.records import Record

_FILES_PER_TASK = 2000


class Series(Record):
    uid: str
    description: str
    modality: str
    patient_id: str
    study_uid: str
    accession: str
    frame_of_reference: str
    files: list[str]
    damaged: dict[str, str]  # Those of its files that are cut short, with the cause.
    slices_by_layout: dict[str, int]  # Scouts and colour pictures are not counted.

    @property
    def slice_count(self) -> int:
        return max(self.slices_by_layout.values(), default=0)

    @property
    def is_volume(self) -> bool:
        return self.slice_count > 1

    def __str__(self) -> str:
        size = counted(self.slice_count, "slice") if self.slice_count else "scout or picture"
        return f"{self.uid} ({self.modality} '{self.description}', {size})"


@dataclass(frozen=True)
class Wish:
    """What says which series is meant: the table, then the file that was named, then the mask."""

    series_uid: str | None = None
    file: str | None = None
    mask_series_uids: tuple[str, ...] = ()
    mask_frames_of_reference: tuple[str, ...] = ()


class Catalogue(Record):
    series: dict[str, Series]
    masks: list[str]  # SEG and RTSTRUCT files.
    damaged: dict[str, str]  # Images of no known series, with the cause.

    @classmethod
    def of(cls, headers: Iterable[Header]) -> Self:
        images: dict[str, list[Header]] = {}
        masks, damaged = [], {}
        for header in headers:
            if header.kind in ("SEG", "RTSTRUCT"):
                masks.append(header.path)
            elif header.damage and not (header.series_uid and "Rows" in header.elements):  # The UID may be cut too.
                damaged[header.path] = header.damage
            elif header.kind == "image":
                images.setdefault(header.series_uid, []).append(header)
        return cls(series={uid: _series(members) for uid, members in images.items()}, masks=masks, damaged=damaged)

    @classmethod
    def read(cls, files: Sequence[str]) -> Self:
        return cls.of(filter(None, map(read_header, files)))

    @classmethod
    def read_in_parallel(cls, files: Sequence[str], executor: Executor) -> Self:
        parts = executor.map(
            cls.read,
            [files[start : start + _FILES_PER_TASK] for start in range(0, len(files), _FILES_PER_TASK)],
            label="Reading DICOM headers",
            if_worker_dies=lambda some: cls(series={}, masks=[], damaged=dict.fromkeys(some, WORKER_DIED)),
        )
        series: dict[str, Series] = {}
        for later in (one for part in parts for one in part.series.values()):
            if (earlier := series.setdefault(later.uid, later)) is not later:
                counts = dict(Counter(earlier.slices_by_layout) + Counter(later.slices_by_layout))
                joined = {
                    "files": earlier.files + later.files,
                    "slices_by_layout": counts,
                    "damaged": earlier.damaged | later.damaged,
                }
                series[later.uid] = earlier.model_copy(update=joined)
        damaged = {path: cause for part in parts for path, cause in part.damaged.items()}
        return cls(series=series, masks=[path for part in parts for path in part.masks], damaged=damaged)

    def choose(self, wish: Wish) -> Series:
        if wish.file in self.damaged:
            raise CaseError(self.damaged[wish.file])
        if wish.series_uid:
            if wish.series_uid not in self.series:
                raise CaseError(f"it has no series {wish.series_uid}. It holds: {_shown(self.series.values())}.")
            return self.series[wish.series_uid]
        if wish.file:
            if wish.file not in self._series_of_file:
                raise CaseError("it is DICOM, but not a scan. Give the series as 'image', a SEG or RTSTRUCT as 'mask'.")
            return self._series_of_file[wish.file]
        if not self.series:
            causes = [f" {Path(path).name}: {cause}" for path, cause in self.damaged.items()]
            raise CaseError(f"it holds no DICOM image that can be read.{causes[0] if causes else ' Check the path.'}")
        candidates = self.candidates_for_mask(wish) or self._volumes or list(self.series.values())
        if len(candidates) > 1:
            raise CaseError(
                f"it holds {len(candidates):,} series. Enter one in the column 'series_uid': {_shown(candidates)}."
            )
        return candidates[0]

    def candidates_for_mask(self, wish: Wish) -> list[Series]:
        """The series that a mask names, or else the volumes that share its coordinates."""
        named = [self.series[uid] for uid in wish.mask_series_uids if uid in self.series]
        return named or [one for frame in wish.mask_frames_of_reference for one in self._volumes_in.get(frame, ())]

    def files_for(self, series: Series) -> list[str]:
        """With the nameless damaged files of the folders that hold nothing but this series."""
        folders = {_folder(file) for file in series.files} if self.damaged else ()
        alone = (folder for folder in folders if len(self._uids_in[folder]) == 1)
        return sorted([*series.files, *(file for folder in alone for file in self._damaged_in.get(folder, ()))])

    @cached_property
    def _volumes(self) -> list[Series]:
        return [series for series in self.series.values() if series.is_volume]

    @cached_property
    def _volumes_in(self) -> dict[str, list[Series]]:
        found: dict[str, list[Series]] = {}
        for series in self._volumes:
            found.setdefault(series.frame_of_reference, []).append(series)
        return found

    @cached_property
    def _series_of_file(self) -> dict[str, Series]:
        return {file: series for series in self.series.values() for file in series.files}

    @cached_property
    def _uids_in(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for file, series in self._series_of_file.items():
            found.setdefault(_folder(file), set()).add(series.uid)
        return found

    @cached_property
    def _damaged_in(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for file in self.damaged:
            found.setdefault(_folder(file), []).append(file)
        return found


def _series(members: list[Header]) -> Series:
    text = members[0].elements.text
    layouts = Counter(
        layout_key(frame)
        for header in members
        if header.elements.number("SamplesPerPixel", 1) == 1
        for frame in header.frames
        if "LOCALIZER" not in frame.image_type
    )
    return Series(
        uid=members[0].series_uid,
        description=text("SeriesDescription"),
        modality=text("Modality"),
        patient_id=text("PatientID"),
        study_uid=text("StudyInstanceUID"),
        accession=text("AccessionNumber"),
        frame_of_reference=text("FrameOfReferenceUID"),
        files=[header.path for header in members],
        damaged={header.path: header.damage for header in members if header.damage},
        slices_by_layout=layouts,
    )


def _folder(file: str) -> str:
    return os.path.dirname(file)  # noqa: PTH120 (many files)


def _shown(series: Iterable[Series]) -> str:
    return listed(series, 10) or "no DICOM image"
