"""Classes as an answer, and the numbers that learners regress on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lesionary.store.records import Record, array_digest, digest_of

DECLINED = "unsure"
_RATING_BANDWIDTH_SD = 0.35


class ClassTarget(Record):
    classes: tuple[str, ...]
    is_ordered: bool  # The last class is the positive one.
    is_graded: bool = False  # Three ordered classes whose middle one lies between the others: triage.

    @property
    def is_cumulative(self) -> bool:
        return self.is_graded or len(self.classes) == 2

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """As (case, column): "at least class k" for two or graded classes, otherwise "is class k"."""
        ranks = np.arange(len(self.classes))
        return (labels[:, None] >= ranks[1:] if self.is_cumulative else labels[:, None] == ranks).astype(float)

    def calibrates_on(self, labels: np.ndarray) -> np.ndarray:
        """As (case, column): whether the case counts when that column is calibrated.

        In triage, the lower boundary is calibrated among the cases below the upper one. The three probabilities then
        always fit together, as two separate boundaries' would not.
        """
        counts = np.ones_like(self.encode(labels), bool)
        counts[:, 0] = labels < 2 if self.is_graded else True
        return counts

    def decode(self, columns: np.ndarray) -> np.ndarray:
        """Turn the calibrated columns into probabilities of the classes."""
        if not self.is_cumulative:
            return columns / columns.sum(axis=1, keepdims=True)
        last = columns[:, -1:]
        others = np.hstack([1 - columns[:, :1], columns[:, :1]]) if self.is_graded else 1
        return np.hstack([(1 - last) * others, last])


@dataclass(frozen=True)
class ClassTruth:
    """What is known of some cases: a class index each, and a mean rating or NaN."""

    target: ClassTarget
    labels: np.ndarray
    ratings: np.ndarray

    def take(self, cases: np.ndarray) -> Self:
        return type(self)(self.target, self.labels[cases], self.ratings[cases])

    def digest(self) -> str:
        return digest_of(self.target.key, array_digest(self.labels), array_digest(self.ratings))

    @property
    def strata(self) -> np.ndarray:
        return self.labels

    @property
    def class_counts(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=len(self.target.classes))

    def encoded(self) -> np.ndarray:
        return self.target.encode(self.labels)

    def softened_by_ratings(self) -> np.ndarray:
        """The encoded labels, moved toward those of cases with a similar rating.

        A lesion rated just past a class boundary then teaches less firmly than a clear one. The better the ratings
        explain the labels, the further the move; their scale and direction do not matter.
        """
        encoded, rated = self.encoded(), ~np.isnan(self.ratings)
        if rated.sum() < 2 or not np.ptp(self.ratings[rated]) or not encoded[rated].var(axis=0).any():
            return encoded
        in_bandwidths = (self.ratings[rated] - self.ratings[rated].mean()) / self.ratings[rated].std()
        levels, level_of = np.unique((in_bandwidths / _RATING_BANDWIDTH_SD).round(2), return_inverse=True)
        nearness = np.exp(-((levels[:, None] - levels) ** 2) / 2)
        sums = np.column_stack([np.bincount(level_of, column) for column in encoded[rated].T])
        smooth = (nearness @ sums / (nearness @ np.bincount(level_of))[:, None])[level_of]
        explained = 1 - ((encoded[rated] - smooth) ** 2).mean() / encoded[rated].var(axis=0).mean()
        encoded[rated] += (1 + explained) / 2 * (smooth - encoded[rated])
        return encoded


@dataclass(frozen=True)
class ClassAnswers:
    probabilities: np.ndarray  # (case, class)
    predicted: np.ndarray  # A class index, or the number of classes where a two-class model declined.
    declined: np.ndarray | None = None  # Held back to bound misses; None if the rule never does.
    uncalibrated: np.ndarray | None = None  # Scores as (case, class), free of the classes' shares in training.

    @property
    def scores(self) -> np.ndarray:
        """For ranking cases of different folds together. Probabilities will not do: holding out a positive patient
        lowers the share of positives in training, and with it that patient's probability."""
        return self.probabilities if self.uncalibrated is None else self.uncalibrated

    def take(self, cases: np.ndarray) -> Self:
        declined = None if self.declined is None else self.declined[cases]
        return type(self)(self.probabilities[cases], self.predicted[cases], declined, self.scores[cases])

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        declined = [part.declined for part in parts if part.declined is not None]
        return cls(
            np.concatenate([part.probabilities for part in parts]),
            np.concatenate([part.predicted for part in parts]),
            np.concatenate(declined) if declined else None,
            np.concatenate([part.scores for part in parts]),
        )

    def columns(self, target: ClassTarget) -> dict[str, np.ndarray]:
        """The columns of predictions.csv."""
        columns = {"prediction": np.array([*target.classes, DECLINED])[self.predicted]}
        columns |= {f"p_{name}": self.probabilities[:, index] for index, name in enumerate(target.classes)}
        return columns if self.declined is None else columns | {"declined": self.declined}
