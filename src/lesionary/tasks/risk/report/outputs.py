"""Writes everything that a validation of risk found."""

import numpy as np

from lesionary.engine.workspace import Workspace
from lesionary.report.blocks import Contents, Section, number
from lesionary.store.cache import Cache
from lesionary.store.run_folder import RunFolder
from lesionary.tasks.risk.associations import analysed_groups
from lesionary.tasks.risk.findings import RiskFindings
from lesionary.tasks.risk.heatmaps import TileRisks, fit_tile_scores, heatmap_section, tile_risks, write_tile_tables
from lesionary.tasks.risk.report import explanations, paper, performance, stages
from lesionary.tasks.risk.report.survival import survival_sections
from lesionary.tasks.risk.report.verdict import verdict_of
from lesionary.tasks.risk.significance import significance_of
from lesionary.tasks.sections.comparisons import comparison_section
from lesionary.tasks.sections.learning import learning_curve_section
from lesionary.tasks.sections.paper import checklist_of, write_closing
from lesionary.tasks.sections.subgroups import subgroup_section


def write_findings(findings: RiskFindings, folder: RunFolder, workspace: Workspace) -> Contents:
    study, groups = findings.study, analysed_groups(findings)
    significance = significance_of(findings, groups, workspace)
    references, reference_blocks = performance.compare_with_references(findings)
    findings.write_tables(folder, references)

    slides = _held_out_tiles(findings, workspace.cache)
    write_tile_tables(slides, folder)
    sections = [
        performance.performance_section(findings),
        comparison_section(findings, reference_blocks, f"They rest on {findings.events_text}."),
        *survival_sections(findings, groups, significance),
        *performance.calibration_section(findings),
        *subgroup_section(findings),
        *learning_curve_section(findings),
        *stages.choice_section(findings),
        *stages.sweep_section(findings, slides),
        *_heatmaps(findings, slides, workspace.cache),
        *explanations.explanation_section(findings, workspace),
        paper.outcome_cohort_section(findings),
        *write_closing(findings, paper.methods_paragraph(findings, significance), folder),
        checklist_of(findings, paper.CHECKLIST),
    ]
    return Contents(verdict_of(findings, significance), sections, study.image_kind or "covariates")


def _held_out_tiles(findings: RiskFindings, cache: Cache) -> list[TileRisks]:
    study, cases = findings.study, findings.held_out_cases
    if study.image_kind != "slides" or not findings.has_images:
        return []
    of_split = [study.tile_scores]
    if findings.command != "evaluate":
        scorers = {one.split: (one.scorer, findings.first_splits[one.split].train) for one in cases}
        of_split = fit_tile_scores(list(scorers.values()), study, findings.inputs, cache)
    return [tile_risks(one.scorer, of_split[one.split], one.case, one.reading, cache) for one in cases]


def _heatmaps(findings: RiskFindings, slides: list[TileRisks], cache: Cache) -> list[Section]:
    truth = findings.truth.take(patients := np.array([one.patient for one in findings.held_out_cases]))
    risks = findings.validated[findings.focus].rounds[0].answers.risks[patients]
    lines = [
        f"Held-out risk {number(risk)}; {'event' if event else 'censored'} at {findings.study.with_unit(time)}"
        for risk, event, time in zip(risks, truth.events, truth.times, strict=True)
    ]
    return heatmap_section(slides, risks, lines, cache) if slides else []
