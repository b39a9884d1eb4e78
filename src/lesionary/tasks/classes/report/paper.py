"""What a paper needs: the cohort's description and a methods paragraph."""

import numpy as np

from lesionary.cohort.variables import read_variable
from lesionary.errors import counted, listed
from lesionary.metrics.bootstrap import RESAMPLES
from lesionary.report.blocks import Figures, Section, Text
from lesionary.report.characteristics import characteristics_table
from lesionary.report.flow import flow_diagram
from lesionary.tasks.classes.findings import ClassFindings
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


def cohort_section(findings: ClassFindings) -> Section:
    study = findings.study
    classes, cohort = study.truth.target.classes, study.cohort
    counts = listed(f"{count:,} {name}" for name, count in zip(classes, study.truth.class_counts, strict=True))
    untested = len(cohort.cases) - len(findings.tested)
    tested = f"{len(findings.tested):,} scored by {findings.protocol}" + (f"; {untested:,} trained" if untested else "")
    usual = [read_variable(cohort, name, "", is_lenient=True) for name in ("age", "sex") if cohort.table.find(name)]
    variables = {
        one.name: one for one in (*usual, *study.variables.covariates.values(), *study.variables.subgroups) if one
    }
    groups = {name: study.truth.labels == index for index, name in enumerate(classes)}
    if untested:
        is_tested = np.isin(np.arange(len(cohort.cases)), findings.tested)
        groups |= {"Training set": ~is_tested, "Test set": is_tested}
    table = characteristics_table(cohort.cases, study.readings, list(variables.values()), groups)
    return Section("Cohort", [Figures([flow_diagram(cohort, [counts, tested])]), table])


def methods_paragraph(findings: ClassFindings) -> str:
    study = findings.study
    facts = [view for reading in study.readings for view in reading.facts]
    sentences = [
        f"We analysed {counted(len(study.readings), 'lesion')} of {counted(len(set(study.patients)), 'patient')} "
        f"({facts[0].scale}) with lesionary {__version__}.",
        f"Each lesion was given by {' or '.join(sorted({_MARKER_TEXT[view.marker] for view in facts}))}.",
        *(f"{text}." for text in sorted({_INTENSITY_TEXT[view.scale.modality] for view in facts})),
        *dict.fromkeys(part for text in findings.descriptions.values() for part in text.split("\n")),
    ]
    if findings.command == "evaluate":
        sentences.append(
            "The saved model and its thresholds were applied unchanged, and patients or images that it was trained "
            "on were left out."
        )
    else:
        if not np.isnan(study.truth.ratings).all():
            sentences.append(
                "Feature-based models other than size learnt from labels softened by the readers' mean rating; "
                "ratings were never an input."
            )
        sentences.append(
            f"Performance was estimated by {findings.protocol} (seed {findings.seed}). Imputation, scaling and all "
            "other fitting used the training patients of each split only."
        )
    if findings.is_cross_validated:
        ranked = (
            "computed on the pooled scores before calibration wherever the folds were too small to rank within"
            if findings.is_pooled
            else "averaged over the folds"
        )
        sentences.append(
            f"AUC was {ranked}; other metrics were pooled over the folds, and all were averaged over repeats."
        )
    sentences.append(
        f"95% intervals and paired differences come from {RESAMPLES:,} bootstrap resamples of patients (percentile "
        "method; exact binomial bounds for shares of 0% or 100%). They omit the variance of training."
    )
    return " ".join(sentences)


def methods_section(findings: ClassFindings) -> Section:
    return Section(
        "Methods",
        [
            Text(methods_paragraph(findings)),
            Text("Written from this run's settings; also in methods.txt.", is_aside=True),
        ],
    )
