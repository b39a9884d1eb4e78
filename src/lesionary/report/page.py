"""Writes a report: one offline page, with its figures and tables beside it as files."""

import base64

import jinja2

from lesionary.report.blocks import Figures, Report, Table
from lesionary.store.run_folder import RunFolder
from lesionary.tables.writing import csv_text
from lesionary.version import __version__


def write_report(report: Report, folder: RunFolder) -> None:
    for block in (block for section in report.sections for block in section.blocks):
        if isinstance(block, Table) and block.name:
            folder.write(f"tables/{block.name}.csv", csv_text(block.shown if block.data is None else block.data))
        for figure in block.figures if isinstance(block, Figures) else ():
            folder.write(f"figures/{figure.name}.svg", figure.svg)
    folder.write("report.html", template("report.html").render(report=report))


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lesionary.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template(name, globals={"version": __version__})
