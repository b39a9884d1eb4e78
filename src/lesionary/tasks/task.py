"""The register of tasks."""

from collections.abc import Mapping
from dataclasses import dataclass

from lesionary.cohort.cases import Cohort
from lesionary.cohort.labels import Labels
from lesionary.errors import LesionaryError, Problem, listed
from lesionary.targets.classes import ClassTarget
from lesionary.tasks.feature_recipes import FEATURE_RECIPES
from lesionary.tasks.network_recipes import DENSENET_RECIPES, VOTING_RECIPES
from lesionary.tasks.recipe import Recipe


@dataclass(frozen=True)
class Task:
    name: str
    title: str
    primary_metric: str
    recipes: Mapping[str, Recipe]
    is_graded: bool = False

    def baselines(self, *, has_covariates: bool) -> list[str]:
        return ["size", "radiomics", *(["covariates"] if has_covariates else []), "chance"]

    def target(self, labels: Labels, cohort: Cohort) -> ClassTarget:
        """What makes the labels unfit for this task is added to `cohort.problems`."""
        count, found = len(labels.classes), listed(map(repr, labels.classes))
        if self.is_graded and count != 3:
            advice = "Merge some with --map OLD=NEW, or use --task classify."
            cohort.problems.append(
                Problem(f"triage needs three classes, but the labels give {count}: {found}. {advice}")
            )
        elif self.is_graded and not labels.is_ordered:
            advice = "Give it, lowest first, as in --classes low,medium,high."
            cohort.problems.append(Problem(f"the order of the classes {found} is not known. {advice}"))
        elif count < 2:
            cohort.problems.append(Problem(f"there must be two or more classes, but the labels give only {found}."))
        elif not labels.is_ordered:
            cohort.notes.append(
                f"The classes {found} have no known order, so results are given for each alike. "
                "To name the positive class, put it last in --classes."
            )
        return ClassTarget(classes=labels.classes, is_ordered=labels.is_ordered, is_graded=self.is_graded)


TASKS = {
    task.name: task
    for task in (
        Task("classify", "Lesion classification", "auc", FEATURE_RECIPES | VOTING_RECIPES),
        Task("triage", "Lesion triage", "macro_f1", FEATURE_RECIPES | DENSENET_RECIPES, is_graded=True),
    )
}


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise LesionaryError(f"There is no task '{name}'. Choose from: {listed(TASKS)}.")
    return TASKS[name]
