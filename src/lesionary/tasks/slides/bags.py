"""Cuts and embeds an even sample of each slide's tiles, for any task that gives a whole slide one answer."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from lesionary.cohort.cases import Cohort, Reason
from lesionary.cohort.slide_reading import SlideReading
from lesionary.engine.tiling import MOST_UNREADABLE_SHARE, MappedTiles, TileFunction, Tiles, map_here
from lesionary.engine.workspace import Workspace
from lesionary.errors import CaseError, counted
from lesionary.executor import READER_DIED
from lesionary.features.base import Featuriser
from lesionary.features.tile_bags import SlideTiles, TileBag, lattice_lines
from lesionary.features.tile_texture import COLOUR_TEXTURE_NAMES
from lesionary.features.tiles import ColourTexture, TileFeaturiser, TilePixels, TileScale
from lesionary.store.cache import Cache
from lesionary.tasks.slides.measuring import LabSums, Measuring, colours_of
from lesionary.tasks.slides.outlines import outline_notes, outline_of
from lesionary.tasks.slides.reading import check_upsampling, corrupt_note

# Gives each of a slide's tiles, by its (tile, xy) corner at full resolution, a compartment of the featuriser's or -1.
TileSorter = Callable[[SlideReading, np.ndarray, SlideTiles, Cache], MappedTiles]

_SNAP = 0.015  # A scale this close to one that the file stores is read without resampling.
_LEAST_TISSUE_SHARE, _LEAST_SORTED_TISSUE_SHARE, _LEAST_OUTLINED_SHARE = 0.75, 0.25, 0.5
_TILES_FOR_COLOURS = 200
_SECONDS_PER_MEGAPIXEL = 0.4


def slide_tiles_among(featurisers: Sequence[Featuriser]) -> list[SlideTiles]:
    return [one for one in featurisers if isinstance(one, SlideTiles)]


def bag_slides(
    tiles: SlideTiles,
    cohort: Cohort,
    readings: dict[int, SlideReading],
    workspace: Workspace,
    sorter: TileSorter | None = None,
) -> None:
    """Put each case's bag in the cache, where `tiles` finds it. Cases that fail are left out of the cohort."""
    check_upsampling(cohort, readings, tiles.tile.scale)
    slides, side_px = [readings[case.row] for case in cohort.cases], tiles.tile.scale.side_px
    count = sum(min(tiles.most_tiles, math.prod(one.size_px) / side_px(one.mpp) ** 2) for one in slides)
    seconds = count * tiles.tile.scale.input_px**2 / 1e6 * _SECONDS_PER_MEGAPIXEL * (2 if sorter else 1)
    workspace.progress.warn_of_wait(f"Embedding {counted(len(slides), 'slide')}", seconds / workspace.executor.workers)
    outcomes: list[np.ndarray | str] = workspace.executor.map(
        partial(_store_bag, tiles, sorter, workspace.cache),
        slides,
        label="Embedding tiles",
        if_worker_dies=lambda _: READER_DIED,
    )
    cohort.notes += outline_notes(cohort, readings, uses_outlines=tiles.uses_outlines)
    pairs = list(zip(cohort.cases, outcomes, strict=True))
    cohort.notes += [
        corrupt_note(case, damaged) for case, damaged in pairs if not isinstance(damaged, str) and len(damaged)
    ]
    cohort.leave_out([(case, why) for case, why in pairs if isinstance(why, str)], Reason.FAILED)


def _mapped(
    reading: SlideReading, scale: TileScale, corners_px: np.ndarray, function: TileFunction, cache: Cache
) -> MappedTiles:
    downsample = scale.downsample(reading.mpp)
    stored = 2.0 ** round(math.log2(downsample))
    downsample = stored if abs(downsample / stored - 1) < _SNAP else downsample
    corners = np.round(corners_px / downsample).astype(int)
    return map_here(Tiles(reading, downsample, (scale.input_px,) * 2, corners), function, cache)


def measure_tiles(
    reading: SlideReading,
    featuriser: TileFeaturiser,
    corners_px: np.ndarray,
    cache: Cache,
    *,
    among_px: np.ndarray | None = None,
    then: TileFunction | None = None,
) -> MappedTiles:
    """Block by block, from (tile, xy) corners at full resolution. The stain is measured on the tiles `among_px`."""
    colours, among_px = None, corners_px if among_px is None else among_px
    if featuriser.stain_reference:
        sums = _mapped(
            reading, featuriser.scale, among_px[:: 1 + len(among_px) // _TILES_FOR_COLOURS], LabSums(), cache
        )
        colours = colours_of(sums.values[sums.damaged_shares == 0])
    return _mapped(reading, featuriser.scale, corners_px, Measuring(featuriser, colours, then), cache)


def _store_bag(tiles: SlideTiles, sorter: TileSorter | None, cache: Cache, reading: SlideReading) -> np.ndarray | str:
    """Returns the corners of the corrupt tiles, or why there is no bag."""
    try:
        return cache.remember(tiles.bag_key(reading), TileBag, lambda: _bag(tiles, sorter, cache, reading)).damaged_px
    except CaseError as error:
        return str(error)


def _bag(tiles: SlideTiles, sorter: TileSorter | None, cache: Cache, reading: SlideReading) -> TileBag:
    tile, side_px = tiles.tile, tiles.tile.scale.side_px(reading.mpp)
    cells, spacing = _lattice(_eligible(reading, side_px, tiles, cache), tiles.most_tiles)
    corners_px = lattice_lines(cells[:, ::-1], spacing) * side_px
    first = sorter(reading, corners_px, tiles, cache) if sorter else measure_tiles(reading, tile, corners_px, cache)
    is_sound = first.damaged_shares == 0
    if (unreadable := first.damaged_shares.mean()) > MOST_UNREADABLE_SHARE or not is_sound.any():
        raise CaseError(f"{unreadable:.0%} of its tissue is unreadable. Copy or export the file again.")
    compartments = first.values if sorter else np.zeros(len(cells), int)
    kept = np.flatnonzero(is_sound & (compartments >= 0))

    def of_kept(featuriser: TileFeaturiser) -> np.ndarray:
        chosen = corners_px[kept if kept.size else [0]]  # An empty bag still has the shape of a tile's values.
        return measure_tiles(reading, featuriser, chosen, cache, among_px=corners_px).values[: len(kept)]

    return TileBag(
        cells=cells[kept].astype(np.int32),
        spacing=spacing,
        side_px=side_px,
        embeddings=(of_kept(tile) if sorter else first.values[kept]).astype(np.float16),
        names=COLOUR_TEXTURE_NAMES if isinstance(tile, ColourTexture) else (),
        compartments=compartments[kept].astype(np.int8),
        tissue_tiles=is_sound.sum(),
        damaged_px=corners_px[~is_sound].round().astype(int),
        pixels=of_kept(TilePixels(scale=tile.scale, stain_reference=tile.stain_reference))
        if tiles.keeps_pixels
        else None,
    )


def _eligible(reading: SlideReading, side_px: float, tiles: SlideTiles, cache: Cache) -> np.ndarray:
    """Which tiles of the full (row, column) grid hold enough tissue, inside the outline if that counts."""
    shares = reading.tissue(cache).shares(side_px)
    # Unless a tissue model sorts them, tiles with much glass would be the extremes of every feature.
    is_eligible = shares >= (_LEAST_SORTED_TISSUE_SHARE if tiles.compartments else _LEAST_TISSUE_SHARE)
    if not is_eligible.any():
        raise CaseError("it has less tissue than one tile. Check the column 'mpp'.")
    if tiles.uses_outlines and (outline := outline_of(reading)):
        from lesionary.annotations.grids import cover_shares

        is_eligible &= cover_shares(outline[1], side_px, shares.shape) >= _LEAST_OUTLINED_SHARE
        if not is_eligible.any():
            raise CaseError("its annotations enclose no tile of tissue. Outline the tumour.")
    return is_eligible


def _lattice(is_eligible: np.ndarray, most: int) -> tuple[np.ndarray, float]:
    """The eligible cells of a lattice that has about `most` of them, and its spacing."""
    spacing = max(1.0, math.sqrt(is_eligible.sum() / most))
    while True:
        rows, columns = (lattice_lines(np.arange(math.ceil(n / spacing - 0.5)), spacing) for n in is_eligible.shape)
        if len(cells := np.argwhere(is_eligible[np.ix_(rows, columns)])):
            return cells, spacing
        spacing = max(1.0, spacing / 2)  # A thin strip of tissue fell between the lines.
