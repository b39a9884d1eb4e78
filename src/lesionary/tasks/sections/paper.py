"""What a paper needs of any task: the cohort's description, the methods paragraph and the reporting checklist."""

from collections.abc import Mapping

import numpy as np

from lesionary.cohort.variables import read_variable
from lesionary.report.accounting import notes_section
from lesionary.report.blocks import Figures, Section, Text
from lesionary.report.characteristics import characteristics_table
from lesionary.report.checklist import checklist_section
from lesionary.report.flow import flow_diagram
from lesionary.store.run_folder import RunFolder
from lesionary.tasks.findings import Findings


def flow_section(findings: Findings, labels: str) -> Section:
    """`labels` is the diagram's step on them."""
    untested = len(findings.study.rows) - len(findings.tested)
    tested = f"{len(findings.tested):,} scored by {findings.protocol}" + (f"; {untested:,} trained" if untested else "")
    return Section("Cohort", [Figures([flow_diagram(findings.study.cohort, [labels, tested])])])


def cohort_section(findings: Findings, labels: str, groups: Mapping[str, np.ndarray]) -> Section:
    """The flow diagram and a table of characteristics, with a column for each of `groups`."""
    study, cohort = findings.study, findings.study.cohort
    untested = len(study.rows) - len(findings.tested)
    usual = [read_variable(cohort, name, "", is_lenient=True) for name in ("age", "sex") if cohort.table.find(name)]
    variables = {
        one.name: one for one in (*usual, *study.variables.covariates.values(), *study.variables.subgroups) if one
    }
    if untested:
        is_tested = np.isin(np.arange(len(study.rows)), findings.tested)
        groups = {**groups, "Training set": ~is_tested, "Test set": is_tested}
    lesions = study.readings if findings.noun == "lesion" else []
    table = characteristics_table(study.rows, lesions, list(variables.values()), groups)
    flow = flow_section(findings, labels)
    return Section(flow.title, [*flow.blocks, table])


def protocol_sentence(findings: Findings) -> str:
    if findings.command == "evaluate":
        return (
            "The saved model and its thresholds were applied unchanged, and patients or images that it was trained "
            "on were left out."
        )
    return (
        f"Performance was estimated by {findings.protocol} (seed {findings.seed}). Imputation, scaling and all "
        "other fitting used the training patients of each split only."
    )


def write_closing(findings: Findings, paragraph: str, folder: RunFolder) -> list[Section]:
    """Write methods.txt, and return the notes and the methods. Call it last, since other sections may add notes."""
    folder.write("methods.txt", paragraph + "\n")
    aside = Text("Written from this run's settings; also in methods.txt.", is_aside=True)
    return [*notes_section(findings.study.cohort), Section("Methods", [Text(paragraph), aside])]


def checklist_of(findings: Findings, own: Mapping[str, str] | None = None) -> Section:
    return checklist_section(
        is_external=findings.command == "evaluate",
        has_subgroups=bool(findings.study.variables.subgroups),
        has_model=findings.command != "compare",
        own=own,
    )
