"""Recipes: named, frozen settings that make a method."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Generic, Literal, TypeVar

from pydantic import Field, ValidationError

from lesionary.engine.method import Method
from lesionary.engine.workspace import Workspace
from lesionary.errors import LesionaryError, listed
from lesionary.networks.schedule import Schedule
from lesionary.store.records import Record

TargetT = TypeVar("TargetT")
_NEXT_SETTING = re.compile(r":(?=\s*[\w-]+=)")  # Other colons belong to a value, as in C:\weights.


@dataclass(frozen=True)
class Setting(Generic[TargetT]):
    """What a recipe may know of the study. It holds nothing measured on patients."""

    target: TargetT
    covariates: tuple[str, ...]
    seed: int
    workspace: Workspace


class Recipe(Record):
    is_cheap: ClassVar[bool] = True  # Cheap enough to repeat the cross-validation by default.

    def method(self, name: str, setting: Setting) -> Method:
        raise NotImplementedError

    @property
    def shareable_settings(self) -> dict[str, object]:
        """A shared model must not show local paths."""
        return self.model_dump(
            mode="json", exclude={name for name, value in self if isinstance(value, Path)} | {"weights"}
        )

    @classmethod
    def setting_names(cls) -> set[str]:
        """Those that users may change. A field with no default is what the method's name stands for."""
        return {name for name, field in cls.model_fields.items() if not field.is_required()}


class NetworkSettings(Recipe):
    """Of a method that trains a network for a number of epochs."""

    is_cheap: ClassVar[bool] = False

    preset: Literal["small", "full"] | None = None
    epochs: int | None = Field(None, ge=1)
    steps: int | None = Field(None, ge=1)
    batch_size: int | None = Field(None, ge=2)
    learning_rate: float | None = Field(None, gt=0)

    def preset_on(self, workspace: Workspace) -> Literal["small", "full"]:
        return self.preset or ("small" if workspace.device == "cpu" else "full")

    def adjusted(self, schedule: Schedule) -> Schedule:
        return schedule.with_settings(self.epochs, self.steps, self.batch_size, self.learning_rate)


def read_recipe_file(path: Path) -> dict[str, object]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise LesionaryError(f"Cannot read the recipe {path} as TOML: {error}.") from None


def choose_recipes(
    names: Sequence[str], settings: Mapping[str, object], available: Mapping[str, Recipe]
) -> dict[str, Recipe]:
    """`settings` go to every recipe that has them. A name such as `auto:encoder=none` adds settings of its own."""
    recipes = {}
    for name in names:
        base, _, rest = (part.strip() for part in name.partition(":"))
        pairs = [pair.strip() for pair in _NEXT_SETTING.split(rest) if rest]
        if base not in available:
            raise LesionaryError(f"There is no method '{base}' for this task. Choose from: {listed(available)}.")
        recipe = available[base]
        own = {key.replace("-", "_"): value for key, _, value in (pair.partition("=") for pair in pairs)}
        _refuse_unknown(own, [recipe], base)
        shared = {key: value for key, value in settings.items() if key in recipe.setting_names()}
        try:
            recipes[name] = recipe.model_validate(dict(recipe) | shared | own)
        except ValidationError as error:
            faults = [
                f"{fault['loc'][0]}={fault['input']}: {fault['msg']}" if fault["loc"] else fault["msg"]
                for fault in error.errors()
            ]
            raise LesionaryError(f"Bad setting for {base}. {'; '.join(faults)}.") from None
    _refuse_unknown(settings, list(recipes.values()), listed(names))
    return recipes


def shareable_name(name: str) -> str:
    """A method's name without the folder of its own `weights`, since a shared model must not show local paths."""
    return ":".join(re.sub(r"^(\s*weights=).*[/\\]", r"\1", part) for part in _NEXT_SETTING.split(name))


def _refuse_unknown(settings: Mapping[str, object], recipes: Sequence[Recipe], owner: str) -> None:
    known = sorted({key for recipe in recipes for key in recipe.setting_names()})
    if unknown := [key for key in settings if key not in known]:
        raise LesionaryError(
            f"There is no setting {listed(map(repr, unknown))} for {owner}. Settings: {listed(known, 60)}."
        )
