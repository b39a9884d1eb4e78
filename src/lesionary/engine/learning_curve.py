"""Validation again with fewer training patients, to see whether more would help."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lesionary.cohort.folds import assign_folds
from lesionary.engine.method import Method
from lesionary.engine.protocol import Split, why_untrainable
from lesionary.engine.validation import Validated, validate_and_fit
from lesionary.engine.workspace import Workspace
from lesionary.learners.examples import Examples

EIGHTHS = (1, 2, 4, 6, 8)
_MOST_REPEATS = 3


@dataclass(frozen=True)
class CurvePoint:
    eighths: int  # Of each split's training patients.
    training_patients: float  # The mean over the splits.
    validated: dict[str, Validated]


def thinned_splits(
    splits: Sequence[Split], strata: np.ndarray, patients: np.ndarray, seed: int, *, is_lenient: bool = False
) -> dict[int, list[Split]]:
    """The same test sets, with nested, stratified parts of the training patients. Untrainable sizes are absent."""
    splits = [split for split in splits if split.repeat <= _MOST_REPEATS]
    parts = [
        assign_folds(patients[split.train], strata[split.train], 8, np.random.default_rng([seed, index]))
        for index, split in enumerate(splits)
    ]
    # Patients are dealt to the eighths in turn. Taking those in this order spreads any part over the whole pile.
    rank_of_eighth = np.array([0, 4, 2, 6, 1, 5, 3, 7])
    thinned = {
        eighths: [
            replace(split, train=split.train[rank_of_eighth[part] < eighths])
            for split, part in zip(splits, parts, strict=True)
        ]
        for eighths in EIGHTHS
    }
    names = [str(label) for label in range(strata.max() + 1)]
    return {
        size: each
        for size, each in thinned.items()
        if all(one.train.size if is_lenient else not why_untrainable(one, patients, strata, names) for one in each)
    }


def learning_curve(
    methods: Sequence[Method], examples: Examples, thinned: dict[int, list[Split]], *, seed: int, workspace: Workspace
) -> list[CurvePoint]:
    return [
        CurvePoint(
            eighths,
            float(np.mean([len(np.unique(examples.patients[split.train])) for split in splits])),
            validate_and_fit(
                methods, examples, splits, seed=seed, workspace=workspace, label=f"Learning curve, {eighths}/8"
            )[0],
        )
        for eighths, splits in thinned.items()
    ]
