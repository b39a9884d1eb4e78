"""The same `map`, on the workers of a Dask scheduler that share this machine's files."""

import logging
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Future
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from lesionary.errors import LesionaryError, missing_extra
from lesionary.executor import WORKER_DIED, Executor, Result
from lesionary.progress import Progress
from lesionary.version import code_digest

_CONNECT_S = 15


class ClusterExecutor(Executor):
    """Dask hands the work of a lost worker to another. Workers may join and leave at any time."""

    is_local = False

    def __init__(self, address: str, shared_folder: Path, progress: Progress) -> None:
        super().__init__(1, progress)
        try:
            import distributed
        except ImportError:
            raise LesionaryError(missing_extra("--scheduler", "cluster")) from None
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise LesionaryError(
                f"No Dask scheduler answers at '{address}' ({error}). Give the address that 'dask scheduler' printed."
            ) from None
        self._address, self._mark = address, shared_folder / f"cluster-{uuid.uuid4().hex}"
        self._under_way: set[Future[Any]] = set()
        self._mark.touch()
        if not self._client.nthreads():
            progress.say(f"Waiting for a worker to join {address}.")
            self._client.wait_for_workers(1)
        self.workers = len(self._client.nthreads())

    def __exit__(self, error_type: object, *_: object) -> None:
        self._end_workers(at_once=True)
        self._client.close()
        self._mark.unlink(missing_ok=True)

    def run_apart(self, function: Callable[..., Result], *arguments: object) -> Result:
        """On a worker, which may have the GPU that this machine lacks."""
        try:
            return self._result(self._submit(function, *arguments))
        except BrokenExecutor:
            raise LesionaryError(f"A step failed: {WORKER_DIED}") from None

    def _end_workers(self, *, at_once: bool) -> None:
        """The workers are not ours to end; only our work is withdrawn."""
        while self._under_way:
            self._under_way.pop().cancel()

    def _submit(self, function: Callable[..., Result], *arguments: object) -> Future[Result]:
        self._pool = self._pool or self._client.get_executor(pure=False)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # About the size of a fold's examples.
            try:
                self.workers = max(len(self._client.nthreads()), 1)
                # As one object, so that Dask does not search a table's rows for tasks.
                future = self._pool.submit(_Call(code_digest(), self._mark, function, arguments))
            except (OSError, RuntimeError):
                raise self._lost() from None
        self._under_way.add(future)
        return future

    def _result(self, future: Future[Result]) -> Result:
        from distributed import KilledWorker

        self._under_way.discard(future)
        try:
            return future.result()
        except KilledWorker:
            raise BrokenExecutor from None
        except CancelledError:
            raise self._lost() from None

    def _lost(self) -> LesionaryError:
        return LesionaryError(f"The scheduler at {self._address} is gone. Run the same command again to resume.")


class _Call:
    """Checked with every call, since a worker may have joined a moment ago."""

    def __init__(self, digest: str, mark: Path, function: Callable[..., Any], arguments: tuple[object, ...]) -> None:
        self.digest, self.mark, self.function, self.arguments = digest, mark, function, arguments

    def __call__(self) -> Any:
        from distributed import get_worker

        worker = get_worker()
        if code_digest() != self.digest:
            raise LesionaryError(
                f"The worker {worker.address} has another version of lesionary. Restart it with this one."
            )
        if worker.state.nthreads > 1:  # torch's seed belongs to the whole process.
            raise LesionaryError(
                f"The worker {worker.address} has several threads. Start it with --nthreads 1 --nworkers N."
            )
        if not self.mark.exists():
            raise LesionaryError(
                f"The worker {worker.address} does not see {self.mark.parent}. Give --cache a folder that all share."
            )
        with threadpool_limits(1):
            return self.function(*self.arguments)
