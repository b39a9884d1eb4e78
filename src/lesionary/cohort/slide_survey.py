"""Opens every slide of a cohort once, finds its tissue, and notes which cases fail."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from lesionary.cohort.cases import Cohort
from lesionary.cohort.consistency import check_copies, counted_notes
from lesionary.cohort.slide_reading import SlideReading, SlideSource, cached_overview, thumbnail_of
from lesionary.cohort.slide_sources import holds_slides, slide_sources
from lesionary.errors import CaseError, Problem, counted, listed
from lesionary.executor import READER_DIED, Executor
from lesionary.slides.opening import open_slide, slide_files
from lesionary.store.cache import Cache
from lesionary.store.records import Record, array_digest, digest_of

__all__ = ["SlideReading", "SlideSource", "check_slides", "holds_slides", "survey_slides"]

SLIDE_VERSION = 4  # Raise it when the same files would give other pixels or other tissue.
_SMALL_FILE_BYTES = 300_000


class _Known(Record):
    size_px: tuple[int, int]
    mpp: float | None
    mpp_source: str
    is_plain: bool
    scanned_from_px: tuple[int, int]
    tissue_area_px: float
    pixel_hash: str | None  # None if it is blank, as tiles of glass from any two patients may be.
    notes: tuple[str, ...]


def survey_slides(cohort: Cohort, cache: Cache, executor: Executor) -> dict[int, SlideReading]:
    """Read the cohort's cases and leave out those that fail. Returns the others' readings by row."""
    sources = slide_sources(cohort)
    outcomes: list[SlideReading | str] = executor.map(
        partial(_read_or_say_why, cache),
        list(sources.values()),
        label="Reading slides",
        batch_size=200 if all(_is_small(source.image) for source in sources.values()) else 1,
        if_worker_dies=lambda _: READER_DIED,
    )
    return cohort.keep_successes(cohort.cases, outcomes)


def check_slides(cohort: Cohort, readings: Mapping[int, SlideReading]) -> None:
    """Add what the slides show together to the cohort's notes and problems."""
    check_copies(cohort, readings, "image")
    unscaled = sorted(case.row for case in cohort.cases if readings[case.row].mpp is None)
    if 0 < len(unscaled) < len(cohort.cases):
        message = (
            f"the scale of {counted(len(unscaled), 'row')} ({listed(unscaled)}) is unknown, but the others are in "
            "micrometres. One model cannot measure both. Fill the column 'mpp', or make two cohorts."
        )
        cohort.problems.append(Problem(message, unscaled[0]))
    cohort.notes += counted_notes(note for case in cohort.cases for note in readings[case.row].notes)


def _is_small(path: Path) -> bool:
    return path.is_file() and path.stat().st_size < _SMALL_FILE_BYTES


def _read_or_say_why(cache: Cache, source: SlideSource) -> SlideReading | str:
    try:
        return _read(cache, source)
    except CaseError as error:
        return str(error)
    except (PermissionError, FileNotFoundError, IsADirectoryError) as error:
        return f"{error.filename} cannot be opened: {error.strerror}."


def _read(cache: Cache, source: SlideSource) -> SlideReading:
    image_hash = cache.content_hash(slide_files(source.image))
    tissue_hash, annotations_hash = (
        cache.content_hash([path]) if path else None for path in (source.tissue_mask, source.annotations)
    )
    key = digest_of("slide", SLIDE_VERSION, image_hash, source.mpp, tissue_hash)
    look = partial(_look_at, source, key, cache)
    # Looking at a tile costs less than looking it up.
    known = look() if _is_small(source.image) else cache.remember(key, _Known, look)
    placed = annotations_hash and digest_of(annotations_hash, source.annotation_scale, source.annotation_offset_px)
    reading = SlideReading(
        source=source,
        key=key,
        image_hashes=(image_hash,),
        mask_hash=digest_of(tissue_hash, placed) if tissue_hash or placed else None,
        fingerprints={image_hash, known.pixel_hash} if known.pixel_hash else set(),
        notes=known.notes,
        size_px=known.size_px,
        mpp=known.mpp,
        mpp_source=known.mpp_source,
        is_plain=known.is_plain,
        tissue_area_px=known.tissue_area_px,
    )
    if (annotations := reading.annotations()) is None:
        return reading
    from lesionary.cohort.misplacement import check_placement  # It loads shapely.

    notes = (*annotations.notes, *check_placement(annotations, reading, reading.tissue(cache), known.scanned_from_px))
    return replace(reading, notes=reading.notes + notes, annotation_count=len(annotations.shapes))


def _look_at(source: SlideSource, key: str, cache: Cache) -> _Known:
    with open_slide(source.image, mpp=source.mpp) as slide:
        notes = slide.notes
        if slide.is_plain and source.tissue_mask is None:
            thumbnail, area_px = thumbnail_of(slide), float(slide.size_px[0] * slide.size_px[1])
        else:
            overview = cached_overview(source, key, cache)
            thumbnail, area_px = overview.thumbnail, overview.tissue.area_px
            notes += ("Some of the slide's stored tiles are corrupt.",) * overview.is_damaged
        return _Known(
            size_px=slide.size_px,
            mpp=slide.mpp,
            mpp_source=slide.mpp_source,
            is_plain=slide.is_plain,
            scanned_from_px=slide.scanned_from_px,
            tissue_area_px=area_px,
            pixel_hash=None if (thumbnail == thumbnail[0]).all() else array_digest(thumbnail),
            notes=notes,
        )
