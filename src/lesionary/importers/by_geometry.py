"""Pairs NRRD and NIfTI masks, which name no series, with the series on whose voxels they lie."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lesionary.errors import CaseError, listed
from lesionary.executor import WORKER_DIED, Executor
from lesionary.geometry import Grid
from lesionary.images.dicom.catalogue import Series
from lesionary.images.dicom.headers import read_header
from lesionary.images.dicom.placement import place
from lesionary.images.dicom.stacks import stacks_of
from lesionary.images.masks import NotLabelsError, describe_labels
from lesionary.images.segments import Segment
from lesionary.importers.draft import Leftover
from lesionary.importers.pairs import Pair
from lesionary.tables.cells import fold

_COUNTER_DIGITS = 3
_ON_VOXEL = 0.1  # Of a voxel: how far rounding in headers may move a centre.


@dataclass(frozen=True)
class _Mask:
    grid: Grid
    drawn: Grid  # Cut to what is outlined.
    segments: list[Segment]


def pair_by_geometry(names: dict[str, str], volumes: Sequence[Series], executor: Executor) -> list[Pair | Leftover]:
    """`names` maps each mask file to its path below the masks' folder."""
    if not names:
        return []
    masks = executor.map(_describe, list(names), label="Reading masks", if_worker_dies=lambda _: CaseError(WORKER_DIED))
    grids = executor.map(_grids, [one.files for one in volumes], label="Placing series", if_worker_dies=lambda _: [])
    scans = _Scans([(series, grid) for series, own in zip(volumes, grids, strict=True) for grid in own], volumes)
    return [
        scans.pair(Path(file), name, mask)
        if isinstance(mask, _Mask)
        else Leftover("unmatched" if isinstance(mask, NotLabelsError) else "failed", "mask", name, str(mask))
        for (file, name), mask in zip(names.items(), masks, strict=True)
    ]


class _Scans:
    def __init__(self, placed: list[tuple[Series, Grid]], volumes: Sequence[Series]) -> None:
        self._series = [series for series, _ in placed]
        self._to_index = np.array([np.linalg.inv(grid.affine) for _, grid in placed]).reshape(-1, 4, 4)
        self._shapes = np.array([grid.shape_zyx for _, grid in placed]).reshape(-1, 3)
        self._patients_by_words: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
        for series in volumes:
            self._patients_by_words[_words(series.patient_id)].add(series.patient_id)

    def pair(self, path: Path, name: str, mask: _Mask) -> Pair | Leftover:
        around, on_voxels, on_whole_grid = self._fits(mask)
        named = self._patients_in(name)
        if not any(series.patient_id in named for series in on_voxels) and on_voxels:
            # The 3 of Segmentation_3 is more likely a counter than a patient.
            named = {patient for patient in named if not (patient.isdecimal() and len(patient) <= _COUNTER_DIGITS)}
        if named:
            for fits, how in ((on_whole_grid, "geometry"), (on_voxels, "geometry"), (around, "position")):
                if own := [series for series in fits if series.patient_id in named]:
                    if how == "position" and on_voxels:
                        break
                    return self._only(own, path, name, mask, f"{how} and name")
            elsewhere = (
                f"it lies on the voxels of {_shown(on_voxels)}" if on_voxels else "it lies in none of their scans"
            )
            problem = f"its path names patient {listed(sorted(named))}, but {elsewhere}. Check the file's name."
            return Leftover("ambiguous" if on_voxels else "unmatched", "mask", name, problem)
        if on_voxels:
            return self._only(on_whole_grid or on_voxels, path, name, mask, "geometry")
        problem = (
            f"it lies on the voxels of no series; it spans {mask.drawn.describe_extent()} mm. "
            "If it was resampled, put the patient's id in its name."
        )
        return Leftover("unmatched", "mask", name, problem)

    @staticmethod
    def _only(candidates: list[Series], path: Path, name: str, mask: _Mask, how: str) -> Pair | Leftover:
        if len(candidates) == 1:
            return Pair(candidates[0], path, tuple(mask.segments), how)
        is_one_patient = len({series.patient_id for series in candidates}) == 1
        advice = "Choose with --series." if is_one_patient else "Put the patient's id in its name."
        return Leftover("ambiguous", "mask", name, f"it fits {len(candidates)} series: {_shown(candidates)}. {advice}")

    def _fits(self, mask: _Mask) -> tuple[list[Series], ...]:
        """The series that hold the lesion; of those, the ones that share its voxels; and the ones of its size too."""
        drawn = self._to_index @ mask.drawn.affine
        last = np.subtract(mask.drawn.shape_zyx, 1)
        centres = drawn[:, :3, :3] @ (last / 2) + drawn[:, :3, 3]
        around = ((centres > -0.5) & (centres < self._shapes - 0.5)).all(axis=1)
        steps, misses = np.abs(drawn[:, :3, :3].round()), np.abs(drawn - drawn.round())
        is_reordering = (steps.sum(axis=1) == 1).all(axis=1) & (steps.sum(axis=2) == 1).all(axis=1)
        drift = misses[:, :3, :3] @ np.maximum(last, 10) + misses[:, :3, 3]
        on_voxels = around & is_reordering & (drift < _ON_VOXEL).all(axis=1)
        whole = self._to_index @ mask.grid.affine
        middles = whole[:, :3, :3] @ (np.subtract(mask.grid.shape_zyx, 1) / 2) + whole[:, :3, 3]
        is_whole = (steps @ mask.grid.shape_zyx == self._shapes) & (np.abs(middles - (self._shapes - 1) / 2) < 0.25)
        return tuple(
            list({self._series[index].uid: self._series[index] for index in np.flatnonzero(fits)}.values())
            for fits in (around, on_voxels, on_voxels & is_whole.all(axis=1))
        )

    def _patients_in(self, name: str) -> set[str]:
        """The patients whose whole id stands in a path: P1 is not in P10, nor in P1-2 where that is an id too."""
        words = _words(name)
        spans = [
            (start, stop)
            for start in range(len(words))
            for stop in range(start + 1, len(words) + 1)
            if words[start:stop] in self._patients_by_words
        ]
        longest = [one for one in spans if not any(a <= one[0] and one[1] <= b and (a, b) != one for a, b in spans)]
        return {patient for start, stop in longest for patient in self._patients_by_words[words[start:stop]]}


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", fold(text)))


def _shown(candidates: list[Series]) -> str:
    return listed((f"patient {series.patient_id}, {series}" for series in candidates), 5)


def _describe(file: str) -> _Mask | CaseError:
    try:
        return _Mask(*describe_labels(Path(file)))
    except CaseError as error:
        return error


def _grids(files: list[str]) -> list[Grid]:
    """One for each echo or phase; none for a series that cannot be placed."""
    frames = [frame for header in filter(None, map(read_header, files)) for frame in header.frames]
    try:
        return [place(stack.frames).grid for stack in stacks_of(frames) if stack.frames[0].is_placed]
    except CaseError:
        return []
