"""What the engine needs of any kind of answer. A row is whatever gets one: a lesion, a tile, a region or a patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from lesionary.store.records import Record


class Truth(Protocol):
    @property
    def strata(self) -> np.ndarray:
        """An integer from 0 for each row. Folds spread each stratum evenly."""

    def take(self, rows: np.ndarray, /) -> Self: ...

    def digest(self) -> str: ...


class Answers(Protocol):
    def take(self, rows: np.ndarray, /) -> Self: ...

    @classmethod
    def joined(cls, parts: list[Self], /) -> Self: ...


TruthT = TypeVar("TruthT", bound=Truth)
AnswersT = TypeVar("AnswersT", bound=Answers)


class Head(Record):
    """The Decide step, fitted."""

    def answer(self, scores: Sequence[np.ndarray]) -> Any:
        """Turn each learner's scores of the same rows into `Answers`."""
        raise NotImplementedError

    @property
    def summary(self) -> dict[str, Any]:
        """What people look for at the top of model.json, such as classes and thresholds."""
        raise NotImplementedError


class HeadFitter(Protocol):
    @property
    def needs_held_out(self) -> bool: ...

    def fit(
        self, held_out: Sequence[np.ndarray], truth: Any, patients: np.ndarray, learnt: Mapping[str, Any], /
    ) -> Head:
        """`held_out` holds each learner's cross-fitted scores of the training rows, if they are needed.

        `learnt` holds the thresholds that the first learner found by itself.
        """


@dataclass(frozen=True)
class Round(Generic[AnswersT]):
    """One held-out prediction for each row: one repeat of a cross-validation."""

    answers: AnswersT
    folds: np.ndarray | None  # None ranks all rows together.

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.answers.take(rows), None if self.folds is None else self.folds[rows])
