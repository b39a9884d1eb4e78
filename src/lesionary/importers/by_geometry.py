"""Pairs NRRD and NIfTI masks, which name no series, with the series on whose voxels they lie."""

import re
from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path

import numpy as np

from lesionary.errors import CaseError, listed
from lesionary.executor import WORKER_DIED, Executor
from lesionary.geometry import Grid
from lesionary.images.dicom.catalogue import Series
from lesionary.importers.draft import Leftover
from lesionary.importers.export import stack_grids
from lesionary.importers.label_files import LabelFile, NotLabelsError, describe_labels
from lesionary.importers.pairs import Pair
from lesionary.tables.cells import fold

_COUNTER_DIGITS = 3
_NEAR_VOXELS = 0.1  # How far the coarsest rounding in headers moves a voxel's centre.
_EXACT_MM = 0.005


class _Fit(IntEnum):
    """In a large export some scan is always near a mask's voxels by chance, so that alone pairs nothing."""

    INSIDE = 0
    NEAR_VOXELS = 1
    EXACT_VOXELS = 2
    NEAR_CORNER = 3  # The scan that the mask was drawn on started where this one does.
    EXACT_CORNER = 4
    SAME_GRID = 5


def pair_by_geometry(names: dict[str, str], volumes: Sequence[Series], executor: Executor) -> list[Pair | Leftover]:
    """`names` maps each mask file to its path below the masks' folder."""
    if not names:
        return []
    masks = executor.map(_describe, list(names), label="Reading masks", if_worker_dies=lambda _: CaseError(WORKER_DIED))
    grids = stack_grids(volumes, executor)
    scans = _Scans([(series, grid) for series in volumes for grid in grids[series.uid].values() if grid], volumes)
    return [
        scans.pair(Path(file), name, mask)
        if isinstance(mask, LabelFile)
        else Leftover("unmatched" if isinstance(mask, NotLabelsError) else "failed", "mask", name, str(mask))
        for (file, name), mask in zip(names.items(), masks, strict=True)
    ]


class _Scans:
    def __init__(self, placed: list[tuple[Series, Grid]], volumes: Sequence[Series]) -> None:
        self._series = [series for series, _ in placed]
        self._to_index = np.array([np.linalg.inv(grid.affine) for _, grid in placed]).reshape(-1, 4, 4)
        self._shapes = np.array([grid.shape_zyx for _, grid in placed]).reshape(-1, 3)
        self._spacings = np.array([grid.spacing_zyx for _, grid in placed]).reshape(-1, 3)
        self._patients_by_words: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
        for series in volumes:
            self._patients_by_words[_words(series.patient_id)].add(series.patient_id)

    def pair(self, path: Path, name: str, mask: LabelFile) -> Pair | Leftover:
        fits = self._fits(mask)
        best, named = _best(fits, least=_Fit.EXACT_VOXELS), self._patients_in(name)
        if best and not any(series.patient_id in named for series in best):
            # The 3 of Segmentation_3 is more likely a counter than a patient.
            named = {patient for patient in named if not (patient.isdecimal() and len(patient) <= _COUNTER_DIGITS)}
        if named:
            own = [(series, fit) for series, fit in fits if series.patient_id in named]
            if on_voxels := _best(own, least=_Fit.NEAR_VOXELS):
                return _only(on_voxels, path, name, mask, "geometry and name")
            if own and not best:
                return _only(_best(own, least=_Fit.INSIDE), path, name, mask, "position and name")
            found = f"it lies on the voxels of {_shown(best)}" if best else "it lies in none of their scans"
            problem = f"its path names patient {listed(sorted(named))}, but {found}. Check the file's name."
            return Leftover("ambiguous" if best else "unmatched", "mask", name, problem)
        if best:
            return _only(best, path, name, mask, "geometry")
        problem = (
            f"it lies on the voxels of no series; it spans {mask.drawn.describe_extent()} mm. "
            "If it was resampled, put the patient's id in its name."
        )
        return Leftover("unmatched", "mask", name, problem)

    def _fits(self, mask: LabelFile) -> list[tuple[Series, _Fit]]:
        """The series that hold the lesion's middle, each with how well it fits. All are compared at once."""

        def indices_of(position_lps: np.ndarray) -> np.ndarray:
            return self._to_index[:, :3] @ [*position_lps, 1]

        drawn, last = self._to_index @ mask.drawn.affine, np.subtract(mask.drawn.shape_zyx, 1)
        centres = indices_of(mask.drawn.to_lps(last / 2))
        is_inside = ((centres > -0.5) & (centres < self._shapes - 0.5)).all(axis=1)
        steps, misses = np.abs(drawn[:, :3, :3].round()), np.abs(drawn - drawn.round())
        is_reordering = (steps.sum(axis=1) == 1).all(axis=1) & (steps.sum(axis=2) == 1).all(axis=1)
        drift = misses[:, :3, :3] @ np.maximum(last, 10) + misses[:, :3, 3]
        is_near = is_reordering & (drift < _NEAR_VOXELS).all(axis=1)
        is_exact = is_near & (drift * self._spacings < _EXACT_MM).all(axis=1)
        start = indices_of(mask.scan_corner_lps).round()
        is_at_corner = is_near & ((start == 0) | (start == self._shapes - 1)).all(axis=1)
        is_whole = is_at_corner & (steps @ mask.grid.shape_zyx == self._shapes).all(axis=1)
        fits = np.select(
            [is_whole & is_exact, is_at_corner & is_exact, is_at_corner, is_exact, is_near],
            [_Fit.SAME_GRID, _Fit.EXACT_CORNER, _Fit.NEAR_CORNER, _Fit.EXACT_VOXELS, _Fit.NEAR_VOXELS],
            _Fit.INSIDE,
        )
        return [(self._series[index], _Fit(fits[index])) for index in np.flatnonzero(is_inside)]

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


def _best(fits: list[tuple[Series, _Fit]], *, least: _Fit) -> list[Series]:
    needed = max([least, *(fit for _, fit in fits)])
    return list({series.uid: series for series, fit in fits if fit == needed}.values())


def _only(candidates: list[Series], path: Path, name: str, mask: LabelFile, how: str) -> Pair | Leftover:
    if len(candidates) == 1:
        return Pair(candidates[0], path, tuple(mask.segments), how)
    is_one_patient = len({series.patient_id for series in candidates}) == 1
    advice = "Choose with --series." if is_one_patient else "Put the patient's id in its name."
    return Leftover("ambiguous", "mask", name, f"it fits {len(candidates)} series: {_shown(candidates)}. {advice}")


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", fold(text)))


def _shown(candidates: list[Series]) -> str:
    return listed((f"patient {series.patient_id}, {series}" for series in candidates), 5)


def _describe(file: str) -> LabelFile | CaseError:
    try:
        return describe_labels(Path(file))
    except CaseError as error:
        return error
