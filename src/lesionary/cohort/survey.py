"""Reads every case's images once, into the cache, and notes which cases fail."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cache as remembered
from functools import partial
from itertools import chain

from lesionary.cohort.cases import Cohort
from lesionary.cohort.exports import with_series_files
from lesionary.errors import CaseError
from lesionary.executor import READER_DIED, Executor
from lesionary.images.dicom.files import Scope, stamp_of
from lesionary.images.formats import files_of, is_dicom
from lesionary.images.lesion import Lesion, LesionFacts
from lesionary.images.loading import LOADER_VERSION, LesionSource, load_lesions, open_images
from lesionary.images.volume import Volume
from lesionary.store.cache import Cache
from lesionary.store.records import Record, digest_of

_SMALL_FILE_BYTES = 2_000_000


class _Lesions(Record):
    lesions: list[Lesion]


class _Known(Record):
    lesions_key: str
    image_hashes: tuple[str, ...]
    facts: tuple[LesionFacts, ...]


@dataclass(frozen=True)
class Reading:
    """A case that could be read. `key` names its content, wherever the files lie."""

    source: LesionSource
    key: str
    image_hashes: tuple[str, ...]  # Of a file; for DICOM, of the pixels that were read around the lesion.
    mask_hash: str | None
    facts: tuple[LesionFacts, ...]  # For each segment in each image.

    @property
    def fingerprints(self) -> set[str]:
        """Marks of this case's images, any of which another case shares only if it shows the same scan."""
        index = self.source.volume_index  # One file may hold a volume for each patient.
        files = {f"{mark} {index}" if index else mark for mark in self.image_hashes}
        return files | {mark for facts in self.facts for mark in (facts.pixel_hash, facts.series_uid) if mark}

    def lesions(self, cache: Cache) -> list[Lesion]:
        return cache.remember(self.key, _Lesions, lambda: _Lesions(lesions=load_lesions(self.source))).lesions


def survey(cohort: Cohort, cache: Cache, executor: Executor) -> dict[int, Reading]:
    """Read the cohort's cases and leave out those that fail. Returns the others' readings by row."""
    found = with_series_files([case.source for case in cohort.cases], cache, executor)
    sources: dict[int, LesionSource] = cohort.keep_successes(cohort.cases, found)
    by_images = defaultdict(list)
    for case in cohort.cases:
        source = sources[case.row]
        by_images[source.images, source.volume_index, source.series_uids, source.series_files].append(case)
    groups = list(by_images.values())
    outcomes: list[list[Reading | str]] = executor.map(
        partial(_read_group, cache),
        [[sources[case.row] for case in group] for group in groups],
        label="Reading images",
        batch_size=16 if is_quick_to_read(cohort, per_case_bytes=_SMALL_FILE_BYTES) else 1,
        if_worker_dies=lambda sources: [READER_DIED for _ in sources],
    )
    return cohort.keep_successes(chain.from_iterable(groups), chain.from_iterable(outcomes))


def is_quick_to_read(cohort: Cohort, *, per_case_bytes: int = 0, in_all_bytes: int = 0) -> bool:
    images = {path for case in cohort.cases for path in case.source.images}
    if any(map(is_dicom, images)):
        return len(cohort.cases) * 100_000_000 <= in_all_bytes
    return sum(path.stat().st_size for path in images) <= in_all_bytes + per_case_bytes * len(images)


def _read_group(cache: Cache, sources: list[LesionSource]) -> list[Reading | str]:
    """Read lesions that share their images; a failure becomes its message."""
    images = remembered(lambda: open_images(sources[0]))
    outcomes: list[Reading | str] = []
    for source in sources:
        try:
            outcomes.append(_read(cache, source, images))
        except CaseError as error:
            outcomes.append(str(error))
    return outcomes


def _read(cache: Cache, source: LesionSource, images: Callable[[], list[Volume]]) -> Reading:
    """Hashing a DICOM series would read every slice. So its files' sizes and times find what was read from it
    before, and its key and hash come from what was read.
    """
    are_dicom = list(map(is_dicom, source.images))
    series_files = source.series_files or ((),) * len(source.images)
    try:
        marks = tuple(
            digest_of(path.name, stamp_of(files or Scope.of(path).files()))
            if dicom
            else cache.content_hash(files_of(path))
            for path, files, dicom in zip(source.images, series_files, are_dicom, strict=True)
        )
        mask_hash = cache.content_hash(files_of(source.mask)) if source.mask else None
    except (PermissionError, FileNotFoundError) as error:
        raise CaseError(f"{error.filename} cannot be opened: {error.strerror}.") from None
    cells = asdict(replace(source, series_files=())) | {"images": marks, "mask": mask_hash}
    lookup = digest_of("lesions", LOADER_VERSION, cells)

    def load() -> _Known:
        lesions = load_lesions(source, images())
        content, facts = _Lesions(lesions=lesions).to_bytes(), tuple(lesion.facts for lesion in lesions)
        key = hashlib.sha256(content).hexdigest() if any(are_dicom) else lookup
        cache.write(key, content)
        hashes = tuple(
            digest_of([one.pixel_hash for one in facts[index :: len(marks)]]) if are_dicom[index] else mark
            for index, mark in enumerate(marks)
        )
        return _Known(lesions_key=key, image_hashes=hashes, facts=facts)

    known = cache.remember(digest_of("known", lookup), _Known, load)
    return Reading(source, known.lesions_key, known.image_hashes, mask_hash, known.facts)
