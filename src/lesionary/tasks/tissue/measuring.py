"""The Featurise step for tiles, be they cut from slides or pictures of their own."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from lesionary.cohort.slide_reading import SlideReading
from lesionary.engine.tiling import TileFunction, Tiles, map_tiles
from lesionary.engine.workspace import Workspace
from lesionary.errors import CaseError
from lesionary.features.tiles import TileFeaturiser, TileScale
from lesionary.store.cache import Cache
from lesionary.tasks.slides.measuring import LabSums, Measuring, colours_of
from lesionary.tasks.tissue.cutting import picture_tile, tissue_tiles

_TILES_FOR_COLOURS = 48
_PICTURES_AT_A_TIME = 128


def sampled(tiles: Tiles, count: int, function: TileFunction, workspace: Workspace) -> np.ndarray:
    """The function's values on the readable ones among `count` tiles, which are the same every time."""
    chosen = np.random.default_rng(0).permutation(len(tiles.corners_px))[:count]
    (mapped,) = map_tiles([(tiles.take(chosen), function)], workspace)
    return np.empty(0) if isinstance(mapped, str) else mapped.values[mapped.damaged_shares == 0]


def slide_measuring(
    reading: SlideReading, featuriser: TileFeaturiser, workspace: Workspace, then: TileFunction | None = None
) -> Measuring:
    if featuriser.stain_reference is None:
        return Measuring(featuriser, None, then)
    tiles = tissue_tiles(reading, featuriser.scale, workspace.cache)[0]
    return Measuring(featuriser, colours_of(sampled(tiles, _TILES_FOR_COLOURS, LabSums(), workspace)), then)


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

    colours = {}
    if featuriser.stain_reference:
        sums: defaultdict[str, list[np.ndarray]] = defaultdict(list)
        for patient, one in zip(patients, over_pictures([LabSums()] * len(readings)), strict=True):
            sums[patient] += [] if isinstance(one, str) else [one]
        colours = {patient: colours_of(np.array(each)) for patient, each in sums.items()}
    return over_pictures([Measuring(featuriser, colours.get(patient), then) for patient in patients])


def _of_picture(scale: TileScale, cache: Cache, job: tuple[SlideReading, TileFunction]) -> np.ndarray | str:
    try:
        return job[1](picture_tile(job[0], scale)[None], cache)[0]
    except CaseError as error:
        return str(error)
