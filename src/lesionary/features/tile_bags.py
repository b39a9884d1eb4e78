"""A slide as a bag of embedded tiles, and its pooling to one row. No label or outcome has a part in either."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from lesionary.cohort.slide_reading import SlideReading
from lesionary.features.base import EncoderFeaturiser, Features, Featuriser
from lesionary.features.tiles import ColourTexture, TileFeaturiser
from lesionary.inference.onnx_network import shared_network
from lesionary.store.cache import Cache
from lesionary.store.records import Array, Record, digest_of

_TAIL_SHARE = 1 / 12
_TILES_AT_A_TIME = 8


class TileEmbedding(EncoderFeaturiser, TileFeaturiser):
    """A tile that is larger than the encoder's input is cut into squares, whose embeddings are averaged."""

    kind: Literal["tile embedding"] = "tile embedding"
    version: Literal[1] = 1

    def measure(self, rgb: np.ndarray, cache: Cache) -> Features:
        network = shared_network(cache, self.network_sha256)
        side = network.input_shape[-1]
        across = self.scale.input_px // side

        def embedded(tiles: np.ndarray) -> np.ndarray:
            squares = tiles.reshape(-1, across, side, across, side, 3).transpose(0, 1, 3, 5, 2, 4)
            embeddings = network(squares.reshape(-1, 3, side, side) / np.float32(255))[0]
            return embeddings.reshape(len(tiles), across**2, -1).mean(axis=1)

        starts = range(0, len(rgb), _TILES_AT_A_TIME)
        return Features(values=np.concatenate([embedded(rgb[start : start + _TILES_AT_A_TIME]) for start in starts]))


class TileBag(Record):
    """Tiles on an even lattice, which on a large slide skips rows and columns of the full grid."""

    cells: Array  # (tile, [row, column]) on the lattice.
    spacing: float  # Of the lattice, in tiles.
    side_px: float  # Of a tile, at full resolution.
    embeddings: Array  # (tile, feature) float16.
    names: tuple[str, ...]  # Of the features, if they are hand-made.
    compartments: Array  # Of each tile, as an index.
    tissue_tiles: int  # On the lattice, counting those of no compartment.
    damaged_px: Array  # (tile, xy): the corners of corrupt tiles, which are left out.
    pixels: Array | None = None

    @property
    def corners_px(self) -> np.ndarray:
        """(tile, xy) at full resolution."""
        return lattice_lines(self.cells[:, ::-1], self.spacing) * self.side_px

    def grid(self, values: np.ndarray) -> np.ndarray:
        """One value for each tile, laid out as (row, column) with NaN elsewhere."""
        grid = np.full(self.cells.max(axis=0, initial=0) + 1, np.nan, np.float32)
        grid[tuple(self.cells.T)] = values
        return grid


def lattice_lines(indices: np.ndarray, spacing: float) -> np.ndarray:
    """The rows or columns of the full grid that a lattice's lie on."""
    return ((indices + 0.5) * spacing).astype(int)


class StoredBags(Record):
    """Names a patient's bags in the cache, so that they need not all be in memory or travel to workers."""

    cache_folder: str
    keys: tuple[str, ...]

    def load(self) -> list[TileBag]:
        return [_stored(Cache(Path(self.cache_folder), 0), key) for key in self.keys]


class SlideTiles(Featuriser):
    """Which tiles of a slide go in its bag. Filling the cache with bags is the task's job; this reads them."""

    kind: Literal["slide tiles"] = "slide tiles"
    version: Literal[1] = 1
    tile: Annotated[TileEmbedding | ColourTexture, Field(discriminator="kind")]
    most_tiles: int = Field(ge=1, le=100_000)
    uses_outlines: bool = False  # Whether tiles come from inside a slide's annotations.
    # With compartments, only the tiles that this tissue model gives to one of them with that confidence.
    compartments: tuple[str, ...] = ()
    tissue_model_key: str | None = None
    confidence: float = 0.0
    keeps_pixels: bool = False

    @property
    def network_hashes(self) -> list[str]:
        return self.tile.network_hashes

    def bag_key(self, reading: SlideReading) -> str:
        return digest_of("tile bag", self.key, reading.key, reading.mask_hash)

    def bag(self, reading: SlideReading, cache: Cache) -> TileBag:
        return _stored(cache, self.bag_key(reading))

    def measure(self, reading: SlideReading, cache: Cache) -> Features:
        return pooled(self.bag(reading, cache))


class TissueArea(Featuriser):
    kind: Literal["tissue area"] = "tissue area"
    version: Literal[1] = 1

    def measure(self, reading: SlideReading, cache: Cache) -> Features:
        area = reading.tissue_area_px * (reading.mpp or 1) ** 2
        return Features(values=np.log([area]), names=("size: log area of tissue",))


def pooled(bag: TileBag) -> Features:
    """Each feature's mean, and how far the highest and the lowest twelfth of the tiles lie from it.

    The tails show what a minority of tiles have, and a shift that all of a slide's tiles share cancels in them.
    """
    ranked, count = np.sort(bag.embeddings.astype(np.float32), axis=0), max(1, int(_TAIL_SHARE * len(bag.embeddings)))
    mean = ranked.mean(axis=0)
    values = np.concatenate([mean, ranked[-count:].mean(axis=0) - mean, ranked[:count].mean(axis=0) - mean])
    names = (f"{name} ({part})" for part in ("mean", "highest tiles", "lowest tiles") for name in bag.names)
    return Features(values=values, names=tuple(names))


def _stored(cache: Cache, key: str) -> TileBag:
    return TileBag.from_bytes(cache.require(key, "A slide's tiles"))
