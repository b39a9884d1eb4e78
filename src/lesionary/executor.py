"""One `map` over cases or folds."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

import psutil
from joblib.externals import loky
from joblib.externals.loky import process_executor
from threadpoolctl import threadpool_limits

from lesionary.errors import LesionaryError
from lesionary.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

# Competing thread pools are many times slower than one thread a worker, and their sums depend on the thread count.
_ONE_THREAD = dict.fromkeys(
    [
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
    ],
    "1",
)
_MOST_DEFAULT_WORKERS = 16
WORKER_DIED = "its worker process died, most often for lack of memory. Try again with fewer --workers."
READER_DIED = f"it could not be read: {WORKER_DIED}"


class Executor:
    """Runs functions in spawned one-thread processes that end with their parent."""

    is_local = True

    def __init__(self, workers: int | None, progress: Progress) -> None:
        if workers is not None and workers < 1:
            raise LesionaryError(f"--workers must be 1 or more, not {workers}.")
        self.workers = workers or min(loky.cpu_count(), _MOST_DEFAULT_WORKERS)
        self._progress = progress
        self._pool: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._end_workers(at_once=error_type is not None)

    def _end_workers(self, *, at_once: bool) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=True, kill_workers=at_once)
            self._pool = None

    def map(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        *,
        label: str = "",
        batch_size: int = 1,
        if_worker_dies: Callable[[Item], Result] | None = None,
        in_threads: bool = False,
    ) -> list[Result]:
        """Apply `function` to each item and return the results in order.

        `batch_size` items travel together, which pays when each takes milliseconds. An item that kills its worker
        gets the result `if_worker_dies(item)`, and the others finish. `in_threads` spares the start of processes, for
        work that releases the GIL.
        """
        indices = range(len(items))
        batches = deque(indices[start : start + batch_size] for start in indices[::batch_size])
        results: dict[int, Result] = {}
        with self._progress.bar(label, len(items)) as advance:

            def keep(batch: range, values: list[Result]) -> None:
                results.update(zip(batch, values, strict=True))
                advance(len(batch))

            if self.is_local and (self.workers == 1 or len(batches) == 1):
                with threadpool_limits(1):
                    for index in indices:
                        keep(range(index, index + 1), [function(items[index])])
                batches.clear()
            elif self.is_local and in_threads:
                with threadpool_limits(1), ThreadPoolExecutor(self.workers) as threads:
                    for index, result in enumerate(threads.map(function, items)):  # An error cancels the rest.
                        keep(range(index, index + 1), [result])
                batches.clear()
            while batches:
                for suspect in self._run_until_a_worker_dies(function, items, batches, keep):
                    alone = deque([range(suspect, suspect + 1)])
                    if self._run_until_a_worker_dies(function, items, alone, keep):
                        if if_worker_dies is None:
                            raise LesionaryError(f"{label or 'A step'} failed: {WORKER_DIED}")
                        keep(range(suspect, suspect + 1), [if_worker_dies(items[suspect])])
        return [results[index] for index in indices]

    def run_apart(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Call `function` in a process of its own, so that what it imports does not stay in memory."""
        with _new_pool(1) as pool:
            try:
                result: Result = pool.submit(function, *arguments).result()
            except BrokenExecutor:
                raise LesionaryError(f"A step failed: {WORKER_DIED}") from None
        return result

    def _run_until_a_worker_dies(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        batches: deque[range],
        keep: Callable[[range, list[Result]], None],
    ) -> list[int]:
        """Work through `batches`; return the items that were under way if a worker dies."""
        running: dict[Future[list[Result]], range] = {}
        try:
            while batches or running:
                while batches and len(running) < 2 * self.workers:
                    future = self._submit(_apply, function, [items[index] for index in batches[0]])
                    running[future] = batches.popleft()
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    keep(running[future], self._result(future))
                    del running[future]
        except BrokenExecutor:
            self._end_workers(at_once=True)
        return [index for batch in running.values() for index in batch]

    def _submit(self, function: Callable[..., Result], *arguments: object) -> Future[Result]:
        self._pool = self._pool or _new_pool(self.workers)
        return self._pool.submit(function, *arguments)

    def _result(self, future: Future[Result]) -> Result:
        """Raises BrokenExecutor if its worker died."""
        return future.result()


def _new_pool(workers: int) -> Any:
    return loky.ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(os.getpid(),), env=_ONE_THREAD)


def _apply(function: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    return [function(item) for item in items]


def _start_worker(parent_pid: int) -> None:
    # loky takes a worker that has grown by 300 MB, as one does by importing torch, for leaking, and restarts it.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf

    def end_with_parent() -> None:
        try:
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        finally:
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
