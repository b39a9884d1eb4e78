"""The plain answer at the top of the report."""

import math

import numpy as np

from lesionary.errors import counted
from lesionary.metrics.bootstrap import beats_chance
from lesionary.report.blocks import Verdict, interval, number, with_interval
from lesionary.tasks.classes.findings import ClassFindings
from lesionary.tasks.sections.wording import MAY_BE_LUCK, in_sentence

_NEGLIGIBLE = 0.02
_MOSTLY_SIZE = 0.75
_PROMISING_AUC = 0.65


def verdict_of(findings: ClassFindings) -> Verdict:
    name, metric = findings.main, findings.primary_metric
    scores = findings.scores[name]
    score, auc = scores.estimates[metric], scores.estimates["auc"]
    badge, title = findings.badge, in_sentence(findings.metric_names[metric])
    cases = f"{counted(len(findings.tested), findings.noun)} of {counted(len(set(findings.patients)), 'patient')}"
    details = [
        f"The method '{name}' reaches {title} {number(score.value)} (95% interval {interval(score)}) "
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
        verdict = Verdict(
            badge, f"The tested {findings.noun}s are all of one class, so the model cannot be judged.", details
        )
    elif not has_signal:
        details.append(f"The AUC is {with_interval(auc)}, where guessing gives 0.50.")
        if auc.low > 0.5:
            details[-1] += f" {MAY_BE_LUCK}"
        if name != "size":
            undecided = "There are too few patients to tell whether it is better than size alone."
            details.append(verdict.headline if verdict.tone == "bad" else undecided)
        verdict = without_signal(auc.value, badge, details)

    weights = [head.source_weights for head in findings.validated[name].heads]
    if len(weights[0]) > 1 and np.mean([each.get("size", 0) for each in weights]) > _MOSTLY_SIZE:
        details.append("Nothing else clearly helped in training, so the model rests mostly on lesion size.")
    details += findings.cautions
    return verdict


def without_signal(auc: float, badge: str, details: list[str]) -> Verdict:
    if round(auc, 2) < _PROMISING_AUC:  # As it is shown.
        return Verdict(badge, "On this evidence the model is no better than chance.", details, "bad")
    return Verdict(badge, "There are too few patients to tell whether the model is better than chance.", details)
