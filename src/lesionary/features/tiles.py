"""What is measured on a square of tissue."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from lesionary.features.base import Features, Featuriser
from lesionary.features.tile_texture import COLOUR_TEXTURE_NAMES, colour_texture
from lesionary.store.cache import Cache
from lesionary.store.records import Record


class TileScale(Record):
    unit: Literal["µm", "px"]
    side: float = Field(gt=0)  # Of a tile, in that unit.
    input_px: int = Field(ge=32, le=2048)

    def side_px(self, mpp: float | None) -> float:
        """In the full-resolution pixels of an image."""
        return self.side / (mpp or 1)

    def downsample(self, mpp: float | None) -> float:
        return self.side_px(mpp) / self.input_px

    def __str__(self) -> str:
        return f"{self.side:.4g} {self.unit}, read as {self.input_px} pixels"


class TileFeaturiser(Featuriser):
    """Measures a batch of tiles, (tile, y, x, RGB), each on its own."""

    scale: TileScale
    # The means and standard deviations of L, a and b that each slide's tissue is first brought to.
    stain_reference: tuple[float, ...] | None = None


class TilePixels(TileFeaturiser):
    kind: Literal["tile pixels"] = "tile pixels"
    version: Literal[1] = 1
    seconds_per_case: ClassVar[float] = 0.002

    def measure(self, rgb: np.ndarray, cache: Cache) -> Features:
        return Features(values=rgb)


class ColourTexture(TileFeaturiser):
    kind: Literal["colour and texture"] = "colour and texture"
    version: Literal[1] = 1
    seconds_per_case: ClassVar[float] = 0.003

    def measure(self, rgb: np.ndarray, cache: Cache) -> Features:
        return Features(values=colour_texture(rgb), names=COLOUR_TEXTURE_NAMES)
