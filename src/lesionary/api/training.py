"""`train` and `compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from lesionary.api.finishing import publish, run_once
from lesionary.api.options import recorded, workspace_for
from lesionary.api.results import Run
from lesionary.cohort.readings import input_hashes
from lesionary.errors import LesionaryError
from lesionary.store.run_folder import RunFolder, claim_folder
from lesionary.tables.reading import TableSource
from lesionary.tasks.options import StudyOptions
from lesionary.tasks.register import refuse_foreign_options, task_named
from lesionary.tasks.request import Request
from lesionary.tasks.running import run_study
from lesionary.tasks.task import Task


def train(
    cohort: TableSource,
    *,
    task: str,
    out: Path | str,
    method: str | None = None,
    validate: bool = True,
    caveat: str = "",
    **options: Unpack[StudyOptions],
) -> Run:
    """Cross-validate `method` (`auto` unless the recipe names one) beside the baselines, then fit and save it.

    `caveat` is shown at the top of the report, and of every report on this model's predictions.
    """
    return _run(task_named(task), Request("train", [method] if method else [], validate, caveat, options), cohort, out)


def compare(
    cohort: TableSource, *, task: str, out: Path | str, methods: Sequence[str], **options: Unpack[StudyOptions]
) -> Run:
    """Cross-validate several methods on the same folds and report their paired differences. No model is saved."""
    if isinstance(methods, str) or not methods:
        raise LesionaryError("compare needs a list of methods, as in --method auto --method radiomics.")
    return _run(task_named(task), Request("compare", list(methods), True, "", options), cohort, out)


def _run(task: Task, request: Request, source: TableSource, out: Path | str) -> Run:
    options = request.options
    with workspace_for(options, StudyOptions) as workspace:
        refuse_foreign_options(task, options)
        cohort = task.read_cohort(source, options, needs_patients=True)
        task = task.suited_to(cohort)
        plan = task.plan_study(request, cohort, workspace)
        settings = {"task": task.name, "methods": plan.asked, "validate": request.validate, "seed": request.seed}
        settings |= recorded(options) | {"recipes": {name: one.settings for name, one in plan.methods.items()}}
        featurisers = [featuriser for method in plan.methods.values() for featuriser in method.featurisers]
        networks = sorted({sha256 for featuriser in featurisers for sha256 in featuriser.network_hashes})
        inputs = input_hashes(cohort, plan.study.readings) | {"networks": networks, **plan.other_inputs}

        def work(folder: RunFolder) -> Run:
            contents, model = run_study(task, plan, folder, workspace)
            results = {"protocol": plan.protocol.description, "chosen": task.chosen(model) if model else {}}
            return publish(task.title, contents, request.caveat, folder, cohort, **results)

        claim = claim_folder(Path(out), request.command, settings, inputs, plan.study.own_files)
        return run_once(claim, cohort, workspace, work)
