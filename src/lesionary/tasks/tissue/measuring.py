"""The Featurise step for tiles, be they cut from slides or pictures of their own."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from lesionary.cohort.slide_survey import SlideReading
from lesionary.engine.tiling import MappedTiles, TileFunction, Tiles, map_tiles
from lesionary.engine.workspace import Workspace
from lesionary.errors import CaseError, CohortError, Problem
from lesionary.features.base import Features
from lesionary.features.tiles import TileFeaturiser, TileScale
from lesionary.sampling.stains import lab_statistics, lab_sums, reinhard_normalised
from lesionary.store.cache import Cache
from lesionary.store.records import digest_of
from lesionary.tasks.tissue.cutting import is_one_tile, picture_tile, tiles_at, tissue_tiles
from lesionary.tasks.tissue.study import TileStudy

_TILES_FOR_COLOURS = 48
_PICTURES_AT_A_TIME = 128


@dataclass(frozen=True)
class Measuring:
    """Normalises an image's tiles, measures them, and hands the result to `then`."""

    featuriser: TileFeaturiser
    colours: tuple[float, ...] | None  # The image's own Lab statistics, if the featuriser has a reference.
    then: TileFunction | None = None

    @property
    def key(self) -> str:
        return digest_of(self.featuriser.key, self.colours, self.then and self.then.key)

    def __call__(self, rgb: np.ndarray, cache: Cache) -> np.ndarray:
        if self.colours and self.featuriser.stain_reference:
            rgb = reinhard_normalised(rgb, np.array(self.colours), np.array(self.featuriser.stain_reference))
        values = self.featuriser.measure(rgb, cache).values
        return self.then(values, cache) if self.then else values


class LabSums:
    key = "Lab sums"

    def __call__(self, rgb: np.ndarray, cache: Cache) -> np.ndarray:
        return lab_sums(rgb)


def sampled(tiles: Tiles, count: int, function: TileFunction, workspace: Workspace) -> np.ndarray:
    """The function's values on the readable ones among `count` tiles, which are the same every time."""
    chosen = np.random.default_rng(0).permutation(len(tiles.corners_px))[:count]
    (mapped,) = map_tiles([(tiles.take(chosen), function)], workspace)
    return np.empty(0) if isinstance(mapped, str) else mapped.values[mapped.damaged_shares == 0]


def slide_colours(reading: SlideReading, featuriser: TileFeaturiser, workspace: Workspace) -> tuple[float, ...] | None:
    if featuriser.stain_reference is None:
        return None
    tiles = tissue_tiles(reading, featuriser.scale, workspace.cache)[0]
    sums = sampled(tiles, _TILES_FOR_COLOURS, LabSums(), workspace)
    return tuple(lab_statistics(sums).tolist()) if len(sums) else None


def measure_pictures(
    readings: Sequence[SlideReading],
    patients: Sequence[str],
    featuriser: TileFeaturiser,
    workspace: Workspace,
    then: TileFunction | None = None,
) -> list[np.ndarray | str]:
    """For pictures that are one tile each: the values, or why there are none. A patient's tiles stand for a slide."""

    def over_pictures(functions: Sequence[TileFunction]) -> list[np.ndarray | str]:
        return workspace.executor.map(
            partial(_of_picture, featuriser.scale, workspace.cache),
            list(zip(readings, functions, strict=True)),
            label="Reading tiles",
            batch_size=_PICTURES_AT_A_TIME,
        )

    colours: dict[str, tuple[float, ...]] = {}
    if featuriser.stain_reference:
        sums: defaultdict[str, list[np.ndarray]] = defaultdict(list)
        for patient, one in zip(patients, over_pictures([LabSums()] * len(readings)), strict=True):
            sums[patient] += [] if isinstance(one, str) else [one]
        colours = {patient: tuple(lab_statistics(np.array(each)).tolist()) for patient, each in sums.items() if each}
    return over_pictures([Measuring(featuriser, colours.get(patient), then) for patient in patients])


def _of_picture(scale: TileScale, cache: Cache, job: tuple[SlideReading, TileFunction]) -> np.ndarray | str:
    try:
        return job[1](picture_tile(job[0], scale)[None], cache)[0]
    except CaseError as error:
        return str(error)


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
            Measuring(featuriser, slide_colours(study.readings[image], featuriser, workspace)),
        )
        for image in slides
    )
    parts = {}
    for image, part in zip([*singles, *slides], [*pictures, *map_tiles(jobs, workspace, "Cutting tiles")], strict=True):
        if isinstance(part, str):
            raise CohortError(study.cohort.table.name, [Problem(part, study.cohort.cases[image].row)])
        parts[image] = part.values if isinstance(part, MappedTiles) else part[None]
    return Features(values=np.concatenate([parts[image] for image in sorted(parts)]))
