"""Reads every case's score map, and notes which cases fail."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lesionary.cohort.cases import Cohort
from lesionary.errors import CaseError, reading
from lesionary.executor import READER_DIED, Executor
from lesionary.images.score_maps import read_score_maps
from lesionary.store.cache import Cache
from lesionary.store.records import Record, array_digest, digest_of


class MapFacts(Record):
    compartments: tuple[str, ...]
    size: tuple[int, int]  # Columns and rows.
    scores_hash: str


@dataclass(frozen=True)
class MapReading:
    path: Path
    key: str
    facts: MapFacts
    mask_hash: None = None

    @property
    def image_hashes(self) -> tuple[str, ...]:
        return (self.key,)

    @property
    def fingerprints(self) -> set[str]:
        return {self.facts.scores_hash}


def survey_maps(cohort: Cohort, cache: Cache, executor: Executor) -> dict[int, MapReading]:
    """Leaves out the cases that fail, and returns the others' readings by row."""
    outcomes: list[MapReading | str] = executor.map(
        partial(_read, cache),
        [case.source.images for case in cohort.cases],
        label="Reading score maps",
        batch_size=64,
        if_worker_dies=lambda _: READER_DIED,
    )
    return cohort.keep_successes(cohort.cases, outcomes)


def _read(cache: Cache, paths: tuple[Path, ...]) -> MapReading | str:
    if len(paths) > 1:
        return "'score_map' takes one file. Give each of a patient's maps a row."

    def facts() -> MapFacts:
        maps = read_score_maps(paths[0]).maps
        rows, columns = next(iter(maps.values())).shape
        scores_hash = digest_of(list(map(array_digest, maps.values())))
        return MapFacts(compartments=tuple(maps), size=(columns, rows), scores_hash=scores_hash)

    try:
        with reading(paths[0]):
            key = cache.content_hash(paths)
        return MapReading(paths[0], key, cache.remember(digest_of("score map", key), MapFacts, facts))
    except CaseError as error:
        return str(error)
