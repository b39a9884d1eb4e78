"""The commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

import lesionary
from lesionary.cli import options as o
from lesionary.cli.importing import import_app
from lesionary.cli.mining import mine, train_relations
from lesionary.tasks.options import (
    LabelOptions,
    PredictionOptions,
    RunOptions,
    ScoringOptions,
    StudyOptions,
    TableOptions,
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
cache_app = typer.Typer(no_args_is_help=True, help="Look at or empty the cache, which holds patients' pixels.")
app.add_typer(cache_app, name="cache")
app.add_typer(import_app, name="import")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"lesionary {lesionary.__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", metavar="", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """From a table of lesions to an honestly validated model and a readable report. Try: lesionary demo"""


def _show(run: "lesionary.Run") -> None:
    print(f"\n{run}")
    if len(run.failures):
        for failure in run.failures.head(20).itertuples():
            typer.echo(f"Failed: row {failure.row} ({failure.case_id}): {failure.problem}", err=True)
        typer.echo(f"Failed cases: {len(run.failures):,}. See {run.folder / 'failures.csv'}.", err=True)
        raise typer.Exit(o.SOME_FAILED)


@app.command()
@o.taking(LabelOptions)
def check(
    cohort: o.CohortPath,
    out: o.OptionalOut = None,
    classes: o.Classes = None,
    ontology: o.Ontology = None,
    **options: Any,
) -> None:
    """Read a cohort and report every problem at once. With -o, draw every outline too."""
    result = lesionary.check(**o.api_arguments(locals()))
    print(result)
    raise typer.Exit(2 if not result.is_usable else o.SOME_FAILED if result.problems else 0)


@app.command()
@o.taking(StudyOptions)
def train(
    cohort: o.CohortPath,
    task: o.Task,
    out: o.Out,
    method: o.Method = None,
    no_validate: o.NoValidate = False,
    **options: Any,
) -> None:
    """Cross-validate a method, write a report, and save the model in DIR/model."""
    _show(lesionary.train(**o.api_arguments(locals())))


@app.command()
@o.taking(StudyOptions)
def compare(cohort: o.CohortPath, task: o.Task, out: o.Out, methods: o.Methods, **options: Any) -> None:
    """Validate several methods on the same folds, with paired differences."""
    _show(lesionary.compare(**o.api_arguments(locals())))


@app.command()
@o.taking(ScoringOptions)
def evaluate(cohort: o.CohortPath, model: o.Model, out: o.Out, **options: Any) -> None:
    """Validate a saved model on an external, labelled cohort."""
    _show(lesionary.evaluate(**o.api_arguments(locals())))


@app.command()
@o.taking(PredictionOptions)
def predict(
    cases: o.Cases, model: o.Model, out: o.Out, masks: o.Masks = None, cells: o.Cells = None, **options: Any
) -> None:
    """Predict new cases with a saved model. No labels are needed."""
    _show(lesionary.predict(**o.api_arguments(locals())))


@app.command()
@o.taking(TableOptions)
def similar(
    cases: o.Cases,
    model: o.Model,
    out: o.Out,
    index: Annotated[
        Path | None, typer.Option("--index", metavar="DIR", help="Default: the folder 'index' beside the model.")
    ] = None,
    count: Annotated[int, typer.Option("--count", metavar="N", help="How many for each case.")] = 5,
    show_reports: Annotated[
        bool, typer.Option("--show-reports", metavar="", help="Also write their report text.")
    ] = False,
    masks: o.Masks = None,
    cells: o.Cells = None,
    **options: Any,
) -> None:
    """Show the most similar training lesions of other patients."""
    _show(lesionary.similar(**o.api_arguments(locals())))


app.command()(mine)
app.command()(train_relations)


@app.command()
@o.taking(RunOptions)
def demo(task: o.Task = "triage", out: o.OptionalOut = None, **options: Any) -> None:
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
