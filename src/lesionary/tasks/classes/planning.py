"""From labels to the target, splits and methods of a study of classes."""

from collections.abc import Mapping

import numpy as np

from lesionary.engine.method import Method
from lesionary.engine.protocol import Protocol
from lesionary.errors import LesionaryError, Problem, listed
from lesionary.targets.classes import ClassTarget
from lesionary.targets.head import HeadPlan
from lesionary.targets.miss_rate import patients_needed
from lesionary.tasks.classes.intake import Intake
from lesionary.tasks.plan import protocol_or_stop
from lesionary.tasks.recipe import Recipe, Setting
from lesionary.tasks.request import Request


def class_target(intake: Intake, *, is_graded: bool) -> ClassTarget:
    """What makes the labels unfit for the task is added to the cohort's problems."""
    cohort, labels = intake.cohort, intake.labels
    if not cohort.cases:
        cohort.stop_on_problems(allow_failures=False)
    count, found = len(labels.classes), listed(map(repr, labels.classes))
    if is_graded and count != 3:
        advice = "Merge some with --map OLD=NEW, or use --task classify."
        cohort.problems.append(Problem(f"triage needs three classes, but the labels give {count}: {found}. {advice}"))
    elif is_graded and not labels.is_ordered:
        advice = "Give it, lowest first, as in --classes low,medium,high."
        cohort.problems.append(Problem(f"the order of the classes {found} is not known. {advice}"))
    elif count < 2:
        cohort.problems.append(Problem(f"there must be two or more classes, but the labels give only {found}."))
    elif not labels.is_ordered:
        cohort.notes.append(
            f"The classes {found} have no known order, so results are given for each alike. "
            "To name the positive class, put it last in --classes."
        )
    return ClassTarget(classes=labels.classes, is_ordered=labels.is_ordered, is_graded=is_graded)


def protocol_and_methods(
    request: Request, intake: Intake, recipes: Mapping[str, Recipe], setting: Setting[ClassTarget]
) -> tuple[Protocol, dict[str, Method]]:
    target = setting.target
    is_cheap = all(recipe.is_cheap for recipe in recipes.values())
    protocol = protocol_or_stop(request, intake.cohort, intake.label_indices(), target.classes, is_cheap=is_cheap)
    methods = {name: recipe.method(name, setting) for name, recipe in recipes.items()}
    heads = [method.head for method in methods.values() if isinstance(method.head, HeadPlan)]
    if rates := [head.max_miss_rate for head in heads if head.max_miss_rate]:
        _check_enough_positives(min(rates), intake, target, protocol)
    return protocol, methods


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
