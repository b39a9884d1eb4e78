"""The commands for report text."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lesionary
from lesionary.cli import options as o

Columns = Annotated[o.Many, Option("--column", metavar="NAME=YOURS", help="Such as report=Findings.")]


def mine(
    reports: Annotated[Path, Argument(metavar="REPORTS", help="A table with a column 'report'.")],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="Such as tags.csv. The mentions go beside it.")],
    ontology: o.Ontology = None,
    html: Annotated[
        Path | None, Option("--html", metavar="FILE", help="Also write the reports' full text, highlighted.")
    ] = None,
    relations: Annotated[
        Path | None, Option("--relations", metavar="FILE", help="A model from train-relations, in place of the rules.")
    ] = None,
    hedge_alternatives: Annotated[
        bool, Option("--hedge-alternatives", metavar="", help="Call both sides of every 'or' and 'versus' uncertain.")
    ] = False,
    columns: Columns = None,
    sheet: o.Sheet = None,
    quiet: o.Quiet = False,
) -> None:
    """Turn report text into tags: present, uncertain and negated."""
    print(lesionary.mine(**o.api_arguments(locals())))


def train_relations(
    sentences: Annotated[Path, Argument(metavar="SENTENCES", help="A table of sentence, term and relation.")],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="The model, such as relations.model.")],
    columns: Columns = None,
    sheet: o.Sheet = None,
    skip_bad: Annotated[bool, Option("--skip-bad", metavar="", help="Go on without rows that cannot be used.")] = False,
    seed: o.Seed = 0,
    cache: o.CacheFolder = None,
    quiet: o.Quiet = False,
) -> None:
    """Learn from your labelled sentences which terms describe which bookmark, for mine."""
    print(lesionary.train_relations(**o.api_arguments(locals())))
