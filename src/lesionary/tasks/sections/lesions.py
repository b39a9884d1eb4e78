"""What a paper needs of any task on lesions: the cohort's description, and parts of the methods paragraph."""

from collections.abc import Mapping

import numpy as np

from lesionary.cohort.variables import read_variable
from lesionary.errors import counted
from lesionary.report.blocks import Figures, Section, Text
from lesionary.report.characteristics import characteristics_table
from lesionary.report.flow import flow_diagram
from lesionary.tasks.findings import Findings
from lesionary.version import __version__

_INTENSITY_TEXT = {
    "CT": "CT values were kept in Hounsfield units",
    "8-bit": "Grey levels were used as stored",
    "MR": "MR intensities were converted to z-scores of the lesion's neighbourhood",
    "other": "Intensities were converted to z-scores of the lesion's neighbourhood",
}
_MARKER_TEXT = {
    "mask": "a mask",
    "box": "the ellipse within a box",
    "point": "a region grown from a point",
    "whole image": "the whole image",
}


def lesion_cohort_section(findings: Findings, labels: str, groups: Mapping[str, np.ndarray]) -> Section:
    """`labels` is the flow diagram's step on them, and each of `groups` a column of the table."""
    study, cohort = findings.study, findings.study.cohort
    untested = len(study.rows) - len(findings.tested)
    tested = f"{len(findings.tested):,} scored by {findings.protocol}" + (f"; {untested:,} trained" if untested else "")
    usual = [read_variable(cohort, name, "", is_lenient=True) for name in ("age", "sex") if cohort.table.find(name)]
    variables = {
        one.name: one for one in (*usual, *study.variables.covariates.values(), *study.variables.subgroups) if one
    }
    if untested:
        is_tested = np.isin(np.arange(len(study.rows)), findings.tested)
        groups = {**groups, "Training set": ~is_tested, "Test set": is_tested}
    lesions = study.readings if findings.noun == "lesion" else []
    table = characteristics_table(study.rows, lesions, list(variables.values()), groups)
    return Section("Cohort", [Figures([flow_diagram(cohort, [labels, tested])]), table])


def lesion_sentences(findings: Findings) -> list[str]:
    study = findings.study
    facts = [view for reading in study.readings for view in reading.facts]
    return [
        f"We analysed {counted(len(study.readings), 'lesion')} of {counted(len(set(study.patients)), 'patient')} "
        f"({facts[0].scale}) with lesionary {__version__}.",
        f"Each lesion was given by {' or '.join(sorted({_MARKER_TEXT[view.marker] for view in facts}))}.",
        *(f"{text}." for text in sorted({_INTENSITY_TEXT[view.scale.modality] for view in facts})),
    ]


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


def methods_section(paragraph: str) -> Section:
    aside = Text("Written from this run's settings; also in methods.txt.", is_aside=True)
    return Section("Methods", [Text(paragraph), aside])
