"""What a paper needs: the cohort's description and a methods paragraph."""

from lesionary.errors import counted
from lesionary.metrics.bootstrap import RESAMPLES
from lesionary.report.blocks import Section
from lesionary.tasks.risk.findings import RiskFindings
from lesionary.tasks.risk.significance import Significance
from lesionary.tasks.sections.paper import cohort_section, protocol_sentence
from lesionary.version import __version__

CHECKLIST = {
    "Class imbalance and thresholds": "The methods paragraph, and the risk groups under Performance.",
    "Performance with uncertainty": "C-index, time-dependent AUC and, with --horizon, calibration, with intervals.",
    "Failure analysis": "The risk groups' sensitivity and specificity; predictions.csv has every patient.",
}


def outcome_cohort_section(findings: RiskFindings) -> Section:
    events = findings.study.truth.events
    counts = f"{counted(events.sum(), 'event')}, {(~events).sum():,} censored"
    return cohort_section(findings, counts, {"Event": events, "Censored": ~events})


def methods_paragraph(findings: RiskFindings, significance: Significance) -> str:
    study = findings.study
    images = f" and their {len(study.readings):,} {study.image_kind}" if study.image_kind else ""
    sentences = [
        f"We analysed {counted(len(study.rows), 'patient')} ({counted(study.truth.events.sum(), 'event')}){images} "
        f"with lesionary {__version__}. Each patient counted once.",
        *findings.description_lines,
        "Cox models' scores counted as high risk above the training patients' mean.",
    ]
    if study.horizon:
        sentences.append(
            f"The probability of the event by {study.with_unit(study.horizon)} came from a Cox model of the training "
            "patients' cross-fitted risks, with Breslow's baseline hazard."
        )
    sentences.append(protocol_sentence(findings))
    is_within_folds = findings.is_cross_validated and findings.validated[findings.main].rounds[0].folds is not None
    sentences.append(
        "Harrell's C-index and the cumulative/dynamic AUC, weighted for censoring, compared "
        + ("patients of the same fold, and were averaged over repeats." if is_within_folds else "all tested patients.")
        + f" Their 95% intervals come from {RESAMPLES:,} bootstrap resamples of patients and omit the variance of "
        "training. Cox models used Efron's rule for ties, and Schoenfeld residuals to check proportional hazards."
    )
    if significance.permutations:
        sentences.append(
            f"One-sided p-values come from {counted(significance.permutations, 'permutation')} of the inputs among "
            "the patients, each with the whole cross-validation refitted."
        )
    return " ".join(sentences)
