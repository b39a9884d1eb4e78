"""Finds each row's series once, in DICOM folders that several rows point into."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from lesionary.errors import CaseError
from lesionary.executor import Executor
from lesionary.images.dicom.files import Scope, stamp_of
from lesionary.images.formats import is_dicom
from lesionary.images.loading import LOADER_VERSION, LesionSource
from lesionary.store.cache import Cache
from lesionary.store.records import digest_of

_Request = tuple[Path, str | None, Path | None]  # An image, with the series UID and the mask that choose in it.
_Answer = tuple[str, ...] | str  # The series' files, or why there are none.


def with_series_files(sources: Sequence[LesionSource], cache: Cache, executor: Executor) -> list[LesionSource | str]:
    """Fill in `series_files`, so that no row searches a whole export again. A failure becomes its message."""
    requests_of = [_requests(source) for source in sources]
    by_scope: defaultdict[Scope, dict[_Request, None]] = defaultdict(dict)
    for request in (request for requests in requests_of for request in requests if request):
        by_scope[Scope.of(request[0])][request] = None
    shared = [(scope, list(requests)) for scope, requests in by_scope.items() if len(requests) > 1]
    # Many folders are shared out among the workers; a few, which may be huge, have their files shared out.
    if len(shared) > executor.workers:
        found = executor.map(partial(_answer, cache, None), shared, label="Finding series")
    else:
        found = [_answer(cache, executor, task) for task in shared]
    answers = {request: answer for some in found for request, answer in some.items()}

    results: list[LesionSource | str] = []
    for source, requests in zip(sources, requests_of, strict=True):
        own = [answers.get(request, ()) if request else () for request in requests]
        files = tuple(answer for answer in own if not isinstance(answer, str))
        failures = [answer for answer in own if isinstance(answer, str)]
        results.append(failures[0] if failures else replace(source, series_files=files) if any(files) else source)
    return results


def _requests(source: LesionSource) -> list[_Request | None]:
    return [
        (path, uid, source.naming_mask(index)) if is_dicom(path) else None
        for index, (path, uid) in enumerate(zip(source.images, source.series_uid_of_each, strict=True))
    ]


def _answer(cache: Cache, executor: Executor | None, task: tuple[Scope, list[_Request]]) -> dict[_Request, _Answer]:
    from lesionary.images.dicom.catalogue import Catalogue  # pydicom is slow to load.
    from lesionary.images.dicom.references import wish_for

    scope, requests = task
    try:
        files = scope.files()
    except CaseError as error:
        return dict.fromkeys(requests, str(error))

    def read() -> Catalogue:
        return Catalogue.read_in_parallel(files, executor) if executor else Catalogue.read(files)

    catalogue = cache.remember(digest_of("catalogue", LOADER_VERSION, stamp_of(files)), Catalogue, read)
    answers: dict[_Request, _Answer] = {}
    for request in requests:
        try:
            answers[request] = tuple(catalogue.files_for(catalogue.choose(wish_for(*request))))
        except CaseError as error:
            answers[request] = f"{request[0].name}: {error}"
    return answers
