"""Runs a saved detector over fields, through the tile pipeline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from shapely import Geometry

from lesionary.cohort.cases import Case
from lesionary.cohort.slide_reading import SlideReading
from lesionary.engine.tiling import MOST_UNREADABLE_SHARE, Tiles, map_tiles
from lesionary.engine.workspace import Workspace
from lesionary.errors import counted
from lesionary.features.fields import Field
from lesionary.inference.onnx_network import share_network, shared_network
from lesionary.learners.detection.base import DetectorScorer, Search
from lesionary.slides.tissue import Tissue
from lesionary.store.cache import Cache
from lesionary.store.records import digest_of
from lesionary.tables.cells import fold
from lesionary.targets.boxes import Candidates
from lesionary.version import code_digest

_TISSUE_CELLS, _MASK_CELLS = 256, 1024  # Along the slide's longer side.


def field_of(
    case: Case, reading: SlideReading, cache: Cache, area: Geometry | None = None, *, skips_glass: bool = True
) -> Field:
    """Without an `area`, the whole image."""
    area = searched = shapely.box(0, 0, *reading.size_px) if area is None else area
    if skips_glass and not (tissue := reading.tissue(cache)).mask.all():
        if reading.source.tissue_mask:  # The user's mask also says what counts.
            area = searched = shapely.intersection(area, _outline(tissue, _MASK_CELLS, least_share=0.5))
        else:
            searched = shapely.intersection(area, _outline(tissue, _TISSUE_CELLS, least_share=0))
    return Field(reading, area, searched, fold(case.cells.get("stain", "")))


def _outline(tissue: Tissue, cells_a_side: int, *, least_share: float) -> Geometry:
    side_px = max(tissue.size_px) / cells_a_side
    steps = np.diff((tissue.shares(side_px) > least_share).astype(int), axis=1, prepend=0, append=0)
    (rows, starts), (_, ends) = np.nonzero(steps > 0), np.nonzero(steps < 0)
    return shapely.union_all(shapely.box(starts * side_px, rows * side_px, ends * side_px, (rows + 1) * side_px))


@dataclass(frozen=True)
class _Look:
    search: Search
    network_sha256: str
    device: str

    @property
    def key(self) -> str:
        return digest_of(code_digest(), self.search.key, self.network_sha256, self.device)

    def __call__(self, rgb: np.ndarray, cache: Cache) -> np.ndarray:
        network = shared_network(cache, self.network_sha256, self.device)
        return np.stack([self.search.look(network, window) for window in rgb])


def search_fields(
    scorer: DetectorScorer, fields: Sequence[Field], workspace: Workspace
) -> Iterator[tuple[Candidates, float] | str]:
    """For each field, what was seen and the share of it that was unreadable, or why it failed."""
    device = workspace.prediction_device
    looks = {
        stain: _Look(one.search, share_network(one.onnx.tobytes(), workspace.cache), device)
        for stain, one in scorer.detectors.items()
    }
    stains = [scorer.stain_for(field) for field in fields]
    windows = [looks[stain].search.windows(field) for field, stain in zip(fields, stains, strict=True)]
    seconds = sum(scorer.detectors[stain].seconds_to_search(own) for stain, own in zip(stains, windows, strict=True))
    workspace.progress.warn_of_wait(f"Searching {counted(len(fields), 'image')}", seconds / workspace.executor.workers)
    jobs = (
        (Tiles(field.reading, own.downsample, own.size_px, own.corners_px), looks[stain])
        for field, stain, own in zip(fields, stains, windows, strict=True)
    )
    for field, stain, own, mapped in zip(fields, stains, windows, map_tiles(jobs, workspace, "Searching"), strict=True):
        if isinstance(mapped, str):
            yield mapped
        elif (damaged := float(mapped.damaged_shares.sum()) / max(len(own.corners_px), 1)) > MOST_UNREADABLE_SHARE:
            yield f"{damaged:.0%} of the searched area is corrupt, so a count would be too low. Copy or scan it again."
        else:
            yield looks[stain].search.candidates(field, own, mapped.values, stain), damaged
