"""`demo`: the whole job on generated images."""

from pathlib import Path
from typing import Unpack

from lesionary.api.applying import predict
from lesionary.api.options import RunOptions
from lesionary.api.results import Run
from lesionary.api.training import train
from lesionary.errors import LesionaryError
from lesionary.phantoms.nodules import write_nodule_cohort
from lesionary.progress import Progress
from lesionary.store.files import atomic_folder, write_atomically
from lesionary.tables.writing import csv_text
from lesionary.tasks.task import task_named

_PATIENTS, _NEW_PATIENTS = 120, 5
CAVEAT = "Generated phantoms, not patients. These figures show how lesionary works and say nothing about real scans."


def demo(*, task: str = "triage", out: Path | str | None = None, **options: Unpack[RunOptions]) -> Run:
    """Generate nodule phantoms, train on them without pretrained weights, and predict a few more."""
    label_columns = {} if task_named(task).is_graded else {"diagnosis": "label"}
    folder = Path(out or f"runs/demo-{task}")
    if folder.is_file():
        raise LesionaryError(f"{folder} is a file. Give -o a folder.")
    if not (folder / "phantoms").exists():
        Progress(quiet=options.get("quiet", False)).say(f"Generating phantoms in {folder / 'phantoms'}.")
        with atomic_folder(folder / "phantoms") as partial:
            cohort = write_nodule_cohort(partial, _PATIENTS).rename(columns=label_columns)
            new = write_nodule_cohort(partial, _NEW_PATIENTS, seed=1, prefix="new-phantom")
            write_atomically(partial / "cohort.csv", csv_text(cohort))
            write_atomically(partial / "new.csv", csv_text(new.drop(columns=["ratings", "diagnosis"])))
    tables = folder / "phantoms"
    run = train(
        tables / "cohort.csv", task=task, out=folder, caveat=CAVEAT, settings={"encoder": "none"}, repeats=3, **options
    )
    predict(tables / "new.csv", model=folder / "model", out=folder / "new-cases", **options)
    return run
