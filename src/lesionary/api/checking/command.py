"""`check`: read everything, and report every problem at once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Unpack

import pandas as pd

from lesionary.api.checking.inspection import Inspection
from lesionary.api.checking.lesions import inspect_lesions
from lesionary.api.checking.outcomes import check_outcomes, inspect_nothing
from lesionary.api.checking.score_maps import inspect_maps
from lesionary.api.checking.slides import inspect_slides
from lesionary.api.finishing import finish
from lesionary.api.options import recorded, workspace_for
from lesionary.api.results import CheckResult
from lesionary.cohort.cases import Cohort, Reason
from lesionary.cohort.labels import read_labels
from lesionary.cohort.reading import read_cohort
from lesionary.cohort.readings import input_hashes
from lesionary.cohort.slide_sources import holds_slides
from lesionary.engine.protocol import from_split_column
from lesionary.engine.workspace import Workspace
from lesionary.errors import Problem, counted, listed, problem_lines
from lesionary.report.accounting import notes_section
from lesionary.report.blocks import Bullets, Report, Section, Verdict
from lesionary.report.page import write_report
from lesionary.store.run_folder import reclaim_folder
from lesionary.tables.reading import TableSource
from lesionary.tables.writing import csv_text
from lesionary.tasks.options import LabelOptions
from lesionary.tasks.tags.intake import check_tags

_COLUMNS = (
    *("case_id", "patient_id", "row", "status", "problem", "label", "modality", "size", "spacing_mm", "mpp"),
    *("mask_voxels", "mask_volume_mm3", "mask_mean", "annotation_count", "outlier", "note"),
    *("mpp_source", "tissue_area_mm2"),
)


def check(
    cohort: TableSource,
    *,
    out: Path | str | None = None,
    classes: Sequence[str] | None = None,
    ontology: TableSource | None = None,
    **options: Unpack[LabelOptions],
) -> CheckResult:
    """Read the table and all its images. With `out`, also write cases.csv and a picture of every outline.

    Tags are checked against `ontology` or the built-in one, as in `train`.
    """
    with workspace_for(options, LabelOptions) as workspace:
        columns, sheet = options.get("columns"), options.get("sheet")
        cases = read_cohort(cohort, columns=columns, sheet=sheet, needs_patients=False, in_place_of_images="outcomes")
        if "patient_id" not in cases.roles:
            cases.notes.append("There is no column 'patient_id'. Training will need one (--column patient_id=NAME).")
        labels = read_labels(cases, classes=classes, label_map=options.get("label_map"))
        label_of_row = {row: labels.classes[index] for row, index in labels.index_of_row.items()}
        if ontology is not None or "tags" in cases.roles:
            check_tags(cases, ontology)
        if "split" in cases.roles and cases.cases:
            from_split_column(cases)
        inspection = _inspector(cases)(cases, label_of_row, workspace)
        outcomes = check_outcomes(cases)
        table = _cases_table(cases, label_of_row, inspection)
        problems = cases.all_problems
        verdict = _verdict(cases, problems, label_of_row, outcomes)
        report_path = None
        if out is not None:
            inputs = input_hashes(cases, [inspection.readings[case.row] for case in cases.cases])
            with reclaim_folder(Path(out), "check", recorded(options), inputs) as folder:
                folder.write("cases.csv", csv_text(table))
                sections = [Section("Problems", [Bullets(problem_lines(problems))])] if problems else []
                sections += [*notes_section(cases), inspection.pictures()]
                write_report(Report("Cohort check", cases.table.name, verdict, sections), folder)
                report_path = finish(folder, cases, verdict).report_path
        summary = " ".join([verdict.headline, *verdict.details])
        return CheckResult(table, problems, cases.notes, summary, bool(cases.cases) and not cases.problems, report_path)


def _inspector(cohort: Cohort) -> Callable[[Cohort, Mapping[int, str], Workspace], Inspection]:
    if "image" not in cohort.roles:
        return inspect_nothing
    return inspect_maps if "score_map" in cohort.roles else inspect_slides if holds_slides(cohort) else inspect_lesions


def _verdict(cohort: Cohort, problems: list[Problem], label_of_row: Mapping[int, str], more: list[str]) -> Verdict:
    read = (
        f"{counted(len(cohort.cases), 'case')} of {counted(len({case.patient_id for case in cohort.cases}), 'patient')}"
    )
    counts = Counter(label_of_row.get(case.row, "unlabelled") for case in cohort.cases)
    details = [f"Labels: {listed(f'{count:,} {name}' for name, count in sorted(counts.items()))}."] * bool(label_of_row)
    found = counted(len(problems), "problem") if problems else "no problems"
    return Verdict("Check", f"Read {read}, with {found}.", details + more, "bad" if problems else "good")


def _cases_table(cohort: Cohort, label_of_row: Mapping[int, str], inspection: Inspection) -> pd.DataFrame:
    messages = defaultdict(list)
    for problem in cohort.problems:
        messages[problem.row].append(problem.message)
    rows: list[dict[str, object]] = []
    for entry in cohort.left_out:
        ids = {"case_id": entry.case_id, "patient_id": entry.patient_id, "row": entry.row}
        status = "failed" if entry.reason is Reason.FAILED else "skipped"
        rows.append(ids | {"status": status, "problem": " ".join([entry.detail, *messages[entry.row]])})
    for case in cohort.cases:
        rows.append(
            {
                "case_id": case.case_id,
                "patient_id": case.patient_id,
                "row": case.row,
                "status": "failed" if messages[case.row] else "ok",
                "problem": " ".join(messages[case.row]),
                "label": label_of_row.get(case.row),
                **inspection.cells(case.row),
            }
        )
    return (
        pd.DataFrame(rows, columns=list(_COLUMNS))
        .astype({"mask_voxels": "Int64", "annotation_count": "Int64"})
        .sort_values("row", ignore_index=True)
    )
