"""From a request to train or compare to a study that is known to be sound."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from lesionary.api.intake import Intake, take_in
from lesionary.api.options import StudyOptions
from lesionary.cohort.consistency import check_images
from lesionary.cohort.folds import patients_per_stratum
from lesionary.cohort.reading import read_cohort
from lesionary.cohort.survey import is_quick_to_read, survey
from lesionary.engine.method import Method
from lesionary.engine.protocol import Protocol, plan_protocol, without_validation
from lesionary.engine.workspace import Workspace
from lesionary.errors import LesionaryError, Problem, counted
from lesionary.tables.reading import TableSource
from lesionary.targets.classes import ClassTarget
from lesionary.targets.miss_rate import patients_needed
from lesionary.tasks.recipe import Recipe, Setting, choose_recipes, read_recipe_file
from lesionary.tasks.study import Study
from lesionary.tasks.task import Task

_QUICK_TO_READ_BYTES = 500_000_000


@dataclass(frozen=True)
class Request:
    command: Literal["train", "compare"]
    task: Task
    method_names: list[str]
    validate: bool
    caveat: str
    options: StudyOptions

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise LesionaryError("--seed must be 0 or more.")
        if self.options.get("learning_curve") and not self.validate:
            raise LesionaryError("--learning-curve needs the validation that --no-validate skips. Drop one of them.")

    @property
    def seed(self) -> int:
        return self.options.get("seed", 0)


@dataclass(frozen=True)
class Plan:
    study: Study
    protocol: Protocol
    methods: dict[str, Method]  # Those asked for, and then the baselines.
    asked: list[str]


def plan_study(request: Request, source: TableSource, workspace: Workspace) -> Plan:
    """Raises with every problem that the table and its images have."""
    options = request.options
    asked, recipes = _recipes(request)
    cohort = read_cohort(source, columns=options.get("columns"), sheet=options.get("sheet"), needs_patients=True)
    intake = take_in(
        cohort, options, classes=options.get("classes"), covariates=dict.fromkeys(options.get("covariates", ()))
    )
    if not cohort.cases:
        cohort.stop_on_problems(allow_failures=False)
    target = request.task.target(intake.labels, cohort)
    is_cheap = all(recipe.is_cheap for recipe in recipes.values())

    def protocol_and_methods() -> tuple[Protocol, dict[str, Method]]:
        protocol = _protocol_or_stop(request, intake, target, is_cheap)
        setting = Setting(target, tuple(intake.covariates), request.seed, workspace)
        methods = {name: recipe.method(name, setting) for name, recipe in recipes.items()}
        if rates := [method.head.max_miss_rate for method in methods.values() if method.head.max_miss_rate]:
            _check_enough_positives(min(rates), intake, target, protocol)
        return protocol, methods

    if not is_quick_to_read(cohort, in_all_bytes=_QUICK_TO_READ_BYTES):
        protocol_and_methods()  # A typo in the table, or missing weights, should not wait for gigabytes of scans.
    readings = survey(cohort, workspace.cache, workspace.executor)
    check_images(cohort, readings, is_for_training=True)
    protocol, methods = protocol_and_methods()
    return Plan(intake.study(target, readings), protocol, methods, asked)


def _recipes(request: Request) -> tuple[list[str], dict[str, Recipe]]:
    options = request.options
    in_file = read_recipe_file(Path(path)) if (path := options.get("recipe")) else {}
    settings = {key.replace("-", "_"): value for key, value in [*in_file.items(), *options.get("settings", {}).items()]}
    if options.get("max_miss_rate") is not None:
        settings["max_miss_rate"] = options["max_miss_rate"]
    default_method = str(settings.pop("method", "auto"))
    asked = list(dict.fromkeys(request.method_names or [default_method]))
    baselines = request.task.baselines(has_covariates=bool(options.get("covariates")))
    return asked, choose_recipes(list(dict.fromkeys([*asked, *baselines])), settings, request.task.recipes)


def _protocol_or_stop(request: Request, intake: Intake, target: ClassTarget, is_cheap: bool) -> Protocol:
    cohort, options = intake.cohort, request.options
    skip_bad = options.get("skip_bad", False)
    if not cohort.cases:
        cohort.stop_on_problems(allow_failures=False)
    earlier = list(cohort.problems)
    labels = intake.label_indices()
    counts = patients_per_stratum(intake.patients(), labels, len(target.classes))
    protocol = Protocol("no validation", [])
    if counts.min() < 2:
        message = f"the class '{target.classes[counts.argmin()]}' has only {counted(counts.min(), 'patient')}."
        cohort.problems.append(Problem(f"{message} Add patients, or merge it with another class (--map OLD=NEW)."))
    elif request.validate:
        folds, repeats = options.get("folds"), options.get("repeats")
        protocol = plan_protocol(
            cohort, labels, target.classes, folds=folds, repeats=repeats, seed=request.seed, is_cheap=is_cheap
        )
    elif "split" in cohort.roles:
        protocol = without_validation(cohort, labels, target.classes)
    if earlier or (cohort.failures and not skip_bad):
        # Complaints about too few patients may only follow from the other problems.
        cohort.problems = earlier + [problem for problem in cohort.problems if problem.row is not None]
    cohort.stop_on_problems(allow_failures=skip_bad)
    return protocol


def _check_enough_positives(max_miss_rate: float, intake: Intake, target: ClassTarget, protocol: Protocol) -> None:
    patients, is_positive = intake.patients(), intake.label_indices() == len(target.classes) - 1
    training_sets = [*(split.train for split in protocol.splits), protocol.final_training(len(patients))]
    fewest = min(len(np.unique(patients[cases][is_positive[cases]])) for cases in training_sets)
    needed, in_all = patients_needed(max_miss_rate), len(np.unique(patients[is_positive]))
    if fewest < needed:
        reachable = np.ceil(1000 / (fewest + 1)) / 1000
        raise LesionaryError(
            f"A miss rate of at most {max_miss_rate:g} needs {needed} {target.classes[-1]} patients to train on, which "
            f"with these folds takes about {-(-needed * in_all // fewest)} in the cohort. It has {in_all}, and "
            f"{fewest} in the smallest training part. Add patients, or ask for {reachable:g} or more."
        )
