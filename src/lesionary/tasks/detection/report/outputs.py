"""Writes everything that a validation of a detector found."""

import pandas as pd

from lesionary.boxes.overlap import Boxes
from lesionary.engine.workspace import Workspace
from lesionary.errors import counted, listed
from lesionary.learners.detection.base import DetectorScorer
from lesionary.metrics.bootstrap import RESAMPLES
from lesionary.report.blocks import Contents, Verdict, interval, number
from lesionary.store.run_folder import RunFolder
from lesionary.tables.writing import csv_text
from lesionary.tasks.detection.counting import boxes_geojson, detections_table, geojson_name, whole_slide_region
from lesionary.tasks.detection.findings import BoxFindings
from lesionary.tasks.detection.report import errors
from lesionary.tasks.detection.report.performance import agreement_section, performance_section
from lesionary.tasks.detection.report.predictions import scale_text
from lesionary.tasks.sections.comparisons import comparison_section
from lesionary.tasks.sections.learning import learning_curve_section, training_section
from lesionary.tasks.sections.paper import flow_section, write_closing
from lesionary.tasks.sections.subgroups import subgroup_section
from lesionary.version import __version__

_GOOD_F1, _POOR_F1 = 0.7, 0.5


def write_findings(findings: BoxFindings, folder: RunFolder, workspace: Workspace) -> Contents:
    study, outcomes = findings.study, list(errors.outcomes_of(findings))
    findings.write_tables(folder)
    _write_detections(findings, folder)
    errors.write_review(findings, outcomes, folder)
    sections = [
        performance_section(findings),
        *([comparison_section(findings)] if len(findings.validated) > 1 else []),
        *([] if study.is_within_one_patient else subgroup_section(findings)),
        agreement_section(findings),
        *learning_curve_section(findings),
        errors.images_section(findings, outcomes, workspace.cache),
        *errors.errors_section(findings, outcomes),
        *training_section(findings),
        flow_section(findings, _annotated_text(findings)),
        *write_closing(findings, _methods_paragraph(findings), folder),
    ]
    return Contents(_verdict(findings), sections, listed(findings.truth.classes, 5))


def _write_detections(findings: BoxFindings, folder: RunFolder) -> None:
    study, classes, folds, parts = findings.study, findings.truth.classes, findings.fold_of_row, []
    cases = [study.rows[row] for row in findings.tested]
    for name, validated in findings.validated.items():
        for repeat, one in enumerate(validated.rounds):
            more = {"repeat": repeat + 1, "fold": folds[repeat][findings.tested]} if folds else {}
            more |= {"method": name} if findings.command == "compare" else {}
            parts.append(detections_table(cases, one.answers.found, classes, **more))
    folder.write("detections.csv", csv_text(pd.concat(parts)))
    for case, reading, places in findings.tested_cases():
        boxes, drawn = Boxes.joined(findings.answers.found[places]), study.marks.annotations[case.row]
        regions = drawn.regions or whole_slide_region(reading)
        folder.write(geojson_name(case), boxes_geojson(reading, boxes, classes, regions=regions, ignored=drawn.ignored))


def _verdict(findings: BoxFindings) -> Verdict:
    estimates, tally = findings.scores[findings.main].estimates, findings.tally
    f1, precision, recall = (estimates[name] for name in ("f1", "precision", "recall"))
    where = f"{counted(len(findings.tested), findings.noun)} of " + counted(
        len({findings.study.rows[row].patient_id for row in findings.tested}), "patient"
    )
    details = [
        f"The method '{findings.main}' reaches F1 {number(f1.value)} (95% interval {interval(f1)}) on "
        f"{counted(tally.annotated.sum(), 'object')} in {where}, by {findings.protocol}.",
        *findings.cautions,
    ]
    if not tally.annotated.any():
        headline = f"No object is annotated, and the detector finds {tally.found.sum():,}."
        return Verdict(findings.badge, headline, details, "plain")
    if not tally.found.any():
        return Verdict(findings.badge, "The detector finds none of the annotated objects.", details, "bad")
    headline = (
        f"The detector finds {recall.value:.0%} of the objects, and {precision.value:.0%} of its boxes are right."
    )
    if f1.value < _POOR_F1:
        return Verdict(findings.badge, headline, details, "bad")
    is_good = f1.low >= _GOOD_F1 and not findings.study.is_within_one_patient
    return Verdict(findings.badge, headline, details, "good" if is_good else "unclear")


def _annotated_text(findings: BoxFindings) -> str:
    study = findings.study
    objects = counted(sum(map(len, study.truth.objects)), "annotated object")
    return f"{objects} in {counted(len(study.rows), findings.noun)}"


def _methods_paragraph(findings: BoxFindings) -> str:
    study, scorer = findings.study, findings.validated[findings.main].scorers[0]
    assert isinstance(scorer, DetectorScorer)
    patients, sampled = counted(len({row.patient_id for row in study.rows}), "patient"), f"{findings.sampled}s"
    first_fold = "In the first fold, it" if findings.is_cross_validated else "It"
    scale = scale_text(scorer, "µm" if study.readings[0].mpp else "px")
    sentences = [
        f"We analysed {_annotated_text(findings)} of {patients} ({listed(findings.truth.classes, 50)}) with lesionary "
        f"{__version__}.",
        *findings.description_lines,
        f"The main method was {findings.main}. {first_fold} read {scale}.",
        "The saved model was applied unchanged, and patients or images that it was trained on were left out."
        if findings.command == "evaluate"
        else f"Performance was estimated by {findings.protocol} (seed {findings.seed}), with training, validation and "
        f"test data kept apart. {'It is not a test on new patients.' * study.is_within_one_patient}".strip(),
        "Boxes and annotations counted if their centre lay in the scored area. They were matched one to one by falling "
        "score, at an intersection over union of at least 0.5, and pooled.",
        f"95% intervals come from {RESAMPLES:,} bootstrap resamples of {sampled} (percentile method). They omit the "
        "variance of training.",
    ]
    return " ".join(sentences)
