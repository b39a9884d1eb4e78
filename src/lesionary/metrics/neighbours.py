"""Nearest neighbours among embeddings of unit length."""

from collections.abc import Sequence

import numpy as np

_MOST_CELLS = 4_000_000  # Of distances at a time.


def unit_length(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def nearest(
    queries: np.ndarray, known: np.ndarray, count: int, barred: Sequence[Sequence[int]] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of `known` and their Euclidean distances, as (query, rank). A query's `barred` rows are infinitely far."""
    known, per_chunk, rows, distances = known.astype(float), max(1, _MOST_CELLS // len(known)), [], []
    for start in range(0, len(queries), per_chunk):
        squared = np.maximum(2 - 2 * queries[start : start + per_chunk] @ known.T, 0)
        for own, its_barred in zip(squared, barred[start:], strict=False):
            own[list(its_barred)] = np.inf
        rows.append(np.argsort(squared, kind="stable")[:, :count].copy())
        distances.append(np.sqrt(np.take_along_axis(squared, rows[-1], axis=1)))
    return np.vstack(rows), np.vstack(distances)
