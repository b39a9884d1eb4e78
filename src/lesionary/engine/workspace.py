"""Where a command's work runs and is kept."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from threadpoolctl import threadpool_limits

from lesionary.cluster import ClusterExecutor
from lesionary.errors import LesionaryError
from lesionary.executor import Executor
from lesionary.inference.onnx_network import prediction_device
from lesionary.progress import Progress
from lesionary.store.cache import Cache


@dataclass(frozen=True)
class Workspace:
    cache: Cache
    executor: Executor
    progress: Progress
    asked_device: str = "auto"

    @cached_property
    def device(self) -> str:
        """Where networks train. torch is asked about a GPU only if a driver is there, since loading it is slow."""
        lacks_driver = self.executor.is_local and not shutil.which("nvidia-smi")
        if self.asked_device == "cpu" or (self.asked_device == "auto" and lacks_driver):
            return "cpu"
        if self.executor.run_apart(_has_gpu):
            return "cuda"
        if self.asked_device == "cuda":
            raise LesionaryError(
                "--device cuda was given, but torch finds no GPU. Check the driver, or use --device cpu."
            )
        return "cpu"

    @cached_property
    def prediction_device(self) -> str:
        """Where ONNX networks run. A cluster's workers are asked, since they may have a GPU that this machine lacks."""
        if self.executor.is_local:
            return prediction_device(self.asked_device)
        return self.executor.run_apart(prediction_device, self.asked_device)


def _has_gpu() -> bool:
    from lesionary.networks.training import has_gpu

    return has_gpu()


@contextmanager
def open_workspace(
    *,
    cache: Path | str | None = None,
    workers: int | None = None,
    quiet: bool = False,
    device: str = "auto",
    scheduler: str | None = None,
) -> Iterator[Workspace]:
    if device not in ("auto", "cpu", "cuda"):
        raise LesionaryError(
            f"--device must be auto, cpu or cuda, not '{device}'. CUDA_VISIBLE_DEVICES picks among GPUs."
        )
    if scheduler and workers:
        raise LesionaryError("--workers counts local processes. With --scheduler, all of its workers are used.")
    progress, store = Progress(quiet=quiet), Cache.open(cache)
    try:
        executor = ClusterExecutor(scheduler, store.folder, progress) if scheduler else Executor(workers, progress)
        with executor, threadpool_limits(1):
            yield Workspace(store, executor, progress, device)
    except OSError as error:
        where = f" {error.filename}" if error.filename else " a file"
        raise LesionaryError(
            f"Cannot read or write{where}: {error.strerror or error}. Mend that and run the same command to resume."
        ) from error
    finally:
        store.trim()
