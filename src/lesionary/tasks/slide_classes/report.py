"""The report of a validation on labelled slides."""

from lesionary.report.blocks import Contents, Gallery, Picture, Section, Text
from lesionary.report.pictures import to_jpeg
from lesionary.store.cache import Cache
from lesionary.store.run_folder import RunFolder
from lesionary.tasks.classes.findings import ClassFindings
from lesionary.tasks.classes.report.explanations import worst_errors
from lesionary.tasks.classes.report.outputs import write_performance
from lesionary.tasks.classes.report.paper import class_cohort_section, scoring_sentences
from lesionary.tasks.classes.report.verdict import verdict_of
from lesionary.tasks.sections.paper import checklist_of, write_closing
from lesionary.version import __version__


def write_findings(findings: ClassFindings, folder: RunFolder, cache: Cache) -> Contents:
    study = findings.study
    opening = f"We analysed {study.size_text('slide')} with lesionary {__version__}."
    methods = " ".join([opening, *findings.description_lines, *scoring_sentences(findings)])
    sections = [
        *write_performance(findings, folder),
        *_errors_section(findings, cache),
        class_cohort_section(findings),
        *write_closing(findings, methods, folder),
        checklist_of(findings),
    ]
    return Contents(verdict_of(findings), sections, "whole slides")


def _errors_section(findings: ClassFindings, cache: Cache) -> list[Section]:
    classes, (worst, called) = findings.target.classes, worst_errors(findings)
    pictures = [
        Picture(
            to_jpeg(findings.study.readings[row].thumbnail(cache)),
            findings.study.case_ids[row],
            [
                f"Label: {findings.label_names[at]}",
                f"Called {classes[called[at]]}, {findings.mean_probabilities[at, called[at]]:.0%}",
            ],
        )
        for at, row in zip(worst, findings.tested[worst], strict=True)
    ]
    blocks = Text("Confident errors often reveal a wrong label."), Gallery(pictures, is_wide=True)
    return [Section("Most confident errors", blocks)] if pictures else []
