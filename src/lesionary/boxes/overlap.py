"""Boxes and their overlaps. Corners are (box, 4) as x_min, y_min, x_max, y_max."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from lesionary.store.records import Array, Record


class Boxes(Record):
    corners: Array
    scores: Array
    classes: Array  # Indices into a list of names that the owner keeps.

    @classmethod
    def of(cls, corners: object = (), scores: object = 1.0, classes: object = 0) -> Self:
        """One score or class may stand for all."""
        corners = np.array(corners, float).reshape(-1, 4)
        return cls(
            corners=corners, scores=np.full(len(corners), scores, float), classes=np.full(len(corners), classes, int)
        )

    @classmethod
    def joined(cls, parts: Iterable["Boxes"]) -> Self:
        parts = [cls.of(), *parts]
        return cls.of(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.model_fields))

    def __len__(self) -> int:
        return len(self.corners)

    def take(self, which: np.ndarray) -> Self:
        return self.of(self.corners[which], self.scores[which], self.classes[which])

    def at(self, corners: np.ndarray) -> Self:
        """The same boxes with other corners."""
        return self.of(corners, self.scores, self.classes)

    def ranked(self) -> Self:
        """By falling score. Corners break ties, so the order of the input does not matter."""
        return self.take(np.lexsort([self.classes, *self.corners.T[::-1], -self.scores]))

    @property
    def centres(self) -> np.ndarray:
        return (self.corners[:, :2] + self.corners[:, 2:]) / 2

    @property
    def sides(self) -> np.ndarray:
        """(box, 2) as width and height."""
        return self.corners[:, 2:] - self.corners[:, :2]

    @property
    def areas(self) -> np.ndarray:
        return self.sides.prod(axis=1)


def overlaps(first: Boxes, second: Boxes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs that share area: the index in `first`, rising, the index in `second`, and that area."""
    import shapely

    tree = shapely.STRtree(shapely.box(*second.corners.T))
    ones, others = tree.query(shapely.box(*first.corners.T))
    low = np.maximum(first.corners[ones, :2], second.corners[others, :2])
    shared = (np.minimum(first.corners[ones, 2:], second.corners[others, 2:]) - low).prod(axis=1)
    return ones[shared > 0], others[shared > 0], shared[shared > 0]
