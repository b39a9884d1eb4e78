"""The report of a validation on labelled slides."""

from lesionary.errors import listed
from lesionary.report.accounting import notes_section
from lesionary.report.blocks import Contents, Figures, Gallery, Picture, Section, Text
from lesionary.report.flow import flow_diagram
from lesionary.report.pictures import to_jpeg
from lesionary.store.cache import Cache
from lesionary.store.run_folder import RunFolder
from lesionary.tasks.classes.findings import ClassFindings
from lesionary.tasks.classes.report.explanations import worst_errors
from lesionary.tasks.classes.report.outputs import write_performance
from lesionary.tasks.classes.report.paper import scoring_sentences
from lesionary.tasks.classes.report.verdict import verdict_of
from lesionary.tasks.sections.lesions import methods_section
from lesionary.version import __version__


def write_findings(findings: ClassFindings, folder: RunFolder, cache: Cache) -> Contents:
    study = findings.study
    opening = f"We analysed {study.size_text('slide')} with lesionary {__version__}."
    methods = " ".join([opening, *findings.description_lines, *scoring_sentences(findings)])
    folder.write("methods.txt", methods + "\n")
    counts = zip(findings.target.classes, study.truth.class_counts, strict=True)
    steps = [
        listed(f"{count:,} {name}" for name, count in counts),
        f"{len(findings.tested):,} scored by {findings.protocol}",
    ]
    sections = [
        *write_performance(findings, folder),
        *_errors_section(findings, cache),
        Section("Cohort", [Figures([flow_diagram(study.cohort, steps)])]),
        *notes_section(study.cohort),
        methods_section(methods),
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
