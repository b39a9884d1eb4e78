"""A study whose rows are tiles."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from lesionary.cohort.cases import Cohort, Reason
from lesionary.cohort.slide_survey import SlideReading
from lesionary.engine.tiling import MOST_UNREADABLE_SHARE, map_tiles
from lesionary.engine.workspace import Workspace
from lesionary.errors import CaseError, LesionaryError, counted
from lesionary.features.tiles import TileScale
from lesionary.store.cache import Cache
from lesionary.targets.classes import ClassTarget, ClassTruth
from lesionary.tasks.study import Study
from lesionary.tasks.tissue.cutting import LabelledTiles, is_one_tile, labelled_tiles, picture_tile, tiles_at
from lesionary.tasks.tissue.marks import TissueMarks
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
    scale: TileScale,
    workspace: Workspace,
) -> TileStudy:
    """Images that give no tile are left out as failed."""
    single_count = sum(is_one_tile(readings[case.row], scale) for case in cohort.cases)
    if single_count > (most_singles := _MOST_PIXELS // scale.input_px**2):
        raise LesionaryError(
            f"The table has {single_count:,} tiles, and at {scale.input_px} pixels the limit is {most_singles:,}. "
            "Take a sample of each patient's: more patients help far more than more tiles."
        )
    most = max(_TILES_A_STUDY // max(len(cohort.cases) - single_count, 1), _FEWEST_TILES_AN_IMAGE)
    cut = {
        case.row: labelled_tiles(
            readings[case.row], marks.of_row[case.row], marks.classes, scale, most, workspace.cache
        )
        for case in cohort.cases
    }
    cut |= _readable(cohort, readings, cut, scale, workspace)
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


class _Nothing:
    key = "nothing"

    def __call__(self, rgb: np.ndarray, cache: Cache) -> np.ndarray:
        return np.zeros(len(rgb), bool)


def _readable(
    cohort: Cohort,
    readings: Mapping[int, SlideReading],
    cut: Mapping[int, LabelledTiles],
    scale: TileScale,
    workspace: Workspace,
) -> dict[int, LabelledTiles]:
    """Read each tile once, so that damage is known before the folds are planned. Cases with much of it fail."""
    singles = [case for case in cohort.cases if is_one_tile(readings[case.row], scale)]
    faults = workspace.executor.map(
        partial(_fault_of_picture, scale), [readings[case.row] for case in singles], batch_size=128
    )
    failed = [(case, fault) for case, fault in zip(singles, faults, strict=True) if fault]
    slides = [case for case in cohort.cases if not is_one_tile(readings[case.row], scale)]
    jobs = ((tiles_at(readings[case.row], scale, cut[case.row].centres_px), _Nothing()) for case in slides)
    intact = {}
    for case, mapped in zip(slides, map_tiles(jobs, workspace, "Checking tiles"), strict=True):
        if isinstance(mapped, str):
            failed.append((case, mapped))
        elif damaged := int((mapped.damaged_shares > 0).sum()):
            if damaged > MOST_UNREADABLE_SHARE * len(mapped.damaged_shares):
                failed.append(
                    (case, f"{damaged:,} of its annotated tiles are corrupt. Copy or export the slide again.")
                )
            else:
                cohort.notes.append(f"Row {case.row}: {counted(damaged, 'corrupt tile')} did not count.")
            intact[case.row] = cut[case.row].take(mapped.damaged_shares == 0)
    cohort.leave_out(failed, Reason.FAILED)
    return intact


def _fault_of_picture(scale: TileScale, reading: SlideReading) -> str:
    try:
        picture_tile(reading, scale)
    except CaseError as error:
        return str(error)
    return ""
