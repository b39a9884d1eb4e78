"""A study whose rows are tiles."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from lesionary.cohort.cases import Cohort, Reason
from lesionary.cohort.slide_reading import SlideReading
from lesionary.engine.tiling import MOST_UNREADABLE_SHARE, MappedTiles, map_tiles
from lesionary.engine.workspace import Workspace
from lesionary.errors import CaseError, CohortError, LesionaryError, Problem
from lesionary.features.base import Features
from lesionary.features.tiles import TileFeaturiser, TileScale
from lesionary.targets.classes import ClassTarget, ClassTruth
from lesionary.tasks.slides.reading import corrupt_note
from lesionary.tasks.study import Study
from lesionary.tasks.tissue.cutting import LabelledTiles, is_one_tile, labelled_tiles, picture_tile, tiles_at
from lesionary.tasks.tissue.marks import TissueMarks
from lesionary.tasks.tissue.measuring import measure_pictures, slide_measuring
from lesionary.tasks.variables import Variables

_TILES_A_STUDY = 8000  # As many as a CPU can learn from in minutes.
_FEWEST_TILES_AN_IMAGE = 16
_MOST_PIXELS = 800_000_000  # Every worker holds them all.


@dataclass(frozen=True, kw_only=True)
class TileStudy(Study[ClassTruth, SlideReading]):
    scale: TileScale
    has_rest: bool
    image_of_row: np.ndarray  # An index into `readings`.
    centres_px: np.ndarray  # (row, xy) at full resolution.
    areas: np.ndarray  # (row, class): the annotated area that the row stands for, in tiles.

    @property
    def is_of_single_tiles(self) -> bool:
        return all(is_one_tile(reading, self.scale) for reading in self.readings)


def tile_study(
    cohort: Cohort,
    readings: Mapping[int, SlideReading],
    marks: TissueMarks,
    variables: Variables,
    featuriser: TileFeaturiser,
    workspace: Workspace,
) -> TileStudy:
    """`featuriser` is the first method's. Images that give no tile are left out as failed."""
    scale = featuriser.scale
    single_count = sum(is_one_tile(readings[case.row], scale) for case in cohort.cases)
    if single_count > (most_in_all := _MOST_PIXELS // scale.input_px**2):
        raise LesionaryError(
            f"The table has {single_count:,} tiles, and at {scale.input_px} pixels the limit is {most_in_all:,}. "
            "Take a sample of each patient's: more patients help far more than more tiles."
        )
    slide_count = max(len(cohort.cases) - single_count, 1)
    most = min(max(_TILES_A_STUDY // slide_count, _FEWEST_TILES_AN_IMAGE), (most_in_all - single_count) // slide_count)
    cut = {
        case.row: labelled_tiles(
            readings[case.row], marks.of_row[case.row], marks.classes, scale, most, workspace.cache
        )
        for case in cohort.cases
    }
    cut |= _readable(cohort, readings, cut, featuriser, workspace)
    advice = f"no annotation covers half a tile of {scale}. Draw larger areas, or train on smaller tiles (--set mpp=…)."
    cohort.leave_out([(case, advice) for case in cohort.cases if not len(cut[case.row].covers)], Reason.FAILED)
    if not cohort.cases:
        cohort.stop_on_problems(allow_failures=False)
    parts = [cut[case.row] for case in cohort.cases]
    image_of_row = np.repeat(np.arange(len(parts)), [len(part.covers) for part in parts])
    covers = np.concatenate([part.covers for part in parts])
    target = ClassTarget(classes=marks.classes, is_ordered=False)
    return TileStudy(
        cohort,
        [readings[case.row] for case in cohort.cases],
        ClassTruth(target, covers.argmax(axis=1), np.full(len(covers), np.nan)),
        variables,
        [cohort.cases[index] for index in image_of_row],
        scale=scale,
        has_rest=marks.has_rest,
        image_of_row=image_of_row,
        centres_px=np.concatenate([part.centres_px for part in parts]),
        areas=covers * np.concatenate([part.stands_for for part in parts])[:, None],
    )


def _readable(
    cohort: Cohort,
    readings: Mapping[int, SlideReading],
    cut: Mapping[int, LabelledTiles],
    featuriser: TileFeaturiser,
    workspace: Workspace,
) -> dict[int, LabelledTiles]:
    """Damage must be known before the folds are planned, and cases with much of it fail.

    Slides' tiles are measured on the way, so that `measure_study` finds them in the cache.
    """
    scale = featuriser.scale
    singles = [case for case in cohort.cases if is_one_tile(readings[case.row], scale)]
    faults = workspace.executor.map(
        partial(_fault_of_picture, scale), [readings[case.row] for case in singles], batch_size=128
    )
    failed = [(case, fault) for case, fault in zip(singles, faults, strict=True) if fault]
    slides = [case for case in cohort.cases if not is_one_tile(readings[case.row], scale)]
    jobs = (
        (
            tiles_at(readings[case.row], scale, cut[case.row].centres_px),
            slide_measuring(readings[case.row], featuriser, workspace),
        )
        for case in slides
    )
    intact = {}
    for case, mapped in zip(slides, map_tiles(jobs, workspace, "Cutting tiles"), strict=True):
        if isinstance(mapped, str):
            failed.append((case, mapped))
        elif damaged := int((mapped.damaged_shares > 0).sum()):
            if damaged > MOST_UNREADABLE_SHARE * len(mapped.damaged_shares):
                failed.append(
                    (case, f"{damaged:,} of its annotated tiles are corrupt. Copy or export the slide again.")
                )
            else:
                half_px = scale.side_px(readings[case.row].mpp) / 2
                cohort.notes.append(corrupt_note(case, cut[case.row].centres_px[mapped.damaged_shares > 0] - half_px))
            intact[case.row] = cut[case.row].take(mapped.damaged_shares == 0)
    cohort.leave_out(failed, Reason.FAILED)
    return intact


def _fault_of_picture(scale: TileScale, reading: SlideReading) -> str:
    try:
        picture_tile(reading, scale)
    except CaseError as error:
        return str(error)
    return ""


def measure_study(featuriser: TileFeaturiser, study: TileStudy, workspace: Workspace) -> Features:
    """The labelled tiles were chosen among readable ones, so a failure here is of a file that changed meanwhile."""
    is_single = np.array([is_one_tile(reading, study.scale) for reading in study.readings])
    rows_of_image = np.split(np.arange(len(study.rows)), np.flatnonzero(np.diff(study.image_of_row)) + 1)
    singles, slides = np.flatnonzero(is_single), np.flatnonzero(~is_single)
    patients = [study.cohort.cases[image].patient_id for image in singles]
    pictures = measure_pictures([study.readings[image] for image in singles], patients, featuriser, workspace)
    jobs = (
        (
            tiles_at(study.readings[image], featuriser.scale, study.centres_px[rows_of_image[image]]),
            slide_measuring(study.readings[image], featuriser, workspace),
        )
        for image in slides
    )
    parts = {}
    for image, part in zip([*singles, *slides], [*pictures, *map_tiles(jobs, workspace, "Cutting tiles")], strict=True):
        if isinstance(part, str):
            raise CohortError(study.cohort.table.name, [Problem(part, study.cohort.cases[image].row)])
        parts[image] = part.values if isinstance(part, MappedTiles) else part[None]
    return Features(values=np.concatenate([parts[image] for image in sorted(parts)]))
