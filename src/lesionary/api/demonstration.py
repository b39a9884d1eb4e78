"""`demo`: the whole job on generated images."""

from pathlib import Path
from typing import Any, Unpack

from lesionary.api.applying import predict
from lesionary.api.options import workspace_for
from lesionary.api.results import Run
from lesionary.api.training import train
from lesionary.store.files import atomic_folder
from lesionary.store.run_folder import lock_folder
from lesionary.tasks.options import RunOptions
from lesionary.tasks.register import task_named

CAVEAT = "Generated phantoms, not patients. These figures show how lesionary works and say nothing about real scans."


def demo(*, task: str = "triage", out: Path | str | None = None, **options: Unpack[RunOptions]) -> Run:
    """Generate phantoms, train on them without pretrained weights, and predict a few more."""
    shown, folder = task_named(task).demo(), Path(out or f"runs/demo-{task}")
    tables = folder / "phantoms"
    if not tables.exists():
        with workspace_for(options, RunOptions) as workspace, lock_folder(folder), atomic_folder(tables) as partial:
            workspace.progress.say(f"Generating phantoms in {tables}.")
            shown.write_cases(partial, 1)
    study_options: dict[str, Any] = {**shown.options, **options}
    run = train(tables / "cohort.csv", task=task, out=folder, caveat=CAVEAT, **study_options)
    predict(tables / "new.csv", model=folder / "model", out=folder / "new-cases", **options)
    return run
