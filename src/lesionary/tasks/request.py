"""What the user asked of `train` or `compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lesionary.errors import LesionaryError
from lesionary.tasks.options import StudyOptions
from lesionary.tasks.recipe import Recipe, choose_recipes, read_recipe_file


@dataclass(frozen=True)
class Request:
    command: Literal["train", "compare"]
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

    def recipes(self, available: Mapping[str, Recipe], baselines: Sequence[str]) -> tuple[list[str], dict[str, Recipe]]:
        """The names that were asked for, and the recipes of those and then of the baselines."""
        options = self.options
        in_file = read_recipe_file(Path(path)) if (path := options.get("recipe")) else {}
        given = [*in_file.items(), *options.get("settings", {}).items()]
        settings = {key.replace("-", "_"): value for key, value in given}
        if options.get("max_miss_rate") is not None:
            settings["max_miss_rate"] = options["max_miss_rate"]
        default_method = str(settings.pop("method", "auto"))
        asked = list(dict.fromkeys(self.method_names or [default_method]))
        return asked, choose_recipes(list(dict.fromkeys([*asked, *baselines])), settings, available)
