"""The `import` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import lesionary
from lesionary.cli import options as o

import_app = typer.Typer(no_args_is_help=True, help="Draft a cohort table from an export or a public data set.")

Source = Annotated[Path, Argument(metavar="FOLDER", help="Searched with all its subfolders.")]
Masks = Annotated[Path | None, Option("--masks", metavar="DIR", help="NRRD or NIfTI masks, paired by geometry.")]

_TABLE, _CHOICES, _SHARING = "Your table", "Settling what is ambiguous", "Sharing"
Table = Annotated[Path | None, Option("--table", metavar="FILE", rich_help_panel=_TABLE, help="Your sheet of labels.")]
On = Annotated[
    str | None,
    Option("--on", metavar="COLUMN", rich_help_panel=_TABLE, help="Its patient ids, accession numbers or mask names."),
]
Series = Annotated[
    o.Many,
    Option("--series", metavar="PATTERN", rich_help_panel=_CHOICES, help="Only series so described: '*venous*'."),
]
Segments = Annotated[
    o.Many, Option("--segment", metavar="PATTERN", rich_help_panel=_CHOICES, help="Only segments so named: 'GTV*'.")
]
VolumeIndex = Annotated[
    int | None,
    Option("--volume-index", metavar="N", min=0, rich_help_panel=_CHOICES, help="The echo or phase, from 0."),
]
ByFolder = Annotated[
    bool,
    Option(
        "--patients-by-folder", metavar="", rich_help_panel=_CHOICES, help="Take the top folders' names as patient ids."
    ),
]
Pseudonymise = Annotated[
    bool,
    Option(
        "--pseudonymise",
        metavar="",
        rich_help_panel=_SHARING,
        help="Copy the pixels under random ids, without headers.",
    ),
]
KeyFile = Annotated[
    Path | None, Option("--key", metavar="FILE", rich_help_panel=_SHARING, help="Default: DIR-key.csv, beside DIR.")
]
Keep = Annotated[
    o.Many, Option("--keep", metavar="COLUMN", rich_help_panel=_SHARING, help="Keep a column that would be left out.")
]


def _show(result: "lesionary.ImportResult") -> None:
    print(result)
    raise typer.Exit(o.SOME_FAILED if len(result.failures) else 0)


@import_app.command()
def dicom(
    source: Source,
    out: o.Out,
    masks: Masks = None,
    table: Table = None,
    on: On = None,
    sheet: o.Sheet = None,
    series: Series = None,
    segments: Segments = None,
    volume_index: VolumeIndex = None,
    patients_by_folder: ByFolder = False,
    pseudonymise: Pseudonymise = False,
    key: KeyFile = None,
    keep: Keep = None,
    workers: o.Workers = None,
    cache: o.CacheFolder = None,
    quiet: o.Quiet = False,
) -> None:
    """Pair the series of a DICOM export with their masks, and join your sheet."""
    _show(lesionary.import_dicom(**o.api_arguments(locals())))


@import_app.command()
def lidc(
    source: Source, out: o.Out, workers: o.Workers = None, cache: o.CacheFolder = None, quiet: o.Quiet = False
) -> None:
    """Read LIDC-IDRI's DICOM and XML: a row for each nodule, with a consensus mask and ratings."""
    _show(lesionary.import_lidc(**o.api_arguments(locals())))


@import_app.command()
def deeplesion(
    source: Annotated[Path, Argument(metavar="FOLDER", help="With DL_info.csv and Images_png.")],
    out: o.Out,
    workers: o.Workers = None,
    cache: o.CacheFolder = None,
    quiet: o.Quiet = False,
) -> None:
    """Read DeepLesion's table and 16-bit slices: a row for each lesion, with a CT volume around its box."""
    _show(lesionary.import_deeplesion(**o.api_arguments(locals())))
