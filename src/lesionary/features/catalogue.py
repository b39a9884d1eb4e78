"""Every featuriser that a saved model may name."""

from typing import Annotated

from pydantic import Field

from lesionary.features.context import BoxMeasures, ContextCrop, ContextEmbedding, Layout, RegionMaxima, Zones
from lesionary.features.embedding import Embedding
from lesionary.features.fields import Fields
from lesionary.features.radiomics import LogSize, Radiomics
from lesionary.features.samples import Cube, SliceStack, VoxelPatches
from lesionary.features.score_maps import MapFeatures
from lesionary.features.tile_bags import SlideTiles, TissueArea
from lesionary.features.tiles import ColourTexture, TilePixels

AnyFeaturiser = Annotated[
    LogSize
    | Radiomics
    | Embedding
    | SliceStack
    | VoxelPatches
    | Cube
    | Fields
    | Layout
    | Zones
    | BoxMeasures
    | ContextCrop
    | ContextEmbedding
    | RegionMaxima
    | TilePixels
    | MapFeatures
    | SlideTiles
    | TissueArea
    | ColourTexture,
    Field(discriminator="kind"),
]
