"""`predict` and `evaluate`: a saved model on another cohort."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

import pandas as pd

from lesionary.api.finishing import publish, run_once
from lesionary.api.options import recorded, workspace_for
from lesionary.api.results import Run
from lesionary.cohort.cases import IMAGE_LIST
from lesionary.cohort.readings import input_hashes
from lesionary.errors import LesionaryError, counted
from lesionary.images.formats import is_image
from lesionary.store.run_folder import RunFolder, claim_folder
from lesionary.tables.reading import TableSource
from lesionary.tasks.lesions import LesionTask
from lesionary.tasks.options import PredictionOptions, ScoringOptions
from lesionary.tasks.register import open_model, refuse_foreign_options
from lesionary.tasks.running import run_evaluation


def predict(
    cases: TableSource | Sequence[Path | str],
    *,
    model: Path | str,
    out: Path | str,
    masks: Sequence[Path | str] = (),
    cells: Mapping[str, str] | None = None,
    **options: Unpack[PredictionOptions],
) -> Run:
    """Predict the cases of a table, or image files. Cases that cannot be read are listed; the others go on.

    For image files, `masks` gives one mask each, and `cells` what a table's other columns would say of all of them.
    """
    with workspace_for(options, PredictionOptions) as workspace:
        task, saved = open_model(Path(model), workspace.cache)
        refuse_foreign_options(task, options)
        table = as_table(cases, masks, cells or {}, names_by_stem=not isinstance(task, LesionTask))
        cohort = task.read_cohort(table, options, needs_patients=False)
        prediction = task.plan_prediction(saved, cohort, options, workspace)
        cohort.notes += filter(None, [cohort.advice_on_cells])
        inputs = input_hashes(cohort, prediction.readings) | {"model": saved.key}

        def work(folder: RunFolder) -> Run:
            return publish(f"{task.title}: predictions", prediction.write(folder), saved.caveat, folder, cohort)

        claim = claim_folder(Path(out), "predict", recorded(options), inputs, prediction.own_files)
        return run_once(claim, cohort, workspace, work)


def evaluate(cohort: TableSource, *, model: Path | str, out: Path | str, **options: Unpack[ScoringOptions]) -> Run:
    """Score a saved model, unchanged, on a labelled cohort. Patients and images seen in training are left out."""
    with workspace_for(options, ScoringOptions) as workspace:
        task, saved = open_model(Path(model), workspace.cache)
        refuse_foreign_options(task, options)
        cases = task.read_cohort(cohort, options, needs_patients=True)
        study = task.plan_evaluation(saved, cases, options, workspace)
        inputs = input_hashes(cases, study.readings) | {"model": saved.key}

        def work(folder: RunFolder) -> Run:
            contents = run_evaluation(task, saved, study, options.get("seed", 0), folder, workspace)
            return publish(task.title, contents, saved.caveat, folder, cases)

        claim = claim_folder(Path(out), "evaluate", recorded(options), inputs, study.own_files)
        return run_once(claim, cases, workspace, work)


def as_table(
    cases: TableSource | Sequence[Path | str],
    masks: Sequence[Path | str],
    cells: Mapping[str, str],
    *,
    names_by_stem: bool = False,
) -> TableSource:
    """Image files are called by their paths, or by their bare names if asked and those all differ."""
    sources = [cases] if isinstance(cases, str | Path | pd.DataFrame) else list(cases)
    images = [source for source in sources if not isinstance(source, pd.DataFrame) and is_image(Path(source))]
    if len(sources) == 1 and not images:
        if masks or cells:
            raise LesionaryError("--mask and --cell go with image files. With a table, fill its columns.")
        return sources[0]
    if not images or len(images) < len(sources):
        raise LesionaryError("Give either one table, or image files.")
    if masks and len(masks) != len(images):
        raise LesionaryError(
            f"There are {counted(len(images), 'image')} but {counted(len(masks), 'mask')}. Give one each."
        )
    table = pd.DataFrame(
        {"image": list(map(str, images)), **({"mask": list(map(str, masks))} if masks else {}), **cells}
    )
    stems = [Path(image).stem for image in images]
    if names_by_stem and "case_id" not in table and len({stem.casefold() for stem in stems}) == len(stems):
        table["case_id"] = stems
    table.attrs["name"] = IMAGE_LIST
    return table
