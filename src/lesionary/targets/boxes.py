"""Boxes round objects as the answer: what was annotated, what was found, and the threshold between."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lesionary.boxes.matching import match
from lesionary.boxes.merging import merge
from lesionary.boxes.overlap import Boxes, overlaps
from lesionary.store.records import Record, array_digest, digest_of
from lesionary.targets.base import Head

ALL_STAINS = ""
UNNAMED = "object"  # The class of shapes that were given none.
_THRESHOLDS = np.arange(6, 100, 2) / 100
_SMOOTHING = 0.1  # A few dozen objects give a ragged curve of F1, whose highest spike is luck.
_MOST_PENALTY = 0.15  # Of F1, so that a network whose scores are all low still gets its own threshold.
_THRESHOLD_UNTRIED = 0.5


def as_rows(items: Iterable[object]) -> np.ndarray:
    return np.fromiter(items, object)


@dataclass(frozen=True)
class BoxTruth:
    classes: tuple[str, ...]
    drawn: np.ndarray  # `Boxes` for each row. The class after the last is for look-alikes, such as tubules.
    strata: np.ndarray

    @property
    def objects(self) -> list[Boxes]:
        return [boxes.take(boxes.classes < len(self.classes)) for boxes in self.drawn]

    @property
    def scored_classes(self) -> tuple[str, ...]:
        """Those with metrics of their own: none if there is only one, or if some objects have no class."""
        return () if len(self.classes) < 2 or UNNAMED in self.classes else self.classes

    def without_absent_classes(self) -> Self:
        """A fit must not know of classes that only other patients have."""
        present = np.unique(Boxes.joined(self.objects).classes)
        indices = np.append(present, len(self.classes))
        drawn = as_rows(Boxes.of(one.corners, classes=np.searchsorted(indices, one.classes)) for one in self.drawn)
        return type(self)(tuple(self.classes[index] for index in present), drawn, self.strata)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.classes, self.drawn[rows], self.strata[rows])

    def digest(self) -> str:
        return digest_of(self.classes, array_digest(self.drawn))


class Candidates(Record):
    """What a detector saw in one row, before any threshold."""

    boxes: Boxes
    classes: tuple[str, ...]  # Those that the detector knows.
    stain: str  # That the detector was trained for.
    merging_um_per_px: float | None = None  # Given if the boxes are yet to be merged, by the paper's rules.

    def among(self, classes: Sequence[str]) -> Self:
        """With the classes numbered as in a longer list."""
        indices = np.array([classes.index(name) for name in self.classes])
        boxes = Boxes.of(self.boxes.corners, self.boxes.scores, indices[self.boxes.classes])
        return self.model_copy(update={"boxes": boxes, "classes": tuple(classes)})

    def above(self, threshold: float) -> Boxes:
        return self._merged(self.boxes.take(self.boxes.scores >= threshold))

    def below(self, threshold: float, found: Boxes) -> Boxes:
        """What a lower threshold would add to `found`. Merged with it, weak boxes would swell strong ones."""
        weak = self.boxes.take(self.boxes.scores < threshold)
        if self.merging_um_per_px:
            ones, _, shared = overlaps(weak, found)
            weak = weak.take(~np.isin(np.arange(len(weak)), ones[2 * shared > weak.areas[ones]]))
        return self._merged(weak)

    def _merged(self, boxes: Boxes) -> Boxes:
        return merge(boxes, um_per_px=self.merging_um_per_px) if self.merging_um_per_px else boxes


@dataclass(frozen=True)
class BoxAnswers:
    found: np.ndarray  # `Boxes` for each row: those that reach the threshold.
    doubted: np.ndarray  # And those that do not, for the curves.

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.found[rows], self.doubted[rows])

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(np.concatenate([part.found for part in parts]), np.concatenate([part.doubted for part in parts]))


class BoxHead(Head):
    classes: tuple[str, ...]
    thresholds: dict[str, float]  # By the stain that has a detector of its own, or under `ALL_STAINS`.

    def answer(self, scores: Sequence[np.ndarray]) -> BoxAnswers:
        rows = [one.among(self.classes) for one in scores[0]]
        cuts = [self.thresholds.get(one.stain, _THRESHOLD_UNTRIED) for one in rows]
        found = as_rows(one.above(cut) for one, cut in zip(rows, cuts, strict=True))
        return BoxAnswers(found, as_rows(map(Candidates.below, rows, cuts, found)))

    @property
    def summary(self) -> dict[str, Any]:
        named = {stain or "score": threshold for stain, threshold in self.thresholds.items()}
        return {"classes": self.classes, "thresholds": named}


@dataclass(frozen=True)
class BoxHeadPlan:
    threshold: float | None = None  # None takes the one with the best F1 on the validation rows.
    usual_threshold: float | None = None  # Where a method's best one tends to lie, if that is known.
    needs_held_out = False  # Splits spare validation rows instead.

    def fit(
        self, held_out: Sequence[np.ndarray], truth: BoxTruth, patients: np.ndarray, learnt: Mapping[str, Any]
    ) -> BoxHead:
        rows = list(zip(held_out[0], truth.objects, strict=True))
        thresholds = {
            stain: self.threshold
            or _best_threshold([row for row in rows if row[0].stain == stain] or rows, self.usual_threshold)
            for stain in learnt
        }
        return BoxHead(classes=truth.classes, thresholds=thresholds)


def _best_threshold(rows: Sequence[tuple[Candidates, Boxes]], usual: float | None) -> float:
    total = sum(len(objects) for _, objects in rows)
    f1 = np.zeros(len(_THRESHOLDS))
    for index, threshold in enumerate(_THRESHOLDS if total else ()):
        hits = np.concatenate([match(candidates.above(threshold), objects) >= 0 for candidates, objects in rows])
        f1[index] = 2 * hits.sum() / (len(hits) + total)
    weights = np.exp(-(((_THRESHOLDS[:, None] - _THRESHOLDS) / _SMOOTHING) ** 2) / 2)
    smooth = weights @ f1 / weights.sum(axis=1)
    if usual and total:  # Leaving it by a tenth must spare an error, which keeps a dozen objects from misleading.
        smooth -= np.minimum(((_THRESHOLDS - usual) / 0.1) ** 2 / (2 * total), _MOST_PENALTY)
    # The middle of a plateau leaves the most room on both sides.
    return float(np.median(_THRESHOLDS[smooth >= smooth.max() - 0.005]).round(2)) if f1.any() else _THRESHOLD_UNTRIED
