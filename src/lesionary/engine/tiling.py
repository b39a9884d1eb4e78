"""The one tile pipeline: a function over tiles of slides, in blocks that are read once and kept in the cache."""

import itertools
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Protocol

import numpy as np

from lesionary.engine.workspace import Workspace
from lesionary.errors import CaseError
from lesionary.executor import READER_DIED
from lesionary.store.cache import Cache
from lesionary.store.records import Array, Record, array_digest, digest_of

if TYPE_CHECKING:
    from lesionary.slides.slide import Slide

_BLOCK_PX = 1792  # Seven stored tiles of 256 or eight of a network's 224, and a second or two of work.
_LEAST_FILLED = 0.35  # Tiles that fill less of the box around them are read one by one.
_BLOCKS_A_WORKER = 100  # Slides go to the workers together up to about this many, which bounds memory.
MOST_UNREADABLE_SHARE = 0.05

_open_in_thread: dict[int, tuple[str, "Slide"]] = {}


class Openable(Protocol):
    @property
    def key(self) -> str: ...

    def open(self) -> "Slide": ...


class TileFunction(Protocol):
    """It travels to the workers with every block, so a network belongs in the cache and only its hash here."""

    @property
    def key(self) -> str:
        """Names what it computes."""

    def __call__(self, rgb: np.ndarray, cache: Cache, /) -> np.ndarray:
        """From (tile, y, x, 3) uint8 to an array with one entry of a fixed shape for each tile. Threads share it."""


@dataclass(frozen=True)
class Tiles:
    """Windows on one slide, which may overlap or overhang. Pixels are `downsample` times as large as the slide's."""

    reading: Openable
    downsample: float
    size_px: tuple[int, int]  # Width and height.
    corners_px: np.ndarray  # (tile, xy) integers: each top left corner.

    def take(self, chosen: np.ndarray) -> "Tiles":
        return replace(self, corners_px=self.corners_px[chosen])


class MappedTiles(Record):
    values: Array
    damaged_shares: Array  # Of each tile's pixels, the share that corrupt data has spoilt.


def map_tiles(
    jobs: Iterable[tuple[Tiles, TileFunction]], workspace: Workspace, label: str = ""
) -> Iterator[MappedTiles | str]:
    """Yield each job's result in turn, or why it failed. Jobs are taken only as they are needed."""
    waiting, job_count = iter(jobs), 0
    while group := _next_group(waiting, _BLOCKS_A_WORKER * workspace.executor.workers):
        job_count += len(group)
        blocks = [(tiles.take(block), function) for tiles, function, its_blocks in group for block in its_blocks]
        try:
            results = workspace.executor.map(
                partial(_cached_block, workspace.cache),
                blocks,
                label=label,
                if_worker_dies=lambda _: READER_DIED,
                # Decoders and networks release the GIL. Processes start slowly, but a crash spares other slides.
                in_threads=job_count == 1,
            )
        finally:
            _close_slides()
        in_turn = iter(results)
        for _, _, its_blocks in group:
            own = list(itertools.islice(in_turn, len(its_blocks)))
            failure = next((one for one in own if isinstance(one, str)), None)
            yield failure or _joined([one for one in own if isinstance(one, MappedTiles)], its_blocks)


def map_here(tiles: Tiles, function: TileFunction, cache: Cache) -> MappedTiles:
    """As `map_tiles`, for code that is in a worker already. Nothing is cached, and a failure raises CaseError."""
    blocks = _blocks(tiles)
    with tiles.reading.open() as slide:
        return _joined([_map_block(slide, tiles.take(block), function, cache) for block in blocks], blocks)


def _next_group(
    jobs: Iterator[tuple[Tiles, TileFunction]], enough_blocks: int
) -> list[tuple[Tiles, TileFunction, list[np.ndarray]]]:
    group, block_count = [], 0
    for tiles, function in jobs:
        group.append((tiles, function, _blocks(tiles)))
        if (block_count := block_count + len(group[-1][2])) >= enough_blocks and len(group) > 1:
            break
    return group


def _blocks(tiles: Tiles) -> list[np.ndarray]:
    """Indices of neighbouring tiles. Full blocks come first, so that no worker is left alone with one at the end."""
    if not len(tiles.corners_px):
        return []
    block_px = np.maximum(_BLOCK_PX // np.array(tiles.size_px), 1) * tiles.size_px
    columns, rows = ((tiles.corners_px - tiles.corners_px.min(axis=0) % tiles.size_px) // block_px).T
    order = np.lexsort([columns, rows])
    starts = np.flatnonzero(np.diff(columns[order]) | np.diff(rows[order])) + 1
    return sorted(np.split(order, starts), key=len, reverse=True)


def _joined(parts: list[MappedTiles], blocks: list[np.ndarray]) -> MappedTiles:
    if not parts:
        return MappedTiles(values=np.empty(0), damaged_shares=np.empty(0))
    order = np.argsort(np.concatenate(blocks))
    return MappedTiles(
        values=np.concatenate([part.values for part in parts])[order],
        damaged_shares=np.concatenate([part.damaged_shares for part in parts])[order],
    )


def _cached_block(cache: Cache, block: tuple[Tiles, TileFunction]) -> MappedTiles | str:
    tiles, function = block
    where = tiles.reading.key, tiles.downsample, tiles.size_px, array_digest(tiles.corners_px)
    try:
        return cache.remember(
            digest_of("tiles", *where, function.key),
            MappedTiles,
            lambda: _map_block(_opened(tiles.reading), tiles, function, cache),
        )
    except CaseError as error:
        return str(error)


def _map_block(slide: "Slide", tiles: Tiles, function: TileFunction, cache: Cache) -> MappedTiles:
    (width, height), corners = tiles.size_px, tiles.corners_px
    rgb, damaged_shares = np.empty((len(corners), height, width, 3), np.uint8), np.zeros(len(corners), np.float32)
    is_dense = len(corners) * width * height >= _LEAST_FILLED * np.prod(np.ptp(corners, axis=0) + tiles.size_px)
    for together in np.arange(len(corners)).reshape((1, -1) if is_dense else (-1, 1)):
        low, extent = corners[together].min(axis=0), np.ptp(corners[together], axis=0) + tiles.size_px
        pixels = slide.read(*low.tolist(), *extent.tolist(), downsample=tiles.downsample)
        for index, (x, y) in zip(together, (corners[together] - low).tolist(), strict=True):
            rgb[index] = pixels.rgb[y : y + height, x : x + width]
            if pixels.damaged is not None:
                damaged_shares[index] = pixels.damaged[y : y + height, x : x + width].mean()
    return MappedTiles(values=function(rgb, cache), damaged_shares=damaged_shares)


def _opened(reading: Openable) -> "Slide":
    """Each thread keeps its last slide open."""
    key, slide = _open_in_thread.pop(threading.get_ident(), ("", None))
    if slide is None or key != reading.key:
        if slide is not None:
            slide.close()
        slide = reading.open()
    _open_in_thread[threading.get_ident()] = reading.key, slide
    return slide


def _close_slides() -> None:
    while _open_in_thread:
        _open_in_thread.popitem()[1][1].close()
