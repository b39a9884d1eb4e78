"""Where a command's work runs and is kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from lesionary.errors import LesionaryError
from lesionary.executor import Executor
from lesionary.progress import Progress
from lesionary.store.cache import Cache


@dataclass(frozen=True)
class Workspace:
    cache: Cache
    executor: Executor
    progress: Progress


@contextmanager
def open_workspace(*, cache: Path | str | None, workers: int | None, quiet: bool) -> Iterator[Workspace]:
    progress, store = Progress(quiet=quiet), Cache.open(cache)
    try:
        with Executor(workers, progress) as executor, threadpool_limits(1):
            yield Workspace(store, executor, progress)
    except OSError as error:
        where = f" {error.filename}" if error.filename else " a file"
        raise LesionaryError(
            f"Cannot read or write{where}: {error.strerror or error}. Mend that and run the same command to resume."
        ) from error
    finally:
        store.trim()
