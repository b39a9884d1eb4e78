"""Writes everything that a validation of tags found."""

import math

from lesionary.engine.workspace import Workspace
from lesionary.errors import counted
from lesionary.metrics.bootstrap import beats_chance
from lesionary.report.blocks import Contents, Verdict, interval, number, with_interval
from lesionary.store.run_folder import RunFolder
from lesionary.tasks.sections.comparisons import comparison_section
from lesionary.tasks.sections.learning import learning_curve_section, training_section
from lesionary.tasks.sections.lesions import lesion_sentences
from lesionary.tasks.sections.paper import checklist_of, cohort_section, protocol_sentence, write_closing
from lesionary.tasks.sections.subgroups import subgroup_section
from lesionary.tasks.sections.wording import MAY_BE_LUCK, interval_sentence
from lesionary.tasks.tags.findings import FREQUENT_POSITIVES, TagFindings
from lesionary.tasks.tags.report import explanations, performance

_BASELINE = "frozen"
_CHECKLIST = {
    "Class imbalance and thresholds": "The methods paragraph, and the table of each tag.",
    "Performance with uncertainty": "AUC, precision, recall and F1 of each tag and group, with intervals.",
    "Failure analysis": "The example lesions.",
}


def write_findings(findings: TagFindings, folder: RunFolder, workspace: Workspace) -> Contents:
    findings.write_tables(folder)
    tags = performance.tag_table(findings)
    sections = [
        performance.performance_section(findings, tags),
        comparison_section(findings, performance.breakdown_of_methods(findings)),
        performance.tags_section(findings, tags),
        explanations.examples_section(findings, workspace),
        *explanations.propagation_section(findings),
        *subgroup_section(findings),
        *learning_curve_section(findings),
        *training_section(findings),
        cohort_section(findings, counted(len(findings.target.tags), "tag"), {}),
        *write_closing(findings, _methods_paragraph(findings), folder),
        checklist_of(findings, _CHECKLIST),
    ]
    return Contents(_verdict(findings), sections, str(findings.study.readings[0].facts[0].scale))


def _verdict(findings: TagFindings) -> Verdict:
    name, metric, badge = findings.main, findings.primary_metric, findings.badge
    scores, every = findings.scores[name], counted(findings.is_scorable.sum(), "tag")
    score = scores.estimates[metric]
    cases = f"{counted(len(findings.tested), 'lesion')} of {counted(len(set(findings.patients)), 'patient')}"
    if math.isnan(score.value):
        headline = "No tag has both positive and negative test lesions, so the model cannot be judged."
        return Verdict(badge, headline, [f"The method '{name}' was applied to {cases}."])
    frequent = f"the {counted(findings.is_frequent.sum(), 'tag')} with {FREQUENT_POSITIVES} or more positives"
    details = [
        f"The method '{name}' reaches macro AUC {number(score.value)} (95% interval {interval(score)}) over "
        f"{every if metric == 'macro_auc' else frequent}, on {cases}, by {findings.protocol}."
    ]
    if metric != "macro_auc":
        details[0] += f" Over all {every} it is {with_interval(scores.estimates['macro_auc'])}."
    headline = "The model tags lesions better than chance."
    if name != _BASELINE:
        baseline = findings.scores[_BASELINE]
        gain = scores.minus(baseline, metric)
        details.append(
            f"Frozen features with a linear head reach {number(baseline.estimates[metric].value)}; the paired "
            f"difference is {with_interval(gain, '+.3f')}."
        )
        rank = "and better than" if gain.low > 0 else "but worse than" if gain.high < 0 else "and about as well as"
        headline = f"The model tags lesions better than chance, {rank} the frozen baseline."
    details += findings.cautions
    if not beats_chance(score, is_cross_validated=findings.is_cross_validated):
        details[1:1] = [MAY_BE_LUCK] * (score.low > 0.5)
        return Verdict(badge, "On this evidence the model is not shown to be better than chance.", details, "bad")
    return Verdict(badge, headline, details, "unclear" if "worse" in headline else "good")


def _methods_paragraph(findings: TagFindings) -> str:
    cohort, unit = findings.study.cohort, findings.study.readings[0].facts[0].scale.unit
    source = "taken from the table" if "tags" in cohort.roles else "mined from the reports by rules"
    sentences = [
        *lesion_sentences(findings),
        f"The wide view was a square of 120 {'mm' if unit == 'mm' else 'pixels'} around the lesion, or wider if the "
        "lesion was.",
        f"Tags were {source}, and completed with their ancestors in the ontology, if they had any.",
        *findings.description_lines,
        "Predicted tags were completed with their ancestors, and of two exclusive tags the likelier was kept.",
        protocol_sentence(findings),
        performance.UNMENTIONED_RULE,
        "Metrics were computed for each tag that had positive and negative test lesions, and averaged with equal "
        "weight.",
    ]
    if findings.is_cross_validated:
        sentences.append(
            "AUC compared lesions within a fold wherever a fold held both kinds; other metrics were pooled over the "
            "folds, and all were averaged over repeats."
        )
    sentences.append(interval_sentence())
    return " ".join(sentences)
