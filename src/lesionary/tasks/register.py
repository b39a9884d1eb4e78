"""The register of tasks. Each is loaded when it is asked for, so that none waits for another's libraries."""

from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from lesionary.engine.model import Model, read_description
from lesionary.errors import LesionaryError, listed
from lesionary.store.cache import Cache
from lesionary.tasks.options import CommonStudyOptions
from lesionary.tasks.task import Task

TASKS = {
    "classify": "classes.task:Classify",
    "triage": "classes.task:Triage",
    "tag": "tags.task:Tag",
    "tissue": "tissue.task:Tissue",
    "detect": "detection.task:Detect",
    "risk": "risk.task:Risk",
}
_FLAGS = {"covariates": "covariate", "label_map": "map", "references": "reference", "event_values": "event_value"}


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise LesionaryError(f"There is no task '{name}'. Choose from: {listed(TASKS)}.")
    task: Task = resolve_name(f"lesionary.tasks.{TASKS[name]}")()
    return task


def open_model(folder: Path, cache: Cache) -> tuple[Task, Model]:
    description = read_description(folder)
    name = description["task"]
    if name not in TASKS:
        raise LesionaryError(f"The model in {folder} is for the unknown task '{name}'. Upgrade lesionary.")
    task = task_named(name).on_slides() if description.get("image_kind") == "slides" else task_named(name)
    return task, task.model_type.load(folder, cache)


def refuse_foreign_options(task: Task, options: Mapping[str, Any]) -> None:
    known = CommonStudyOptions.__optional_keys__.union(task.own_options)
    if foreign := [_FLAGS.get(name, name) for name, value in options.items() if value and name not in known]:
        flags = listed(f"--{name.replace('_', '-')}" for name in sorted(foreign))
        raise LesionaryError(f"The task {task.name} does not take {flags}.")
