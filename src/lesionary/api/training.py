"""`train` and `compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from lesionary.api.finishing import finish, finished_before, say_notes
from lesionary.api.intake import input_hashes
from lesionary.api.options import StudyOptions, recorded, workspace_for
from lesionary.api.planning import Plan, Request, plan_study
from lesionary.api.results import Run
from lesionary.engine.featurise import featurise
from lesionary.engine.learning_curve import learning_curve, thinned_splits
from lesionary.engine.method import Predictor
from lesionary.engine.model import Model, Seen
from lesionary.engine.redrawing import redraw
from lesionary.engine.validation import estimate_seconds, validate_and_fit
from lesionary.engine.workspace import Workspace
from lesionary.errors import LesionaryError, counted
from lesionary.learners.design import learnable_categories
from lesionary.learners.examples import Examples
from lesionary.report.accounting import notes_section
from lesionary.report.blocks import Report, Verdict
from lesionary.report.page import write_report
from lesionary.store.run_folder import RunFolder, claim_folder
from lesionary.tables.reading import TableSource
from lesionary.tasks.class_report.outputs import plain_estimates, write_findings
from lesionary.tasks.class_report.predictions import model_summary
from lesionary.tasks.study import Findings
from lesionary.tasks.task import task_named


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
    return _run(Request("train", task_named(task), [method] if method else [], validate, caveat, options), cohort, out)


def compare(
    cohort: TableSource, *, task: str, out: Path | str, methods: Sequence[str], **options: Unpack[StudyOptions]
) -> Run:
    """Cross-validate several methods on the same folds and report their paired differences. No model is saved."""
    if isinstance(methods, str) or not methods:
        raise LesionaryError("compare needs a list of methods, as in --method auto --method radiomics.")
    return _run(Request("compare", task_named(task), list(methods), True, "", options), cohort, out)


def _run(request: Request, source: TableSource, out: Path | str) -> Run:
    with workspace_for(request.options, StudyOptions) as workspace:
        plan = plan_study(request, source, workspace)
        settings = {
            "task": request.task.name,
            "methods": plan.asked,
            "validate": request.validate,
            "seed": request.seed,
        }
        settings |= recorded(request.options) | {"recipes": {name: one.settings for name, one in plan.methods.items()}}
        featurisers = [featuriser for method in plan.methods.values() for featuriser in method.featurisers]
        networks = sorted({sha256 for featuriser in featurisers for sha256 in featuriser.network_hashes})
        inputs = input_hashes(plan.study.cohort, plan.study.readings) | {"networks": networks}
        with claim_folder(Path(out), request.command, settings, inputs) as folder:
            if folder.is_finished:
                return finished_before(folder, workspace)
            say_notes(plan.study.cohort, workspace)
            return _carry_out(request, plan, folder, workspace)


def _carry_out(request: Request, plan: Plan, folder: RunFolder, workspace: Workspace) -> Run:
    study, protocol, seed, case_count = plan.study, plan.protocol, request.seed, len(plan.study.readings)
    # A saved model carries the size baseline, so that an external validation can compare with it too.
    asked_and_size = [plan.methods[name] for name in dict.fromkeys([*plan.asked, "size"])]
    to_keep = asked_and_size if request.command == "train" else []
    to_run = list(plan.methods.values()) if request.validate else to_keep
    final_training = protocol.final_training(case_count)
    thinned = {}
    if request.options.get("learning_curve"):
        thinned = thinned_splits(protocol.splits, study.truth.labels, study.patients, seed)

    splits = [*protocol.splits, *(split for eighths in thinned if eighths < 8 for split in thinned[eighths])]
    sizes = [len(split.train) for split in splits] + [len(final_training)] * bool(to_keep)
    seconds = estimate_seconds(to_run, case_count, sizes, workspace.executor.workers)
    workspace.progress.say(
        f"{counted(case_count, 'lesion')} of {counted(len(set(study.patients)), 'patient')}; {protocol.description}. "
        f"Estimated time: {_duration(seconds)}, less if cached."
    )
    featurisers = [featuriser for method in to_run for featuriser in method.featurisers]
    examples = Examples(
        featurise(featurisers, study.readings, study.covariate_values(), workspace), study.truth, study.patients
    )
    redrawn = redraw(featurisers, study.readings, examples.inputs, protocol.tested, seed=seed, workspace=workspace)
    validated, predictors = validate_and_fit(
        to_run,
        examples,
        protocol.splits,
        to_keep=to_keep,
        final_training=final_training,
        redrawn=redrawn,
        seed=seed,
        workspace=workspace,
    )

    verdict, validation, chosen = None, {}, {}
    if request.validate:
        findings = Findings(
            command=request.command,
            study=study,
            inputs=examples.inputs,
            protocol=protocol.description,
            tested=protocol.tested,
            validated=validated,
            descriptions={name: plan.methods[name].description for name in plan.asked},
            primary_metric=request.task.primary_metric,
            seed=seed,
            redrawn=redrawn,
            curve_points=learning_curve(asked_and_size, examples, thinned, seed=seed, workspace=workspace),
        )
        verdict = write_findings(findings, protocol.fold_of_case, request.task.title, request.caveat, folder, workspace)
        validation = plain_estimates(findings.scores[plan.asked[0]])
    if to_keep:
        model = _model(request, plan, predictors, validation)
        folder.adopt(f"model/{name}" for name in model.save(folder.path / "model", workspace.cache))
        chosen = {"weights": model.predictor.head.source_weights, "thresholds": model.predictor.head.thresholds}
    if verdict is None:
        verdict = Verdict(
            "Not validated", "The model was fitted, but how well it works is unknown.", model_summary(model)
        )
        write_report(
            Report(request.task.title, study.cohort.table.name, verdict, notes_section(study.cohort), request.caveat),
            folder,
        )
    return finish(folder, study.cohort, verdict, protocol=protocol.description, chosen=chosen)


def _model(
    request: Request, plan: Plan, predictors: dict[str, Predictor], validation: dict[str, dict[str, float | None]]
) -> Model:
    study, method = plan.study, plan.methods[plan.asked[0]]
    trained = plan.protocol.final_training(len(study.readings))
    readings = [study.readings[index] for index in trained]
    used = {name for learner in method.learners for name in learner.covariates}
    return Model(
        task=request.task.name,
        method=method.name,
        description=method.description,
        caveat=request.caveat,
        recipe=method.settings,
        scale=tuple(facts.scale for facts in readings[0].facts),
        markers=tuple(sorted({reading.source.marker for reading in readings})),
        covariates={
            name: None if values.dtype.kind == "f" else learnable_categories(values[trained], study.patients[trained])
            for name, values in study.covariate_values().items()
            if name in used
        },
        training_cases=len(trained),
        training_patients=len(set(study.patients[trained])),
        protocol=plan.protocol.description,
        validation=validation,
        predictor=predictors[method.name],
        baselines={name: predictor for name, predictor in predictors.items() if name != method.name},
        seen=Seen.of(study.patients[trained].tolist(), (mark for reading in readings for mark in reading.fingerprints)),
    )


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{5 * round(seconds / 5)} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
