"""`similar`: the nearest training lesions of other patients."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

from lesionary.api.applying import as_table
from lesionary.api.finishing import publish, run_once
from lesionary.api.options import recorded, workspace_for
from lesionary.api.results import Run
from lesionary.cohort.readings import input_hashes
from lesionary.errors import LesionaryError
from lesionary.store.run_folder import RunFolder, claim_folder
from lesionary.tables.reading import TableSource
from lesionary.tasks.lesions import LesionModel, LesionTask, NewLesions
from lesionary.tasks.options import TableOptions
from lesionary.tasks.register import open_model
from lesionary.tasks.similar.finding import write_similar
from lesionary.tasks.similar.index import Index

MAX_COUNT = 100


def similar(
    cases: TableSource | Sequence[Path | str],
    *,
    model: Path | str,
    out: Path | str,
    index: Path | str | None = None,
    count: int = 5,
    show_reports: bool = False,
    masks: Sequence[Path | str] = (),
    cells: Mapping[str, str] | None = None,
    **options: Unpack[TableOptions],
) -> Run:
    """Find `count` training lesions for each case, in the index that `train` wrote beside the model, or in `index`.

    Cases are given as to `predict`.
    """
    if not 1 <= count <= MAX_COUNT:
        raise LesionaryError(f"--count must be from 1 to {MAX_COUNT}, not {count}.")
    with workspace_for(options, TableOptions) as workspace:
        task, saved = open_model(Path(model), workspace.cache)
        if not (isinstance(task, LesionTask) and isinstance(saved, LesionModel)):
            raise LesionaryError(
                "'similar' needs a model of lesions, from tag, classify or triage, and not one of slides."
            )
        known = Index.load(Path(model), Path(index) if index else None)
        cohort = task.read_cohort(as_table(cases, masks, cells or {}), options, needs_patients=False)
        new = NewLesions.read(saved, cohort, workspace)
        settings = recorded(options) | {"count": count, "show_reports": show_reports}
        inputs = input_hashes(cohort, new.readings) | {"model": saved.key, "index": known.key}

        def work(folder: RunFolder) -> Run:
            found = write_similar(task, saved, known, new, folder, workspace, count=count, shows_reports=show_reports)
            return publish(f"{task.title}: similar lesions", found, saved.caveat, folder, cohort)

        claim = claim_folder(Path(out), "similar", settings, inputs, ())
        return run_once(claim, cohort, workspace, work)
