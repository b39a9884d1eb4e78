"""What `check` reads and shows of lesions."""

from collections.abc import Mapping
from functools import partial

from lesionary.api.checking.inspection import Inspection
from lesionary.cohort.cases import Cohort
from lesionary.cohort.consistency import check_images, notes_of
from lesionary.cohort.outliers import find_outliers
from lesionary.cohort.survey import Reading, survey
from lesionary.engine.workspace import Workspace
from lesionary.errors import listed
from lesionary.report.blocks import Gallery, Picture, Section, Text
from lesionary.report.pictures import thumbnails


def inspect_lesions(cohort: Cohort, label_of_row: Mapping[int, str], workspace: Workspace) -> Inspection:
    readings = survey(cohort, workspace.cache, workspace.executor)
    check_images(cohort, readings, is_for_training=False)
    outliers = find_outliers(readings)
    if outliers:
        unusual = f"Unusual spacing, intensity or lesion size in row {listed(sorted(outliers))}."
        cohort.notes.append(f"{unusual} With -o, the report shows these first, and says why.")
    return Inspection(
        readings,
        lambda row: _cells(readings[row]) | {"outlier": " ".join(outliers.get(row, ()))},
        partial(_contact_sheet, cohort, readings, label_of_row, outliers, workspace),
    )


def _cells(reading: Reading) -> dict[str, object]:
    facts = reading.facts[0]
    in_mm, is_marked = facts.scale.unit == "mm", facts.marker != "whole image"
    return {
        "modality": facts.scale.modality,
        "size": " ".join(map(str, facts.image_size_xyz)),
        "spacing_mm": " ".join(f"{step:g}" for step in facts.spacing_xyz) if in_mm else None,
        "mask_voxels": facts.mask_voxels if is_marked else None,
        "mask_volume_mm3": facts.mask_size if is_marked and in_mm and not facts.scale.is_flat else None,
        "mask_mean": facts.mask_mean if is_marked else None,
        "note": " ".join(notes_of(reading)),
    }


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
