"""The keyword arguments that the verbs share. Each is the command-line option of the same name."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal, TypedDict

from lesionary.engine.workspace import Workspace, open_workspace
from lesionary.errors import listed


class RunOptions(TypedDict, total=False):
    workers: int | None
    cache: Path | str | None
    quiet: bool
    device: Literal["auto", "cpu", "cuda"]


class TableOptions(RunOptions, total=False):
    columns: Mapping[str, str]  # Standard name → the table's own.
    sheet: str | None


class LabelOptions(TableOptions, total=False):
    label_map: Mapping[str, str]


class ScoringOptions(LabelOptions, total=False):
    subgroups: Sequence[str]
    references: Sequence[str]
    seed: int


class StudyOptions(ScoringOptions, total=False):
    classes: Sequence[str] | None
    covariates: Sequence[str]
    skip_bad: bool
    folds: int | Literal["loo", "site"] | None
    repeats: int | None
    settings: Mapping[str, object]
    recipe: Path | str | None
    max_miss_rate: float | None
    learning_curve: bool


_LISTS = ("classes", "covariates", "subgroups", "references")


def workspace_for(options: Mapping[str, Any], allowed: Any) -> AbstractContextManager[Workspace]:
    """Refuse what Python would refuse of named parameters, and open the workspace that the options describe."""
    if unknown := set(options) - allowed.__optional_keys__:
        raise TypeError(
            f"Unexpected {listed(sorted(unknown))}. The options are: {listed(sorted(allowed.__optional_keys__), 60)}."
        )
    if bare := [name for name in _LISTS if isinstance(options.get(name), str)]:
        raise TypeError(f"{listed(bare)} must be a list of names, not one string.")
    return open_workspace(**{name: options[name] for name in RunOptions.__optional_keys__ if name in options})


def recorded(options: Mapping[str, Any]) -> dict[str, object]:
    """The options that can change a result, as plain data; those left at their default do not show."""
    skipped = RunOptions.__optional_keys__ | {"settings", "recipe"}
    return {
        name: dict(value) if isinstance(value, Mapping) else list(value) if name in _LISTS else value
        for name, value in sorted(options.items())
        if value and name not in skipped
    }
