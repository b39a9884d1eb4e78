"""`demo`: the whole job on generated images."""

from pathlib import Path
from typing import Any, Unpack

from lesionary.api.applying import predict
from lesionary.api.results import Run
from lesionary.api.training import train
from lesionary.errors import LesionaryError
from lesionary.progress import Progress
from lesionary.store.files import atomic_folder
from lesionary.tasks.options import RunOptions
from lesionary.tasks.register import task_named

CAVEAT = "Generated phantoms, not patients. These figures show how lesionary works and say nothing about real scans."


def demo(*, task: str = "triage", out: Path | str | None = None, **options: Unpack[RunOptions]) -> Run:
    """Generate phantoms, train on them without pretrained weights, and predict a few more."""
    shown, folder = task_named(task).demo(), Path(out or f"runs/demo-{task}")
    if folder.is_file():
        raise LesionaryError(f"{folder} is a file. Give -o a folder.")
    tables = folder / "phantoms"
    if not tables.exists():
        Progress(quiet=options.get("quiet", False)).say(f"Generating phantoms in {tables}.")
        with atomic_folder(tables) as partial:
            shown.write_cases(partial, 1)
    study_options: dict[str, Any] = {**shown.options, **options}
    run = train(tables / "cohort.csv", task=task, out=folder, caveat=CAVEAT, **study_options)
    predict(tables / "new.csv", model=folder / "model", out=folder / "new-cases", **options)
    return run
