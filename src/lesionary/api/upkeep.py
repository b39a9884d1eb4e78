"""Verbs that touch no cohort."""

from pathlib import Path

from lesionary.api.results import Run
from lesionary.errors import LesionaryError
from lesionary.inference.weights import DEFAULT_ENCODER, find_weights
from lesionary.progress import Progress
from lesionary.store.run_folder import read_record


def open_run(folder: Path | str) -> Run:
    """Open a finished run that was stored earlier."""
    if read_record(Path(folder))["status"] != "finished":
        raise LesionaryError(f"The run in {folder} has not finished. Run its command again to resume it.")
    return Run(Path(folder))


def fetch(encoder: str = DEFAULT_ENCODER) -> Path:
    """Download an encoder's weights into Hugging Face's cache, for later use without a network."""
    return find_weights(encoder, None, Progress().say).file
