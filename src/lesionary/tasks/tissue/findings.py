"""What a validation on tiles found."""

from collections.abc import Sequence

import numpy as np

from lesionary.metrics import agreement
from lesionary.metrics.bootstrap import Scores, mean_of_defined, ratio, resample_patients
from lesionary.targets.base import Round
from lesionary.targets.classes import ClassAnswers
from lesionary.tasks.classes.findings import ClassFindings
from lesionary.tasks.tissue.study import TileStudy

CLASS_METRICS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "accuracy": "Accuracy",
    "f1": "F1",
    "jaccard": "Jaccard",
}


class TissueFindings(ClassFindings):
    study: TileStudy
    noun = "tile"

    @property
    def metric_names(self) -> dict[str, str]:
        return {
            "accuracy": "Accuracy",
            "balanced_accuracy": "Balanced accuracy",
            "macro_f1": "Macro F1",
            "jaccard": "Jaccard",
        }

    def score(self, rounds: Sequence[Round[ClassAnswers]], among: np.ndarray, *, is_brief: bool = False) -> Scores:
        labels, areas = self.study.truth.labels[among], self.study.areas[among]

        def measure(one: Round[ClassAnswers], weights: np.ndarray) -> dict[str, np.ndarray]:
            return _measure(self.target.classes, labels, areas, one.answers.predicted, weights)

        return Scores.from_draws(resample_patients(self.study.patients[among], rounds, measure, seed=self.seed))

    def columns(self, answers: ClassAnswers) -> dict[str, np.ndarray]:
        columns = {"label": self.label_names, **answers.columns(self.target)}
        if self.study.is_of_single_tiles:
            return columns
        sides = np.array([self.study.scale.side_px(reading.mpp) for reading in self.study.readings])[
            self.study.image_of_row
        ]
        x, y = np.round(self.study.centres_px.T - sides / 2).astype(int)[:, self.tested]
        return {"x": x, "y": y, "size": sides.round().astype(int)[self.tested], **columns}


def jaccard(areas: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """As (resample, class), inside what is annotated. `areas` holds what is drawn of each class, as (tile, class)."""
    is_called = predicted[:, None] == np.arange(areas.shape[1])
    return ratio(weights @ (areas * is_called), weights @ np.where(is_called, areas.sum(axis=1, keepdims=True), areas))


def _measure(
    classes: Sequence[str], labels: np.ndarray, areas: np.ndarray, predicted: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    counts = agreement.confusion(labels, predicted, len(classes), weights)
    hits, actual, called = np.diagonal(counts, axis1=1, axis2=2), counts.sum(axis=2), counts.sum(axis=1)[:, :-1]
    total = actual.sum(axis=1, keepdims=True)
    denied = total - actual - called + hits
    of_class = {
        "sensitivity": ratio(hits, actual),
        "specificity": ratio(denied, total - actual),
        "accuracy": ratio(hits + denied, total),
        "f1": ratio(2 * hits, actual + called),
        "jaccard": jaccard(areas, predicted, weights),
    }
    return {
        "accuracy": ratio(hits.sum(axis=1), total[:, 0]),
        "balanced_accuracy": agreement.balanced_accuracy(counts),
        "macro_f1": agreement.mean_f_score(counts),
        "jaccard": mean_of_defined(of_class["jaccard"], axis=1),
        "majority_rate": ratio(actual.max(axis=1), total[:, 0]),
        **{
            f"{metric}_{name}": each[:, index]
            for metric, each in of_class.items()
            for index, name in enumerate(classes)
        },
    }
