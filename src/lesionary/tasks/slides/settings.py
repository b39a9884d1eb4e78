"""The settings of any method that gives a whole slide one answer from a bag of its tiles."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field

from lesionary.cohort.slide_reading import SlideReading
from lesionary.engine.encoder import prepare_encoder
from lesionary.engine.workspace import Workspace
from lesionary.features.tile_bags import SlideTiles, TileEmbedding
from lesionary.features.tiles import ColourTexture, TileScale
from lesionary.inference.onnx_network import shared_network
from lesionary.inference.weights import LIGHT_ENCODER
from lesionary.sampling.stains import TYPICAL_STAIN_LAB
from lesionary.tasks.recipe import Recipe

_FINEST_MPP = 0.5
_HAND_MADE_PX = 96


class SlideSettings(Recipe):
    encoder: str = Field(LIGHT_ENCODER, min_length=1)
    weights: Path | None = None
    most_tiles: int = Field(1000, ge=1, le=20_000)
    normalise: bool = True

    def tile_featuriser(
        self, mpp: float | None, workspace: Workspace, *, side: float | None = None
    ) -> TileEmbedding | ColourTexture:
        """A tile is one input of the encoder at `mpp`, or in pixels. A given `side` is read as up to 2 × 2 inputs."""
        reference, step = TYPICAL_STAIN_LAB if self.normalise else None, mpp or 1

        def scale(input_px: int) -> TileScale:
            across = 2 if side and side > 1.4 * input_px * step else 1
            return TileScale(unit="µm" if mpp else "px", side=side or input_px * step, input_px=across * input_px)

        if self.encoder.lower() == "none":
            return ColourTexture(scale=scale(_HAND_MADE_PX), stain_reference=reference)
        encoder = prepare_encoder(self.encoder, self.weights, 1, workspace)
        return TileEmbedding(
            scale=scale(shared_network(workspace.cache, encoder.network_sha256).input_shape[-1]),
            stain_reference=reference,
            encoder=encoder.encoder,
            network_sha256=encoder.network_sha256,
        )


def usual_mpp(readings: Sequence[SlideReading]) -> float | None:
    """The scale to read a cohort at: 20×, unless most of its slides are coarser. None if they have no scale."""
    scales = [reading.mpp for reading in readings if reading.mpp]
    return max(_FINEST_MPP, float(f"{np.median(scales):.2g}")) if scales else None


def tiles_sentence(tiles: SlideTiles) -> str:
    """For a methods paragraph."""
    tile = tiles.tile
    by = f"the frozen network {tile.encoder}" if isinstance(tile, TileEmbedding) else "colour and texture features"
    return (
        f"From each slide's {'outlined ' * tiles.uses_outlines}tissue, up to about {tiles.most_tiles:,} evenly "
        f"spaced tiles of {tile.scale}, were taken"
        + ", normalised in colour by Reinhard's method" * bool(tile.stain_reference)
        + f" and described by {by}."
    )
