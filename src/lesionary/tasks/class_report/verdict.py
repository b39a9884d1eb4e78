"""The plain answer at the top of the report."""

import math

import numpy as np

from lesionary.errors import counted
from lesionary.metrics.bootstrap import Estimate
from lesionary.report.blocks import Verdict, interval, number, with_interval
from lesionary.tasks.class_report.wording import in_sentence
from lesionary.tasks.study import Findings

_NEGLIGIBLE = 0.02
_MOSTLY_SIZE = 0.75
_PROMISING_AUC = 0.65


def beats_chance(auc: Estimate, *, is_cross_validated: bool) -> bool:
    """In cross-validation each patient also trains the others' models. Where there is no signal, that about doubles
    the variance that resampling shows, so the margin over chance must be √2 times as wide."""
    margin = (auc.value - auc.low) * (math.sqrt(2) if is_cross_validated else 1)
    return auc.value - margin > 0.5


def verdict_of(findings: Findings) -> Verdict:
    name, metric = findings.main, findings.primary_metric
    scores = findings.scores[name]
    score, auc = scores.estimates[metric], scores.estimates["auc"]
    badge = "External validation" if findings.command == "evaluate" else "Internal validation"
    cases = f"{counted(len(findings.tested), 'lesion')} of {counted(len(set(findings.patients)), 'patient')}"
    details = [
        f"The method '{name}' reaches {in_sentence(metric)} {number(score.value)} (95% interval {interval(score)}) "
        f"on {cases}, by {findings.protocol}."
    ]

    gain = scores.minus(findings.scores["size"], metric)
    has_signal = beats_chance(auc, is_cross_validated=findings.is_cross_validated)
    if name == "size":
        verdict = Verdict(badge, "Size alone does better than chance.", details, "good")
    else:
        size = findings.scores["size"].estimates[metric]
        details.append(
            f"Size alone reaches {number(size.value)}; the paired difference is {with_interval(gain, '+.3f')}."
        )
        if gain.low > 0 and has_signal:
            verdict = Verdict(badge, "The model is better than size alone.", details, "good")
        elif gain.high < 0:
            verdict = Verdict(badge, "The model is worse than size alone.", details, "bad")
        else:
            verdict = Verdict(
                badge, "There are too few patients to tell whether the model is better than size alone.", details
            )
        if has_signal and max(-gain.low, gain.high) < _NEGLIGIBLE:
            details[-1] += " Any difference is small."
    if math.isnan(auc.value):
        details = [f"The method '{name}' was applied to {cases}. Performance below shows how many it got right."]
        verdict = Verdict(badge, "The tested lesions are all of one class, so the model cannot be judged.", details)
    elif not has_signal:
        details.append(f"The AUC is {with_interval(auc)}, where guessing gives 0.50.")
        if auc.low > 0.5:
            details[-1] += " Cross-validation varies more than its interval shows, so this margin may still be luck."
        if name != "size":
            undecided = "There are too few patients to tell whether it is better than size alone."
            details.append(verdict.headline if verdict.tone == "bad" else undecided)
        if auc.value < _PROMISING_AUC:
            verdict = Verdict(badge, "On this evidence the model is no better than chance.", details, "bad")
        else:
            verdict = Verdict(
                badge, "There are too few patients to tell whether the model is better than chance.", details
            )

    weights = [head.source_weights for head in findings.validated[name].heads]
    if len(weights[0]) > 1 and np.mean([each.get("size", 0) for each in weights]) > _MOSTLY_SIZE:
        details.append("The training patients did not support more, so the model rests mostly on lesion size.")
    if findings.command == "compare" and len(findings.descriptions) > 1:
        details.append(
            f"'{name}' is the winner among {len(findings.descriptions)} methods on these same patients, so its score "
            "is optimistic. Confirm it on new patients."
        )
    if findings.command != "evaluate":
        details.append("All patients come from one table. Expect lower figures at another hospital.")
    return verdict
