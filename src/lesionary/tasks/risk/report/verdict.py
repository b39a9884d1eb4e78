"""The plain answer at the top of the report."""

import math
from dataclasses import replace

from lesionary.errors import counted
from lesionary.metrics.bootstrap import beats_chance
from lesionary.report.blocks import Verdict, interval, number, with_interval
from lesionary.tasks.risk.findings import RiskFindings
from lesionary.tasks.risk.significance import Significance

_LEVEL = 0.05
_PROMISING_C_INDEX = 0.6
_FEWEST_EVENTS = 5  # With fewer, resampling them shows too little of their variation.


def p_text(p_value: float) -> str:
    return "–" if math.isnan(p_value) else f"{p_value:.2g}" if p_value >= 1e-4 else "< 0.0001"


def has_signal(findings: RiskFindings, significance: Significance) -> bool:
    """By the permutations, if there are enough of them to reach the level; otherwise by the interval."""
    if 1 / (1 + (significance.permutations or 0)) <= _LEVEL:
        return bool(significance.of_c_index <= _LEVEL)
    c_index = findings.scores[findings.focus].estimates["c_index"]
    is_enough = findings.truth.events.sum() >= _FEWEST_EVENTS
    return bool(is_enough) and beats_chance(c_index, is_cross_validated=findings.is_cross_validated)


def verdict_of(findings: RiskFindings, significance: Significance) -> Verdict:
    scores, name = findings.scores, findings.main
    main, focus = (scores[one].estimates["c_index"] for one in (name, findings.focus))
    patients = f"{counted(len(findings.tested), 'patient')} with {findings.events_text}"
    if math.isnan(main.value):
        headline = "No two tested patients' outcomes can be put in order, so the model cannot be judged."
        return Verdict(findings.badge, headline, [f"The method '{name}' was applied to {patients}."])
    details = [
        f"The method '{name}' reaches C-index {number(main.value)} (95% interval {interval(main)}) on {patients}, by "
        f"{findings.protocol}. Guessing gives 0.50."
    ]
    subject = "the images" if findings.has_images else "the covariates"
    if has_signal(findings, significance):
        verdict = Verdict(findings.badge, f"{subject.capitalize()} predict the outcome.", details, "good")
    elif focus.value >= _PROMISING_C_INDEX:
        verdict = Verdict(findings.badge, f"There are too few events to tell whether {subject} beat chance.", details)
    else:
        verdict = Verdict(findings.badge, f"On this evidence {subject} are no better than chance.", details, "bad")

    if findings.focus != name:
        gain = scores[name].minus(scores["covariates"], "c_index")
        details.append(
            f"The images alone reach {with_interval(focus)} and the covariates alone "
            f"{with_interval(scores['covariates'].estimates['c_index'])}. Adding the images to the covariates changes "
            f"the C-index by {with_interval(gain, '+.3f')}."
        )
        if verdict.tone == "good" and gain.low > 0:
            verdict = replace(verdict, headline="The images predict the outcome, and add to the covariates.")
        elif verdict.tone == "good":
            headline = "The images predict the outcome, but are not shown to add to the covariates."
            verdict = replace(verdict, headline=headline, tone="unclear")
    if significance.permutations:
        details.append(
            f"With {subject} shuffled among the patients {significance.permutations:,} times and everything refitted, "
            f"their C-index has p = {p_text(significance.of_c_index)}."
        )
    elif findings.is_cross_validated:
        luck = "Cross-validation varies more than its interval shows, so the margin was judged √2 times as strictly."
        details.append(f"{luck} --permutations 99 gives p-values.")
    if findings.study.image_kind == "score maps" and findings.command != "evaluate":
        details.append(
            "This does not cover the making of the maps. If that saw these outcomes, the figures are too high."
        )
    details += findings.cautions
    return verdict
