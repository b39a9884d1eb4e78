"""What a paper needs: the cohort's description and a methods paragraph."""

import numpy as np

from lesionary.report.blocks import Section
from lesionary.tasks.classes.findings import ClassFindings
from lesionary.tasks.sections.lesions import lesion_sentences
from lesionary.tasks.sections.paper import cohort_section, protocol_sentence
from lesionary.tasks.sections.wording import interval_sentence


def class_cohort_section(findings: ClassFindings) -> Section:
    labels = findings.study.truth.labels
    groups = {name: labels == index for index, name in enumerate(findings.target.classes)}
    return cohort_section(findings, findings.counts_text, groups)


def methods_paragraph(findings: ClassFindings) -> str:
    sentences = [*lesion_sentences(findings), *findings.description_lines]
    if findings.command != "evaluate" and not np.isnan(findings.study.truth.ratings).all():
        sentences.append(
            "Feature-based models other than size learnt from labels softened by the readers' mean rating; "
            "ratings were never an input."
        )
    return " ".join([*sentences, *scoring_sentences(findings)])


def scoring_sentences(findings: ClassFindings) -> list[str]:
    sentences = [protocol_sentence(findings)]
    if findings.is_cross_validated:
        ranked = (
            "computed on the pooled scores before calibration wherever the folds were too small to rank within"
            if findings.is_pooled
            else "averaged over the folds"
        )
        sentences.append(
            f"AUC was {ranked}; other metrics were pooled over the folds, and all were averaged over repeats."
        )
    sentences.append(interval_sentence("exact binomial bounds for shares of 0% or 100%"))
    return sentences
