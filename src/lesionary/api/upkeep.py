"""Verbs that touch no cohort."""

from pathlib import Path

from lesionary.api.results import Run
from lesionary.errors import LesionaryError
from lesionary.inference.weights import DEFAULT_ENCODER, LIGHT_ENCODER, WIDE_ENCODER, find_weights
from lesionary.progress import Progress
from lesionary.store.run_folder import read_record


def open_run(folder: Path | str) -> Run:
    """Open a finished run that was stored earlier."""
    if read_record(Path(folder))["status"] != "finished":
        raise LesionaryError(f"The run in {folder} has not finished. Run its command again to resume it.")
    return Run(Path(folder))


def fetch(encoder: str | None = None) -> Path:
    """Download an encoder's weights into Hugging Face's cache, for later use without a network.

    With no name, those of all tasks' defaults are fetched, and the path is that of `classify` on lesions.
    """
    names = [encoder] if encoder else [DEFAULT_ENCODER, LIGHT_ENCODER, WIDE_ENCODER]
    first, *_ = (find_weights(name, None, Progress().say, repairs=True) for name in names)
    return first.file
