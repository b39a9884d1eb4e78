"""How metrics and decision rules are called in a report."""

from collections.abc import Sequence

import numpy as np

from lesionary.targets.classes import DECLINED, ClassTarget
from lesionary.targets.deciding import MostRaised
from lesionary.targets.head import ClassHead

METRIC_NAMES = {
    "auc": "AUC",
    "macro_f1": "Macro F1",
    "quadratic_kappa": "Quadratic kappa",
    "f_beta": "F-beta",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "brier": "Brier score",
}


def compared_metrics(target: ClassTarget) -> list[str]:
    """The primary metric first."""
    if target.is_graded:
        return ["macro_f1", "quadratic_kappa", "f_beta", "accuracy", "auc"]
    rates = ["sensitivity", "specificity"] if target.is_ordered and target.is_cumulative else ["macro_f1"]
    return ["auc", "balanced_accuracy", *rates]


def rule_text(heads: Sequence[ClassHead], noun: str) -> str:
    """State the thresholds. Each fold has its own, so several heads give their median and range."""
    target = heads[0].target

    def cut(name: str) -> str:
        low, median, high = np.percentile([head.thresholds[name] for head in heads], [0, 50, 100])
        return f"{median:.2f}" + (f" ({low:.2f} to {high:.2f} over the folds)" if f"{low:.2f}" != f"{high:.2f}" else "")

    first, last = target.classes[0], target.classes[-1]
    if isinstance(rule := heads[0].rule, MostRaised):
        if len(set(rule.shares)) == 1:
            text = f"A {noun} gets its likeliest class, with no other threshold"
        else:
            text = f"A {noun} gets the class whose probability is the highest multiple of its training share"
        return text + (f"; {first} also needs a probability above its bound." if heads[0].miss_bound else ".")
    if len(target.classes) == 2 and not heads[0].miss_bound:
        return f"A {noun} is called '{last}' from a threshold probability of {cut(last)}, and otherwise '{first}'."
    return (
        f"A {noun} is called {last} if its probability of being so passes the threshold {cut(last)}. If not, "
        f"it is called {first} if its probability of being {first} passes {cut(first)}. The rest are "
        f"{target.classes[1] if target.is_graded else DECLINED}."
    )
