"""The columns that the user names: covariates, subgroups and references."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lesionary.cohort.cases import Cohort
from lesionary.cohort.variables import Variable, read_variable
from lesionary.engine.model import Model
from lesionary.errors import Problem, listed

_NEVER_INPUTS = ("label", "ratings", "case_id", "patient_id", "split")
_ALWAYS_SUBGROUPS = ("site", "stain")


@dataclass(frozen=True)
class Variables:
    covariates: dict[str, Variable] = field(default_factory=dict)
    subgroups: Sequence[Variable] = ()
    references: Sequence[Variable] = ()


def read_covariates(
    cohort: Cohort, kinds: Mapping[str, bool | None], *, never: Sequence[str] = ()
) -> dict[str, Variable]:
    """`kinds` says of each whether it is numeric, or None to go by its cells. `never` names the task's answers."""
    variables = {}
    for name, is_numeric in sorted(kinds.items()):
        variable = read_variable(cohort, name, "for the covariate", is_numeric=is_numeric)
        if variable and variable.name in map(cohort.roles.get, [*_NEVER_INPUTS, *never]):
            message = f"'{name}' cannot be a covariate: it is a label, a rating, an outcome, an id or the split."
            cohort.problems.append(Problem(message))
        elif variable:
            variables[name] = variable
    return variables


def read_subgroups(cohort: Cohort, asked: Sequence[str]) -> list[Variable]:
    names = dict.fromkeys([*(name for name in _ALWAYS_SUBGROUPS if name in cohort.roles), *asked])
    variables = [
        read_variable(cohort, name, "for --subgroup", is_numeric=False if name in _ALWAYS_SUBGROUPS else None)
        for name in names
    ]
    return list({variable.name: variable for variable in variables if variable and variable.value_of_row}.values())


def check_categories(model: Model, cohort: Cohort, covariates: Mapping[str, Variable]) -> defaultdict[int, list[str]]:
    """Return each row's notes. A column with none of the model's categories is spelt otherwise, and stops the run."""
    notes = defaultdict(list)
    for name, variable in covariates.items():
        known = model.covariates[name] or ()
        unknown = {row: value for row, value in variable.value_of_row.items() if known and value not in known}
        shown = listed(map(repr, sorted(set(unknown.values()))))
        found = f"'{name}' has {shown}, but the model knows {listed(map(repr, known))}"
        if not variable.value_of_row:
            cohort.notes.append(f"'{name}' is blank in every row, and was treated as blanks were in training.")
        elif len(unknown) == len(variable.value_of_row):
            cohort.problems.append(Problem(f"{found}. Use its spellings, or leave the cells blank."))
        elif unknown:
            cohort.notes.append(f"{found}. Check row {listed(sorted(unknown))}.")
        for row in unknown:
            notes[row].append(f"The model does not know this value of '{name}'.")
    return notes
