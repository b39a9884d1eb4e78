"""The command line's options, and their way to the API's keyword arguments."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lesionary.errors import LesionaryError

SOME_FAILED = 3  # The exit status.
_TABLE, _STUDY, _METHOD, _MACHINE = "Your table", "Validation", "Method", "Machine"
_RISK = "Risk"


def _option(*names: str, metavar: str = "", panel: str | None = None, help: str) -> Any:
    """Without a `metavar`, typer would show a flag as if it took a value."""
    return Option(*names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


Many = list[str] | None
CohortPath = Annotated[Path, Argument(metavar="COHORT", help="The table: CSV, TSV, XLSX or Parquet.")]
_OUT = _option("--out", "-o", metavar="DIR", help="The output folder.")
Out = Annotated[Path, _OUT]
OptionalOut = Annotated[Path | None, _OUT]
Task = Annotated[
    str,
    _option("--task", metavar="TASK", help="classify, triage (three ordered classes), tag, tissue, detect or risk."),
]
Model = Annotated[Path, _option("--model", metavar="DIR", help="The folder 'model' that train wrote.")]
Cases = Annotated[list[Path], Argument(metavar="COHORT|IMAGE...", help="A table, or image files.")]
Masks = Annotated[list[Path] | None, _option("--mask", metavar="FILE", help="One for each image file.")]
Cells = Annotated[
    Many, _option("--cell", metavar="COLUMN=VALUE", help="For image files, such as modality=MR or age=61.")
]

Columns = Annotated[Many, _option("--column", metavar="NAME=YOURS", panel=_TABLE, help="Such as label=Histology.")]
Sheet = Annotated[str | None, _option("--sheet", metavar="NAME", panel=_TABLE, help="The worksheet to read.")]
Classes = Annotated[
    str | None, _option("--classes", metavar="A,B,C", panel=_TABLE, help="In order; the last is positive.")
]
LabelMap = Annotated[
    Many, _option("--map", metavar="OLD=NEW", panel=_TABLE, help="Rename a label; OLD= leaves it out.")
]
Ontology = Annotated[
    Path | None,
    _option("--ontology", metavar="FILE", panel=_TABLE, help="A table or list of terms. Default: built in."),
]
EventValues = Annotated[
    Many, _option("--event-value", metavar="VALUE", panel=_RISK, help="What means the event, unless it is 1.")
]
TimeUnit = Annotated[str | None, _option("--time-unit", metavar="UNIT", panel=_RISK, help="Such as months.")]
Horizon = Annotated[
    float | None, _option("--horizon", metavar="TIME", panel=_RISK, help="Give the probability of the event by then.")
]
Permutations = Annotated[
    int | None, _option("--permutations", metavar="N", panel=_RISK, help="Refits for p-values. Default: 199 if cheap.")
]
TissueModel = Annotated[
    Path | None, _option("--tissue-model", metavar="DIR", panel=_RISK, help="Picks the tiles for three-stage.")
]
Compartments = Annotated[
    str | None, _option("--compartments", metavar="A,B", panel=_RISK, help="Its classes to use, as in tumor,stroma.")
]
SkipBad = Annotated[bool, _option("--skip-bad", panel=_TABLE, help="Go on without cases that cannot be read.")]
FullyAnnotated = Annotated[
    bool, _option("--fully-annotated", panel=_TABLE, help="For detect: slides with no region have every object marked.")
]

Folds = Annotated[str | None, _option("--folds", metavar="N|loo|site", panel=_STUDY, help="Default: 5, by patient.")]
Repeats = Annotated[int | None, _option("--repeats", metavar="N", panel=_STUDY, help="Default: 10 under 200 patients.")]
Seed = Annotated[int, _option("--seed", metavar="N", panel=_STUDY, help="Fixes folds and fits. Default: 0.")]
Subgroups = Annotated[Many, _option("--subgroup", metavar="COLUMN", panel=_STUDY, help="Break the results down.")]
References = Annotated[
    Many, _option("--reference", metavar="COLUMN", panel=_STUDY, help="A reader or score to compare with.")
]
LearningCurve = Annotated[bool, _option("--learning-curve", panel=_STUDY, help="Would more patients help?")]
NoValidate = Annotated[bool, _option("--no-validate", panel=_STUDY, help="Only fit the model.")]

_METHOD_HELP = (
    "auto (the default), size, radiomics, covariates. For classify: mcms-2d, voxel-1d. "
    "For triage: udm, udm-cs, udm-cs-ca, softmax, binary, regression. "
    "For tag: lesanet, plain, warp, lesion-embedding, frozen. "
    "For tissue: tile-cnn, colour-texture. For detect: faster-rcnn. For risk: three-stage."
)
Method = Annotated[str | None, _option("--method", metavar="NAME", panel=_METHOD, help=_METHOD_HELP)]
Methods = Annotated[
    list[str], _option("--method", metavar="NAME[:SETTING=VALUE]", panel=_METHOD, help="Once for each.")
]
Covariates = Annotated[
    Many, _option("--covariate", metavar="COLUMN", panel=_METHOD, help="An input beside the images; repeat for more.")
]
Settings = Annotated[Many, _option("--set", metavar="NAME=VALUE", panel=_METHOD, help="Such as encoder=none.")]
Recipe = Annotated[Path | None, _option("--recipe", metavar="FILE", panel=_METHOD, help="Settings, as TOML.")]
MaxMissRate = Annotated[
    float | None,
    _option("--max-miss-rate", metavar="SHARE", panel=_METHOD, help="Say unsure rather than miss more, such as 0.05."),
]

Precision = Annotated[
    str | None, _option("--precision", metavar="auto|float", help="float keeps a tile network from using int8.")
]
Device = Annotated[
    str | None, _option("--device", metavar="auto|cpu|cuda", panel=_MACHINE, help="Where networks train.")
]
Workers = Annotated[int | None, _option("--workers", metavar="N", panel=_MACHINE, help="Default: the CPUs allotted.")]
Scheduler = Annotated[
    str | None,
    _option("--scheduler", metavar="ADDRESS", panel=_MACHINE, help="Run on the workers of a Dask scheduler."),
]
CacheFolder = Annotated[
    Path | None, _option("--cache", metavar="DIR", panel=_MACHINE, help="Where to keep shared work.")
]
Quiet = Annotated[bool, _option("--quiet", "-q", panel=_MACHINE, help="No progress bars or notes.")]

# By the API's names, in the order of --help.
_SHARED = {
    "covariates": Covariates,
    "settings": Settings,
    "recipe": Recipe,
    "max_miss_rate": MaxMissRate,
    "precision": Precision,
    "ontology": Ontology,
    "columns": Columns,
    "sheet": Sheet,
    "classes": Classes,
    "label_map": LabelMap,
    "fully_annotated": FullyAnnotated,
    "skip_bad": SkipBad,
    "folds": Folds,
    "repeats": Repeats,
    "learning_curve": LearningCurve,
    "seed": Seed,
    "subgroups": Subgroups,
    "references": References,
    "event_values": EventValues,
    "time_unit": TimeUnit,
    "horizon": Horizon,
    "permutations": Permutations,
    "tissue_model": TissueModel,
    "compartments": Compartments,
    "device": Device,
    "workers": Workers,
    "scheduler": Scheduler,
    "cache": CacheFolder,
    "quiet": Quiet,
}
_PAIR_OPTIONS = {"columns": "--column", "label_map": "--map", "settings": "--set", "cells": "--cell"}


def taking(api_options: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Spell a command's `**options` out for typer, as the keys of the API's dictionary of options."""

    def spell_out(command: Callable[..., None]) -> Callable[..., None]:
        *own, _ = inspect.signature(command).parameters.values()
        names = sorted(api_options.__optional_keys__, key=list(_SHARED).index)
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_SHARED[name])
            for name in names
        ]
        command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        return command

    return spell_out


def api_arguments(parsed: Mapping[str, Any]) -> dict[str, Any]:
    """A command's parameters carry the API's names; this converts the values that differ in form."""
    given = {**parsed, **parsed.get("options", {}), "options": None}
    arguments = {name: value for name, value in given.items() if value is not None}
    for name in _PAIR_OPTIONS.keys() & arguments.keys():
        if bare := [pair for pair in arguments[name] if "=" not in pair]:
            raise LesionaryError(f"{_PAIR_OPTIONS[name]} takes NAME=VALUE, not '{bare[0]}'.")
        # A label may hold '=', as in '>=5 mm'; in the other options it is the value that may.
        split = str.rpartition if name == "label_map" else str.partition
        arguments[name] = {
            key.strip(): value.strip() for key, _, value in (split(pair, "=") for pair in arguments[name])
        }
    for name in {"classes", "compartments"} & arguments.keys():
        arguments[name] = arguments[name].split(",")
    if "folds" in arguments:
        folds = arguments["folds"].lower()
        arguments["folds"] = int(folds) if folds.isdecimal() else folds
    if "no_validate" in arguments:
        arguments["validate"] = not arguments.pop("no_validate")
    return arguments
