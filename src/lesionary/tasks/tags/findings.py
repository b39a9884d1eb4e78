"""What a validation of tags found."""

from collections.abc import Sequence
from functools import cached_property
from typing import get_args

import numpy as np

from lesionary.metrics.bootstrap import Scores
from lesionary.ontology.terms import Kind
from lesionary.targets.base import Round
from lesionary.targets.tag_scoring import draw_tag_metrics, macro_scores
from lesionary.targets.tags import TagAnswers, TagTarget, TagTruth
from lesionary.tasks.findings import Findings

FREQUENT_POSITIVES = 20
_BANDS = ((100, np.inf), (FREQUENT_POSITIVES, 99), (5, FREQUENT_POSITIVES - 1), (1, 4))
METRIC_NAMES = {
    "macro_auc_frequent": "Macro AUC of frequent tags",
    "macro_f1_frequent": "Macro F1 of frequent tags",
    "macro_auc": "Macro AUC",
    "macro_f1": "Macro F1",
    "micro_f1": "Micro F1",
}


class TagFindings(Findings):
    @property
    def target(self) -> TagTarget:
        return self.study.truth.target

    @cached_property
    def truth(self) -> TagTruth:
        """Of the tested cases."""
        return self.study.truth.take(self.tested)

    @cached_property
    def positives(self) -> np.ndarray:
        return self.truth.present.sum(axis=0)

    @cached_property
    def is_scorable(self) -> np.ndarray:
        return (self.positives > 0) & (self.positives < self.truth.is_scored.sum(axis=0))

    @cached_property
    def is_frequent(self) -> np.ndarray:
        return self.is_scorable & (self.positives >= FREQUENT_POSITIVES)

    @cached_property
    def breakdown(self) -> dict[tuple[str, str], np.ndarray]:
        """The scorable tags by kind and by frequency. Each group has a title, and an ending for its metrics."""
        kinds = np.array([term.kind or "" for term in self.target.terms])
        groups = {(f"{kind.capitalize()}s", f"_{kind.replace(' ', '_')}"): kinds == kind for kind in get_args(Kind)}
        for low, high in _BANDS:
            band = f"{low} to {high}" if np.isfinite(high) else f"{low} or more"
            groups[f"{band} positives", f"_{band.replace(' ', '_')}"] = (self.positives >= low) & (
                self.positives <= high
            )
        return {key: members & self.is_scorable for key, members in groups.items() if self.is_scorable[members].any()}

    @property
    def metric_names(self) -> dict[str, str]:
        """Rare tags' AUCs are mostly noise, so the frequent ones lead, if there are both."""
        has_both = 0 < self.is_frequent.sum() < self.is_scorable.sum()
        left_out = ["macro_f1"] if has_both else ["macro_auc_frequent", "macro_f1_frequent"]
        return {metric: title for metric, title in METRIC_NAMES.items() if metric not in left_out}

    def score(self, rounds: Sequence[Round], among: np.ndarray, *, is_brief: bool = False) -> Scores:
        groups = {"": self.is_scorable} | ({"_frequent": self.is_frequent} if self.is_frequent.any() else {})
        groups |= {} if is_brief else {ending: members for (_, ending), members in self.breakdown.items()}
        return macro_scores(self.tag_draws(rounds, among), groups)

    def tag_draws(self, rounds: Sequence[Round], among: np.ndarray) -> dict[str, np.ndarray]:
        return draw_tag_metrics(self.study.truth.take(among), self.study.patients[among], rounds, seed=self.seed)

    def columns(self, answers: TagAnswers) -> dict[str, object]:
        return {"tags": self.target.cells(self.truth.present), **answers.columns(self.target)}
