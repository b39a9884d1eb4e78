"""The commands."""

from pathlib import Path
from typing import Annotated

import typer

import lesionary
from lesionary.cli import options as o
from lesionary.cli.importing import import_app
from lesionary.cli.mining import mine, train_relations

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
cache_app = typer.Typer(no_args_is_help=True, help="Look at or empty the cache, which holds patients' pixels.")
app.add_typer(cache_app, name="cache")
app.add_typer(import_app, name="import")

SOME_FAILED = 3


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"lesionary {lesionary.__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """From a table of lesions to an honestly validated model and a readable report. Try: lesionary demo"""


def _show(run: "lesionary.Run") -> None:
    print(f"\n{run}")
    if len(run.failures):
        for failure in run.failures.head(20).itertuples():
            typer.echo(f"Failed: row {failure.row} ({failure.case_id}): {failure.problem}", err=True)
        typer.echo(f"Failed cases: {len(run.failures):,}. See {run.folder / 'failures.csv'}.", err=True)
        raise typer.Exit(SOME_FAILED)


@app.command()
def check(
    cohort: o.CohortPath,
    out: o.OptionalOut = None,
    ontology: o.Ontology = None,
    columns: o.Columns = None,
    sheet: o.Sheet = None,
    classes: o.Classes = None,
    label_map: o.LabelMap = None,
    device: o.Device = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    cache: o.CacheFolder = None,
    quiet: o.Quiet = False,
) -> None:
    """Read a cohort and report every problem at once. With -o, draw every outline too."""
    result = lesionary.check(**o.api_arguments(locals()))
    print(result)
    raise typer.Exit(2 if not result.is_usable else SOME_FAILED if result.problems else 0)


@app.command()
def train(
    cohort: o.CohortPath,
    task: o.Task,
    out: o.Out,
    method: o.Method = None,
    covariates: o.Covariates = None,
    settings: o.Settings = None,
    recipe: o.Recipe = None,
    max_miss_rate: o.MaxMissRate = None,
    ontology: o.Ontology = None,
    columns: o.Columns = None,
    sheet: o.Sheet = None,
    classes: o.Classes = None,
    label_map: o.LabelMap = None,
    fully_annotated: o.FullyAnnotated = False,
    skip_bad: o.SkipBad = False,
    horizon: o.Horizon = None,
    permutations: o.Permutations = None,
    tissue_model: o.TissueModel = None,
    compartments: o.Compartments = None,
    folds: o.Folds = None,
    repeats: o.Repeats = None,
    learning_curve: o.LearningCurve = False,
    seed: o.Seed = 0,
    subgroups: o.Subgroups = None,
    references: o.References = None,
    event_values: o.EventValues = None,
    time_unit: o.TimeUnit = None,
    no_validate: o.NoValidate = False,
    device: o.Device = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    cache: o.CacheFolder = None,
    quiet: o.Quiet = False,
) -> None:
    """Cross-validate a method, write a report, and save the model in DIR/model."""
    _show(lesionary.train(**o.api_arguments(locals())))


@app.command()
def compare(
    cohort: o.CohortPath,
    task: o.Task,
    out: o.Out,
    methods: o.Methods,
    covariates: o.Covariates = None,
    settings: o.Settings = None,
    recipe: o.Recipe = None,
    max_miss_rate: o.MaxMissRate = None,
    ontology: o.Ontology = None,
    columns: o.Columns = None,
    sheet: o.Sheet = None,
    classes: o.Classes = None,
    label_map: o.LabelMap = None,
    fully_annotated: o.FullyAnnotated = False,
    skip_bad: o.SkipBad = False,
    horizon: o.Horizon = None,
    permutations: o.Permutations = None,
    tissue_model: o.TissueModel = None,
    compartments: o.Compartments = None,
    folds: o.Folds = None,
    repeats: o.Repeats = None,
    learning_curve: o.LearningCurve = False,
    seed: o.Seed = 0,
    subgroups: o.Subgroups = None,
    references: o.References = None,
    event_values: o.EventValues = None,
    time_unit: o.TimeUnit = None,
    device: o.Device = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    cache: o.CacheFolder = None,
    quiet: o.Quiet = False,
) -> None:
    """Validate several methods on the same folds, with paired differences."""
    _show(lesionary.compare(**o.api_arguments(locals())))


@app.command()
def evaluate(
    cohort: o.CohortPath,
    model: o.Model,
    out: o.Out,
    columns: o.Columns = None,
    sheet: o.Sheet = None,
    label_map: o.LabelMap = None,
    fully_annotated: o.FullyAnnotated = False,
    seed: o.Seed = 0,
    subgroups: o.Subgroups = None,
    references: o.References = None,
    event_values: o.EventValues = None,
    time_unit: o.TimeUnit = None,
    device: o.Device = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    cache: o.CacheFolder = None,
    quiet: o.Quiet = False,
) -> None:
    """Validate a saved model on an external, labelled cohort."""
    _show(lesionary.evaluate(**o.api_arguments(locals())))


@app.command()
def predict(
    cases: o.Cases,
    model: o.Model,
    out: o.Out,
    masks: o.Masks = None,
    cells: o.Cells = None,
    precision: Annotated[
        str | None,
        typer.Option("--precision", metavar="auto|float", help="float keeps a tile network from using int8."),
    ] = None,
    columns: o.Columns = None,
    sheet: o.Sheet = None,
    device: o.Device = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    cache: o.CacheFolder = None,
    quiet: o.Quiet = False,
) -> None:
    """Predict new cases with a saved model. No labels are needed."""
    _show(lesionary.predict(**o.api_arguments(locals())))


@app.command()
def similar(
    cases: o.Cases,
    model: o.Model,
    out: o.Out,
    index: Annotated[
        Path | None, typer.Option("--index", metavar="DIR", help="Default: the folder 'index' beside the model.")
    ] = None,
    count: Annotated[int, typer.Option("--count", metavar="N", help="How many for each case.")] = 5,
    show_reports: Annotated[bool, typer.Option("--show-reports", help="Also write their report text.")] = False,
    masks: o.Masks = None,
    cells: o.Cells = None,
    columns: o.Columns = None,
    sheet: o.Sheet = None,
    device: o.Device = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    cache: o.CacheFolder = None,
    quiet: o.Quiet = False,
) -> None:
    """Show the most similar training lesions of other patients."""
    _show(lesionary.similar(**o.api_arguments(locals())))


app.command()(mine)
app.command()(train_relations)


@app.command()
def demo(
    task: o.Task = "triage",
    out: o.OptionalOut = None,
    device: o.Device = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    cache: o.CacheFolder = None,
    quiet: o.Quiet = False,
) -> None:
    """Run the whole job on generated phantoms. Nothing is downloaded."""
    _show(lesionary.demo(**o.api_arguments(locals())))


@app.command()
def fetch(encoder: Annotated[str | None, typer.Argument(help="A full timm name, or OWNER/NAME.")] = None) -> None:
    """Download pretrained weights ahead of time, for a machine without internet."""
    print(lesionary.fetch(**o.api_arguments(locals())))


@cache_app.command()
def info(cache: o.CacheFolder = None) -> None:
    """Show where the cache is and how full."""
    from lesionary.store.cache import Cache

    store = Cache.open(cache)
    print(f"{store.folder}: {store.size_bytes() / 1e6:,.0f} MB of at most {store.limit_bytes / 1e6:,.0f} MB")


@cache_app.command()
def clear(cache: o.CacheFolder = None) -> None:
    """Empty the cache. Runs, models and pretrained weights stay."""
    from lesionary.store.cache import Cache

    print(f"Freed {Cache.open(cache).trim(0) / 1e6:,.0f} MB.")
