"""Writes everything that a validation found."""

import numpy as np
import pandas as pd

from lesionary.engine.workspace import Workspace
from lesionary.report.blocks import Contents, Section
from lesionary.store.run_folder import RunFolder
from lesionary.tables.writing import csv_text
from lesionary.tasks.classes.findings import ClassFindings
from lesionary.tasks.classes.report import explanations, paper, performance
from lesionary.tasks.classes.report.misses import miss_section
from lesionary.tasks.classes.report.outlines import outline_section
from lesionary.tasks.classes.report.references import compare_with_references, reference_blocks
from lesionary.tasks.classes.report.verdict import verdict_of
from lesionary.tasks.classes.report.visits import visit_section
from lesionary.tasks.sections.comparisons import comparison_section
from lesionary.tasks.sections.learning import learning_curve_section, training_section
from lesionary.tasks.sections.paper import checklist_of, write_closing
from lesionary.tasks.sections.subgroups import subgroup_section


def write_findings(findings: ClassFindings, folder: RunFolder, workspace: Workspace) -> Contents:
    study = findings.study
    ids = study.ids.assign(label=np.array(findings.target.classes)[study.truth.labels])
    folder.write("tables/features.csv", csv_text(pd.concat([ids, explanations.named_features(findings)], axis=1)))

    tested_cases = [study.cohort.cases[index] for index in findings.tested]
    sections = [
        *write_performance(findings, folder),
        *visit_section(tested_cases, study.truth.target, findings.mean_probabilities, findings.label_names, "label"),
        *explanations.features_section(findings),
        *explanations.errors_section(findings, workspace),
        *outline_section(findings),
        *training_section(findings),
        paper.class_cohort_section(findings),
        *write_closing(findings, paper.methods_paragraph(findings), folder),
        checklist_of(findings),
    ]
    return Contents(verdict_of(findings), sections, str(study.readings[0].facts[0].scale))


def write_performance(findings: ClassFindings, folder: RunFolder) -> list[Section]:
    """The files and sections that do not depend on the kind of image."""
    references = compare_with_references(findings)
    findings.write_tables(folder, {f"reference:{one.name}": one.reference for one in references})
    return [
        performance.performance_section(findings),
        *miss_section(findings),
        comparison_section(
            findings, reference_blocks(findings, references), "'chance' always answers the commonest class."
        ),
        performance.calibration_section(findings),
        *subgroup_section(findings),
        *learning_curve_section(findings),
    ]
