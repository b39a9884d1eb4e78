"""What a validation of classes found."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lesionary.errors import listed
from lesionary.metrics.bootstrap import Scores
from lesionary.targets.base import Round
from lesionary.targets.classes import ClassAnswers, ClassTarget
from lesionary.targets.scoring import is_pooled, ranked_classes, score_classes
from lesionary.tasks.classes.report.wording import METRIC_NAMES, compared_metrics
from lesionary.tasks.findings import Findings


class ClassFindings(Findings):
    @property
    def target(self) -> ClassTarget:
        return self.study.truth.target

    @property
    def metric_names(self) -> dict[str, str]:
        return {metric: METRIC_NAMES[metric] for metric in compared_metrics(self.target)}

    def score(self, rounds: Sequence[Round], among: np.ndarray, *, is_brief: bool = False) -> Scores:
        labels, patients = self.study.truth.labels[among], self.study.patients[among]
        return score_classes(self.target, labels, patients, rounds, seed=self.seed, with_calibration=not is_brief)

    def columns(self, answers: ClassAnswers) -> dict[str, np.ndarray]:
        scores = {f"score_{name}": answers.scores[:, index] for index, name in enumerate(self.target.classes)}
        return {"label": self.label_names, **answers.columns(self.target), **(scores if self.is_pooled else {})}

    @cached_property
    def is_pooled(self) -> bool:
        """Whether some AUC ranks the cases of different folds together."""
        rounds, indices = self.validated[self.main].rounds, ranked_classes(self.target)
        return self.is_cross_validated and any(
            is_pooled(one, self.labels == index) for one in rounds for index in indices
        )

    @cached_property
    def mean_probabilities(self) -> np.ndarray:
        """The main method's, over the repeats."""
        return np.mean([one.answers.probabilities for one in self.validated[self.main].rounds], axis=0)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.study.truth.labels[self.tested]

    @property
    def counts_text(self) -> str:
        """Of all rows, tested or not."""
        counts = zip(self.target.classes, self.study.truth.class_counts, strict=True)
        return listed(f"{count:,} {name}" for name, count in counts)

    @property
    def label_names(self) -> np.ndarray:
        return np.array(self.target.classes)[self.labels]
