"""The steps that all verbs share."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from lesionary.api.results import Run
from lesionary.cohort.cases import Cohort
from lesionary.engine.workspace import Workspace
from lesionary.report.accounting import failures_table, left_out_counts
from lesionary.report.blocks import Contents, Report, Verdict
from lesionary.report.page import write_report
from lesionary.store.run_folder import RunFolder
from lesionary.tables.writing import csv_text


def run_once(
    claim: AbstractContextManager[RunFolder], cohort: Cohort, workspace: Workspace, work: Callable[[RunFolder], Run]
) -> Run:
    """Do the work in the claimed folder, unless it has been done there."""
    with claim as folder:
        if folder.is_finished:
            workspace.progress.say(f"This run has already finished in {folder.path}.")
            return Run(folder.path)
        for note in dict.fromkeys(cohort.notes):
            workspace.progress.say(f"Note: {note}")
        return work(folder)


def finish(folder: RunFolder, cohort: Cohort, verdict: Verdict, **results: object) -> Run:
    folder.write("failures.csv", csv_text(failures_table(cohort)))
    rows = {"in the table": len(cohort.table.rows), "used": len(cohort.cases), **left_out_counts(cohort)}
    folder.finish(verdict=str(verdict), notes=list(dict.fromkeys(cohort.notes)), rows=rows, **results)
    return Run(folder.path)


def publish(title: str, contents: Contents, caveat: str, folder: RunFolder, cohort: Cohort, **results: object) -> Run:
    subtitle = " · ".join(filter(None, [cohort.table.name, contents.about, folder.record["started"][:10]]))
    write_report(Report(title, subtitle, contents.verdict, contents.sections, caveat), folder)
    return finish(folder, cohort, contents.verdict, **results)
