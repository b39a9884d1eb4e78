"""`check`: read everything, and report every problem at once."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

import pandas as pd

from lesionary.api.finishing import finish
from lesionary.api.options import recorded, workspace_for
from lesionary.api.results import CheckResult
from lesionary.cohort.cases import Cohort, Reason
from lesionary.cohort.consistency import check_images, notes_of
from lesionary.cohort.labels import read_labels
from lesionary.cohort.outliers import find_outliers
from lesionary.cohort.reading import read_cohort
from lesionary.cohort.readings import input_hashes
from lesionary.cohort.survey import Reading, survey
from lesionary.engine.protocol import from_split_column
from lesionary.engine.workspace import Workspace
from lesionary.errors import Problem, counted, listed
from lesionary.report.accounting import notes_section
from lesionary.report.blocks import Bullets, Gallery, Picture, Report, Section, Text, Verdict
from lesionary.report.page import write_report
from lesionary.report.pictures import thumbnails
from lesionary.store.run_folder import claim_folder
from lesionary.tables.reading import TableSource
from lesionary.tables.writing import csv_text
from lesionary.tasks.options import LabelOptions

_COLUMNS = (
    *("case_id", "patient_id", "row", "status", "problem", "label", "modality", "size", "spacing_mm", "mpp"),
    *("mask_voxels", "mask_volume_mm3", "mask_mean", "annotation_count", "outlier", "note"),
)


def check(
    cohort: TableSource,
    *,
    out: Path | str | None = None,
    classes: Sequence[str] | None = None,
    **options: Unpack[LabelOptions],
) -> CheckResult:
    """Read the table and all its images. With `out`, also write cases.csv and a picture of every outline."""
    with workspace_for(options, LabelOptions) as workspace:
        cases = read_cohort(cohort, columns=options.get("columns"), sheet=options.get("sheet"), needs_patients=False)
        if "patient_id" not in cases.roles:
            cases.notes.append("There is no column 'patient_id'. Training will need one (--column patient_id=NAME).")
        labels = read_labels(cases, classes=classes, label_map=options.get("label_map"))
        label_of_row = {row: labels.classes[index] for row, index in labels.index_of_row.items()}
        if "split" in cases.roles and cases.cases:
            from_split_column(cases)
        readings = survey(cases, workspace.cache, workspace.executor)
        check_images(cases, readings, is_for_training=False)
        outliers = find_outliers(readings)
        if outliers:
            cases.notes.append(f"Unusual spacing, intensity or lesion size in row {listed(sorted(outliers))}.")

        table = _cases_table(cases, readings, label_of_row, outliers)
        problems = cases.all_problems
        verdict = _verdict(cases, problems, label_of_row)
        report_path = None
        if out is not None:
            inputs = input_hashes(cases, [readings[case.row] for case in cases.cases])
            with claim_folder(Path(out), "check", recorded(options), inputs, replace=True) as folder:
                folder.write("cases.csv", csv_text(table))
                sections = [Section("Problems", [Bullets(list(map(str, problems)))])] if problems else []
                sections += [*notes_section(cases), _contact_sheet(cases, readings, label_of_row, outliers, workspace)]
                write_report(Report("Cohort check", cases.table.name, verdict, sections), folder)
                report_path = finish(folder, cases, verdict).report_path
        summary = " ".join([verdict.headline, *verdict.details])
        return CheckResult(table, problems, cases.notes, summary, bool(cases.cases) and not cases.problems, report_path)


def _verdict(cohort: Cohort, problems: list[Problem], label_of_row: Mapping[int, str]) -> Verdict:
    read = (
        f"{counted(len(cohort.cases), 'case')} of {counted(len({case.patient_id for case in cohort.cases}), 'patient')}"
    )
    counts = Counter(label_of_row.get(case.row, "unlabelled") for case in cohort.cases)
    details = [f"Labels: {listed(f'{count:,} {name}' for name, count in sorted(counts.items()))}."] * bool(label_of_row)
    found = counted(len(problems), "problem") if problems else "no problems"
    return Verdict("Check", f"Read {read}, with {found}.", details, "bad" if problems else "good")


def _cases_table(
    cohort: Cohort, readings: Mapping[int, Reading], label_of_row: Mapping[int, str], outliers: Mapping[int, list[str]]
) -> pd.DataFrame:
    messages = defaultdict(list)
    for problem in cohort.problems:
        messages[problem.row].append(problem.message)
    rows: list[dict[str, object]] = []
    for entry in cohort.left_out:
        ids = {"case_id": entry.case_id, "patient_id": entry.patient_id, "row": entry.row}
        status = "failed" if entry.reason is Reason.FAILED else "skipped"
        rows.append(ids | {"status": status, "problem": " ".join([entry.detail, *messages[entry.row]])})
    for case in cohort.cases:
        facts = readings[case.row].facts[0]
        in_mm, is_marked = facts.scale.unit == "mm", facts.marker != "whole image"
        rows.append(
            {
                "case_id": case.case_id,
                "patient_id": case.patient_id,
                "row": case.row,
                "status": "failed" if messages[case.row] else "ok",
                "problem": " ".join(messages[case.row]),
                "label": label_of_row.get(case.row),
                "modality": facts.scale.modality,
                "size": " ".join(map(str, facts.image_size_xyz)),
                "spacing_mm": " ".join(f"{step:g}" for step in facts.spacing_xyz) if in_mm else None,
                "mask_voxels": facts.mask_voxels if is_marked else None,
                "mask_volume_mm3": facts.mask_size if is_marked and in_mm and not facts.scale.is_flat else None,
                "mask_mean": facts.mask_mean if is_marked else None,
                "outlier": " ".join(outliers.get(case.row, ())),
                "note": " ".join(notes_of(readings[case.row])),
            }
        )
    return (
        pd.DataFrame(rows, columns=list(_COLUMNS))
        .astype({"mask_voxels": "Int64"})
        .sort_values("row", ignore_index=True)
    )


def _contact_sheet(
    cohort: Cohort,
    readings: Mapping[int, Reading],
    label_of_row: Mapping[int, str],
    outliers: Mapping[int, list[str]],
    workspace: Workspace,
) -> Section:
    cases = sorted(cohort.cases, key=lambda case: case.row not in outliers)
    pictures = []
    for case, jpeg in zip(cases, thumbnails([readings[case.row] for case in cases], workspace), strict=True):
        facts = readings[case.row].facts[0]
        summary = [f"row {case.row}", label_of_row.get(case.row), f"{facts.equivalent_diameter:.1f} {facts.scale.unit}"]
        lines = [" · ".join(filter(None, summary)), *outliers.get(case.row, ())]
        pictures.append(Picture(jpeg, case.case_id, lines, is_flagged=case.row in outliers))
    text = "Each lesion's largest slice with its outline and equivalent diameter. Unusual cases come first, framed."
    return Section("Outlines", [Text(text), Gallery(pictures, any(len(one.facts) > 1 for one in readings.values()))])
