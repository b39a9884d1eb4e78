"""Writes everything that a validation found."""

import json

import numpy as np
import pandas as pd

from lesionary.engine.workspace import Workspace
from lesionary.report.accounting import notes_section
from lesionary.report.blocks import Report, Verdict
from lesionary.report.checklist import checklist_section
from lesionary.report.page import write_report
from lesionary.store.run_folder import RunFolder
from lesionary.tables.writing import csv_text
from lesionary.targets.scoring import Scores
from lesionary.tasks.class_report import comparisons, explanations, learning, paper, performance
from lesionary.tasks.class_report.misses import miss_section
from lesionary.tasks.class_report.outlines import outline_section
from lesionary.tasks.class_report.subgroups import subgroup_section
from lesionary.tasks.class_report.verdict import verdict_of
from lesionary.tasks.class_report.visits import visit_section
from lesionary.tasks.study import Findings


def write_findings(
    findings: Findings, folds: list[np.ndarray], title: str, caveat: str, folder: RunFolder, workspace: Workspace
) -> Verdict:
    """`folds` names each case's fold in each repeat; it is empty for an external validation."""
    study = findings.study
    ids = pd.DataFrame({"case_id": study.case_ids, "patient_id": study.patients})
    ids["label"] = np.array(study.truth.target.classes)[study.truth.labels]
    references = comparisons.compare_with_references(findings)
    scores = findings.scores | {f"reference:{one.name}": one.reference for one in references}
    folder.write("metrics.json", json.dumps({name: plain_estimates(each) for name, each in scores.items()}, indent=1))
    folder.write("predictions.csv", csv_text(_predictions(findings, ids, folds)))
    if folds:
        splits = [ids.drop(columns="label").assign(repeat=repeat, fold=names) for repeat, names in enumerate(folds, 1)]
        folder.write("splits.csv", csv_text(pd.concat(splits)))
    folder.write("tables/features.csv", csv_text(pd.concat([ids, explanations.named_features(findings)], axis=1)))
    folder.write("methods.txt", paper.methods_paragraph(findings) + "\n")

    verdict, subgroups = verdict_of(findings), subgroup_section(findings)
    tested_cases = [study.cohort.cases[index] for index in findings.tested]
    sections = [
        performance.performance_section(findings),
        *miss_section(findings),
        comparisons.comparison_section(findings, references),
        performance.calibration_section(findings),
        *subgroups,
        *learning.learning_curve_section(findings),
        *visit_section(
            tested_cases,
            study.truth.target,
            findings.mean_probabilities,
            ids["label"].to_numpy()[findings.tested],
            "label",
        ),
        *explanations.features_section(findings),
        *explanations.errors_section(findings, workspace),
        *outline_section(findings),
        *learning.training_section(findings),
        paper.cohort_section(findings),
        *notes_section(study.cohort),
        paper.methods_section(findings),
        checklist_section(
            is_external=findings.command == "evaluate",
            has_subgroups=bool(subgroups),
            has_model=findings.command != "compare",
        ),
    ]
    subtitle = f"{study.cohort.table.name} · {study.readings[0].facts[0].scale} · {folder.record['started'][:10]}"
    write_report(Report(title, subtitle, verdict, sections, caveat), folder)
    return verdict


def plain_estimates(scores: Scores) -> dict[str, dict[str, float | None]]:
    return {metric: estimate.to_json() for metric, estimate in scores.estimates.items()}


def _predictions(findings: Findings, ids: pd.DataFrame, folds: list[np.ndarray]) -> pd.DataFrame:
    parts, target = [], findings.study.truth.target
    for name in findings.validated if findings.command == "compare" else [findings.main]:
        for repeat, one in enumerate(findings.validated[name].rounds):
            columns: dict[str, object] = dict(one.answers.columns(target))
            if findings.is_pooled:
                columns |= {f"score_{each}": one.answers.scores[:, index] for index, each in enumerate(target.classes)}
            columns |= {"repeat": repeat + 1, "fold": folds[repeat][findings.tested]} if folds else {}
            columns |= {"method": name} if findings.command == "compare" else {}
            parts.append(ids.iloc[findings.tested].assign(**columns))  # type: ignore[arg-type]
    return pd.concat(parts)
