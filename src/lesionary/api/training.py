"""`train` and `compare`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Unpack

import numpy as np

from lesionary.api.finishing import finish, finished_before, say_notes
from lesionary.api.intake import Intake, input_hashes, take_in
from lesionary.api.options import StudyOptions, recorded, workspace_for
from lesionary.api.results import Run
from lesionary.cohort.consistency import check_images
from lesionary.cohort.folds import patients_per_stratum
from lesionary.cohort.reading import read_cohort
from lesionary.cohort.survey import is_quick_to_read, survey
from lesionary.engine.featurise import featurise
from lesionary.engine.method import Method, Predictor
from lesionary.engine.model import Model, Seen
from lesionary.engine.protocol import Protocol, plan_protocol
from lesionary.engine.validation import estimate_seconds, validate_and_fit
from lesionary.engine.workspace import Workspace
from lesionary.errors import LesionaryError, Problem, counted
from lesionary.learners.examples import Examples
from lesionary.report.accounting import notes_section
from lesionary.report.blocks import Report, Verdict
from lesionary.report.page import write_report
from lesionary.store.run_folder import claim_folder
from lesionary.tables.reading import TableSource
from lesionary.targets.classes import ClassTarget
from lesionary.tasks.class_report.predictions import model_summary
from lesionary.tasks.recipe import Recipe, Setting, choose_recipes, read_recipe_file
from lesionary.tasks.study import Findings, Study
from lesionary.tasks.task import Task, task_named

_QUICK_TO_READ_BYTES = 500_000_000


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
    return _run(_Request("train", task_named(task), [method] if method else [], validate, caveat, options), cohort, out)


def compare(
    cohort: TableSource, *, task: str, out: Path | str, methods: Sequence[str], **options: Unpack[StudyOptions]
) -> Run:
    """Cross-validate several methods on the same folds and report their paired differences. No model is saved."""
    if isinstance(methods, str) or not methods:
        raise LesionaryError("compare needs a list of methods, as in --method auto --method radiomics.")
    return _run(_Request("compare", task_named(task), list(methods), True, "", options), cohort, out)


@dataclass(frozen=True)
class _Request:
    command: Literal["train", "compare"]
    task: Task
    method_names: list[str]
    validate: bool
    caveat: str
    options: StudyOptions

    @property
    def seed(self) -> int:
        return self.options.get("seed", 0)

    def recipes(self) -> tuple[list[str], dict[str, Recipe]]:
        """The names that were asked for, and their recipes followed by the baselines'."""
        recipe_file = self.options.get("recipe")
        given = [
            *(read_recipe_file(Path(recipe_file)) if recipe_file else {}).items(),
            *self.options.get("settings", {}).items(),
        ]
        settings = {key.replace("-", "_"): value for key, value in given}
        if self.options.get("max_miss_rate") is not None:
            settings["max_miss_rate"] = self.options["max_miss_rate"]
        in_file = str(settings.pop("method", "auto"))
        asked = list(dict.fromkeys(self.method_names or [in_file]))
        baselines = self.task.baselines(has_covariates=bool(self.options.get("covariates")))
        return asked, choose_recipes(list(dict.fromkeys([*asked, *baselines])), settings, self.task.recipes)


def _run(request: _Request, source: TableSource, out: Path | str) -> Run:
    if request.seed < 0:
        raise LesionaryError("--seed must be 0 or more.")
    with workspace_for(request.options, StudyOptions) as workspace:
        asked, recipes = request.recipes()
        study, protocol, methods = _prepare(request, source, recipes, workspace)
        settings = {"task": request.task.name, "methods": asked, "validate": request.validate, "seed": request.seed}
        settings |= recorded(request.options) | {"recipes": {name: method.settings for name, method in methods.items()}}
        inputs = input_hashes(study.cohort, study.readings)
        inputs["networks"] = sorted(
            {sha for one in methods.values() for each in one.featurisers for sha in each.network_hashes}
        )
        with claim_folder(Path(out), request.command, settings, inputs) as folder:
            if folder.is_finished:
                return finished_before(folder, workspace)
            say_notes(study.cohort, workspace)
            # A saved model carries the size baseline, so that an external validation can compare with it too.
            to_keep = (
                [methods[name] for name in dict.fromkeys([asked[0], "size"])] if request.command == "train" else []
            )
            to_run = list(methods.values()) if request.validate else to_keep
            final_training = protocol.final_training(len(study.readings))
            sizes = [len(split.train) for split in protocol.splits] + [len(final_training)] * bool(to_keep)
            seconds = estimate_seconds(to_run, len(study.readings), sizes, workspace.executor.workers)
            workspace.progress.say(
                f"{counted(len(study.readings), 'lesion')} of {counted(len(set(study.patients)), 'patient')}; "
                f"{protocol.description}. Estimated time: {_duration(seconds)}, less if cached."
            )

            featurisers = [featuriser for method in to_run for featuriser in method.featurisers]
            measured = featurise(featurisers, study.readings, study.covariate_values(), workspace)
            examples = Examples(measured, study.truth, study.patients)
            validated, predictors = validate_and_fit(
                to_run,
                examples,
                protocol.splits,
                to_keep=to_keep,
                final_training=final_training,
                seed=request.seed,
                workspace=workspace,
            )

            verdict, validation = None, {}
            if request.validate:
                from lesionary.tasks.class_report.outputs import plain_estimates, write_findings  # Loads matplotlib.

                findings = Findings(
                    request.command,
                    study,
                    measured,
                    protocol.description,
                    protocol.tested(len(study.readings)),
                    validated,
                    {name: methods[name].description for name in asked},
                    request.task.primary_metric,
                    request.seed,
                )
                verdict = write_findings(
                    findings, protocol.fold_of_case, request.task.title, request.caveat, folder, workspace
                )
                validation = plain_estimates(findings.scores[asked[0]])
            chosen = {}
            if to_keep:
                model = _model(request, study, protocol, to_keep[0], predictors, validation)
                model.save(folder.path / "model", workspace.cache)
                folder.adopt("model")
                chosen = {"weights": model.predictor.head.source_weights, "thresholds": model.predictor.head.thresholds}
            if verdict is None:
                verdict = Verdict(
                    "Not validated", "The model was fitted, but how well it works is unknown.", model_summary(model)
                )
                report = Report(
                    request.task.title, study.cohort.table.name, verdict, notes_section(study.cohort), request.caveat
                )
                write_report(report, folder)
            return finish(folder, study.cohort, verdict, protocol=protocol.description, chosen=chosen)


def _prepare(
    request: _Request, source: TableSource, recipes: dict[str, Recipe], workspace: Workspace
) -> tuple[Study, Protocol, dict[str, Method]]:
    options = request.options
    cohort = read_cohort(source, columns=options.get("columns"), sheet=options.get("sheet"), needs_patients=True)
    intake = take_in(
        cohort, options, classes=options.get("classes"), covariates=dict.fromkeys(options.get("covariates", ()))
    )
    if not cohort.cases:
        cohort.stop_on_problems(allow_failures=False)
    target = request.task.target(intake.labels, cohort)
    is_cheap = all(recipe.is_cheap for recipe in recipes.values())

    def make_methods() -> dict[str, Method]:
        setting = Setting(target, tuple(intake.covariates), request.seed, workspace)
        return {name: recipe.method(name, setting) for name, recipe in recipes.items()}

    if not is_quick_to_read(cohort, in_all_bytes=_QUICK_TO_READ_BYTES):
        # A typo in the table, or missing weights, should not have to wait for gigabytes of scans.
        _plan_or_stop(request, intake, target, is_cheap)
        make_methods()
    readings = survey(cohort, workspace.cache, workspace.executor)
    check_images(cohort, readings, is_for_training=True)
    protocol = _plan_or_stop(request, intake, target, is_cheap)
    return intake.study(target, readings), protocol, make_methods()


def _plan_or_stop(request: _Request, intake: Intake, target: ClassTarget, is_cheap: bool) -> Protocol:
    cohort, options = intake.cohort, request.options
    skip_bad = options.get("skip_bad", False)
    if not cohort.cases:
        cohort.stop_on_problems(allow_failures=False)
    earlier = list(cohort.problems)
    labels, patients = intake.label_indices(), np.array([case.patient_id for case in cohort.cases])
    counts = patients_per_stratum(patients, labels, len(target.classes))
    protocol = Protocol("no validation", [])
    if counts.min() < 2:
        rarest = target.classes[counts.argmin()]
        message = f"the class '{rarest}' has {counted(counts.min(), 'patient')}, too few to learn from."
        cohort.problems.append(Problem(f"{message} Add patients, or merge it with another class (--map OLD=NEW)."))
    elif request.validate:
        folds, repeats = options.get("folds"), options.get("repeats")
        protocol = plan_protocol(
            cohort, labels, target.classes, folds=folds, repeats=repeats, seed=request.seed, is_cheap=is_cheap
        )
    if earlier or (cohort.failures and not skip_bad):
        # Complaints about too few patients may only follow from the other problems.
        cohort.problems = earlier + [problem for problem in cohort.problems if problem.row is not None]
    cohort.stop_on_problems(allow_failures=skip_bad)
    return protocol


def _model(
    request: _Request,
    study: Study,
    protocol: Protocol,
    method: Method,
    predictors: dict[str, Predictor],
    validation: dict[str, dict[str, float | None]],
) -> Model:
    trained = protocol.final_training(len(study.readings))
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
        covariate_is_numeric={name: variable.is_numeric for name, variable in study.covariates.items() if name in used},
        training_cases=len(trained),
        training_patients=len(set(study.patients[trained])),
        protocol=protocol.description,
        validation=validation,
        predictor=predictors[method.name],
        baselines={name: predictor for name, predictor in predictors.items() if name != method.name},
        seen=Seen.of(study.patients[trained].tolist(), (mark for reading in readings for mark in reading.fingerprints)),
    )


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{5 * round(seconds / 5)} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
