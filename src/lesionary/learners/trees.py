"""scikit-learn's trees as plain arrays, so that a saved model does without it."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from lesionary.store.records import Array, Record

_ROWS_AT_ONCE = 2000


class Trees(Record):
    """The nodes of all trees in one table. A leaf has the feature -1."""

    roots: Array
    features: Array
    thresholds: Array
    children: Array  # (node, [at or below the threshold, above it])
    values: Array

    @classmethod
    def of(cls, trees: Sequence[Any], values: Sequence[np.ndarray]) -> Self:
        """From each estimator's `tree_`, and what its nodes answer as (node, column)."""
        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        children = [
            np.c_[tree.children_left, tree.children_right] + root for tree, root in zip(trees, roots, strict=True)
        ]
        return cls(
            roots=roots.astype(np.int32),
            features=np.concatenate([tree.feature for tree in trees]).clip(min=-1).astype(np.int32),
            thresholds=np.concatenate([tree.threshold for tree in trees]),
            children=np.concatenate(children).astype(np.int32),
            values=np.concatenate(values).astype(np.float32),
        )

    @model_validator(mode="after")
    def _leads_down(self) -> Self:
        inner = np.flatnonzero(self.features >= 0)
        if (self.children[inner] <= inner[:, None]).any():
            raise ValueError("a tree has a loop")
        return self

    def mean_leaf(self, matrix: np.ndarray) -> np.ndarray:
        parts = np.array_split(matrix.astype(np.float32), 1 + len(matrix) // _ROWS_AT_ONCE)
        return np.concatenate([self._walk(part) for part in parts])

    def _walk(self, matrix: np.ndarray, on_step: Callable[[np.ndarray, np.ndarray], None] | None = None) -> np.ndarray:
        nodes = np.tile(self.roots, len(matrix))
        walking = np.arange(len(nodes))
        while (walking := walking[self.features[nodes[walking]] >= 0]).size:
            at = nodes[walking]
            is_above = matrix[walking // len(self.roots), self.features[at]] > self.thresholds[at]
            nodes[walking] = self.children[at, is_above.astype(int)]
            if on_step:
                on_step(at, nodes[walking])
        return self.values[nodes].reshape(len(matrix), len(self.roots), -1).mean(axis=1, dtype=float)
