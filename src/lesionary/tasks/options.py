"""The keyword arguments that the verbs share. Each is the command-line option of the same name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, TypedDict


class RunOptions(TypedDict, total=False):
    workers: int | None
    cache: Path | str | None
    scheduler: str | None
    quiet: bool
    device: Literal["auto", "cpu", "cuda"]


class TableOptions(RunOptions, total=False):
    columns: Mapping[str, str]  # Standard name → the table's own.
    sheet: str | None


class PredictionOptions(TableOptions, total=False):
    precision: Literal["auto", "float"]  # Of a tile network: int8 where that agrees with float, or always float.


class LabelOptions(TableOptions, total=False):
    label_map: Mapping[str, str]


class ScoringOptions(LabelOptions, total=False):
    subgroups: Sequence[str]
    references: Sequence[str]
    fully_annotated: bool
    event_values: Sequence[str]
    time_unit: str | None
    seed: int


class CommonStudyOptions(TableOptions, total=False):
    subgroups: Sequence[str]
    seed: int
    skip_bad: bool
    folds: int | Literal["loo", "site"] | None
    repeats: int | None
    settings: Mapping[str, object]
    recipe: Path | str | None
    learning_curve: bool


class StudyOptions(CommonStudyOptions, ScoringOptions, total=False):
    """A task takes the common options, and of the others those that it names."""

    classes: Sequence[str] | None
    covariates: Sequence[str]
    max_miss_rate: float | None
    horizon: float | None
    permutations: int | None
    tissue_model: Path | str | None
    compartments: Sequence[str] | None
    ontology: Path | str | None
