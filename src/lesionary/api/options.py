"""What the verbs do with their shared keyword arguments."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from lesionary.engine.workspace import Workspace, open_workspace
from lesionary.errors import listed
from lesionary.tasks.options import RunOptions

_LISTS = ("classes", "covariates", "subgroups", "references", "event_values", "compartments")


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
        name: dict(value)
        if isinstance(value, Mapping)
        else list(value)
        if name in _LISTS
        else Path(value).name
        if isinstance(value, Path)
        else value
        for name, value in sorted(options.items())
        if (value or (name, value) == ("permutations", 0)) and name not in skipped
    }
