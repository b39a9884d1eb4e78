"""Applies a tissue model to all the tissue of slides."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lesionary.cohort.slide_reading import SlideReading
from lesionary.engine.tiling import MOST_UNREADABLE_SHARE, MappedTiles, TileFunction, Tiles, map_tiles
from lesionary.engine.workspace import Workspace
from lesionary.inference.tile_classifier import Audit, Comparison, TileClassifier
from lesionary.tasks.slides.measuring import Measuring
from lesionary.tasks.tissue.cutting import tissue_tiles
from lesionary.tasks.tissue.measuring import sampled, slide_measuring
from lesionary.tasks.tissue.model import TissueModel

_FEWEST_TILES_FOR_INT8 = 200  # With fewer, comparing it with float costs most of what it saves.
_AUDITED_SHARE, _FEWEST_AUDITED, _MOST_AUDITED = 0.01, 32, 300


@dataclass(frozen=True)
class TissueMap:
    side_px: float  # Of a tile, at full resolution.
    grid_shape: tuple[int, ...]
    cells: np.ndarray  # (tile, 2): row and column.
    tissue_px: np.ndarray  # The area of tissue in each tile.
    probabilities: np.ndarray  # (tile, class); NaN where the tile is corrupt.
    audit: Audit | None

    @property
    def is_missing(self) -> np.ndarray:
        return np.isnan(self.probabilities[:, 0])

    @property
    def corners_px(self) -> np.ndarray:
        """(tile, xy) at full resolution."""
        return np.round(self.cells[:, ::-1] * self.side_px).astype(int)

    @property
    def predicted(self) -> np.ndarray:
        """Each tile's class, or the number of classes where it is missing."""
        return np.where(self.is_missing, self.probabilities.shape[1], self.probabilities.argmax(axis=1))

    @property
    def class_areas_px(self) -> np.ndarray:
        class_count = self.probabilities.shape[1]
        return np.bincount(self.predicted, self.tissue_px, class_count + 1)[:class_count]

    def grid(self) -> np.ndarray:
        """`predicted` as (row, column), with -1 for glass."""
        grid = np.full(self.grid_shape, -1, np.int16)
        grid[tuple(self.cells.T)] = self.predicted
        return grid


def map_slides(
    model: TissueModel, classifier: TileFunction, readings: Sequence[SlideReading], workspace: Workspace
) -> Iterator[TissueMap | str]:
    """Yield each slide's map in turn, or why it has none."""
    scale = model.scale
    under_way: deque[tuple[SlideReading, Tiles, np.ndarray, Audit | None]] = deque()

    def job(reading: SlideReading) -> tuple[Tiles, TileFunction]:
        tiles, shares = tissue_tiles(reading, scale, workspace.cache)
        measuring = slide_measuring(reading, model.featuriser, workspace, classifier)
        audit = None
        if isinstance(classifier, TileClassifier) and (audit := _audit(classifier, tiles, measuring, workspace)):
            measuring = replace(measuring, then=replace(classifier, audit=audit))
        under_way.append((reading, tiles, shares, audit))
        return tiles, measuring

    for mapped in map_tiles(map(job, readings), workspace, "Mapping tissue"):
        reading, tiles, shares, audit = under_way.popleft()
        if isinstance(mapped, str):
            yield mapped
        elif not len(tiles.corners_px):
            yield f"it has too little tissue for a tile of {scale.side:.4g} {scale.unit}."
        else:
            yield _tissue_map(
                mapped, tiles.corners_px[:, ::-1] // scale.input_px, shares, scale.side_px(reading.mpp), audit
            )


def _audit(classifier: TileClassifier, tiles: Tiles, measuring: Measuring, workspace: Workspace) -> Audit | None:
    if classifier.int8_sha256 is None or len(tiles.corners_px) < _FEWEST_TILES_FOR_INT8:
        return None
    comparing, audit = replace(measuring, then=Comparison(classifier.float_sha256, classifier.int8_sha256)), None
    first = int(np.clip(_AUDITED_SHARE * len(tiles.corners_px), _FEWEST_AUDITED, _MOST_AUDITED))
    is_worth_a_second_look = len(tiles.corners_px) >= 4 * _MOST_AUDITED  # One changed class among few may be chance.
    for count in [first, _MOST_AUDITED] if is_worth_a_second_look else [first]:
        compared = sampled(tiles, count, comparing, workspace)
        if not len(compared) or (audit := Audit.of(compared)).agreement == 1:
            break
    return audit


def _tissue_map(
    mapped: MappedTiles, cells: np.ndarray, shares: np.ndarray, side_px: float, audit: Audit | None
) -> TissueMap | str:
    tissue_px = shares[tuple(cells.T)] * side_px**2
    if (unreadable := np.average(mapped.damaged_shares, weights=tissue_px)) > MOST_UNREADABLE_SHARE:
        return f"{unreadable:.0%} of its tissue is corrupt. Copy or export the slide again."
    probabilities = np.where(mapped.damaged_shares[:, None] > 0, np.float32(np.nan), mapped.values)
    return TissueMap(side_px, shares.shape, cells, tissue_px, probabilities, audit)
