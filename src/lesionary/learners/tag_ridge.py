"""One ridge regression for all tags, on a sum of kernels. It is solved in features, so it keeps no patient's row."""

import math
from typing import Literal, Self

import numpy as np

from lesionary.cohort.folds import assign_folds
from lesionary.features.context import GRID_CELLS, ContextEmbedding
from lesionary.learners.base import FitContext, Learner, Reader, Scorer
from lesionary.learners.design import Design, Scaling, Standardising
from lesionary.learners.examples import Examples, Inputs
from lesionary.learners.ridge import ridge_basis, solve_ridge
from lesionary.store.records import Array, Record
from lesionary.targets.tags import TagTruth, TrainingLabels, jaccard

_PENALTIES = np.array([0.3, 1, 3, 10, 30])
_KERNEL_GAMMA = 0.5
_MOST_CASES_AT_ONCE = 3000  # Past that, fits to parts of the patients are averaged, so that time grows linearly.


class Part(Reader):
    """Features that share a kernel, which has the weight `weight` in the sum."""

    weight: float = 1.0
    frequencies: int = 0  # Of the random Fourier features that stand in for a Gaussian kernel; 0 is linear.


class _FittedPart(Record):
    part: Part
    design: Design
    scaling: Scaling
    frequencies: Array | None

    @classmethod
    def fit(cls, part: Part, examples: Examples, seed: int) -> Self:
        design = Design.fit(part, examples)
        matrix = design.matrix(part, examples.inputs)
        draws = np.random.default_rng(seed).standard_normal((matrix.shape[1], part.frequencies))
        frequencies = (draws * np.sqrt(2 * _KERNEL_GAMMA / len(draws))).astype(np.float16) if draws.size else None
        return cls(part=part, design=design, scaling=Scaling.fit(matrix), frequencies=frequencies)

    def basis(self, inputs: Inputs) -> np.ndarray:
        matrix = self.design.matrix(self.part, inputs)
        return (np.sqrt(self.part.weight) * ridge_basis(matrix, self.scaling, self.frequencies)).astype(np.float32)


class _FittedEmbedding(Record):
    """A linear kernel, in which the whole view, the box and the grid weigh the same."""

    featuriser: ContextEmbedding
    regions: int
    standardising: Standardising

    @classmethod
    def fit(cls, featuriser: ContextEmbedding, regions: int, inputs: Inputs) -> Self:
        standardising = Standardising.fit(inputs.of(featuriser).values[..., :regions], damping=0.01)
        return cls(featuriser=featuriser, regions=regions, standardising=standardising)

    def basis(self, inputs: Inputs) -> np.ndarray:
        values = self.standardising.apply(inputs.of(self.featuriser).values[..., : self.regions])
        weights = np.array([1, 1, *[GRID_CELLS**-2] * GRID_CELLS**2], np.float32)[: self.regions]
        values *= np.sqrt(weights / (weights.sum() * math.prod(values.shape[1:3])))
        return values.reshape(len(values), -1)


class TagRidgeScorer(Scorer):
    kind: Literal["tag ridge"] = "tag ridge"
    parts: tuple[_FittedPart | _FittedEmbedding, ...]
    coefficients: Array
    intercepts: Array

    def score(self, inputs: Inputs) -> np.ndarray:
        chunks = np.array_split(np.arange(inputs.case_count), math.ceil(inputs.case_count / _MOST_CASES_AT_ONCE))
        coefficients = self.coefficients.astype(float)  # So that a case scores the same alone as in a batch.
        return np.vstack([_basis(self.parts, inputs.take(rows)) @ coefficients for rows in chunks]) + self.intercepts


def _basis(parts: tuple[_FittedPart | _FittedEmbedding, ...], inputs: Inputs) -> np.ndarray:
    return np.hstack([part.basis(inputs) for part in parts])


class TagRidge(Learner):
    kind: Literal["tag ridge"] = "tag ridge"
    parts: tuple[Part, ...]
    embedding: ContextEmbedding | None = None
    is_plain: bool = False  # Only the embedding of the whole view, and the labels as they are.
    labels: TrainingLabels

    def fit(self, examples: Examples[TagTruth], context: FitContext) -> TagRidgeScorer:
        parts: tuple[_FittedPart | _FittedEmbedding, ...]
        parts = tuple(_FittedPart.fit(part, examples, context.seed) for part in self.parts)
        if self.embedding:
            regions = 1 if self.is_plain else 2 + GRID_CELLS**2
            parts += (_FittedEmbedding.fit(self.embedding, regions, examples.inputs),)
        labels, rng = self.labels.of(examples.truth), np.random.default_rng(context.seed)
        shard_count = math.ceil(len(labels) / _MOST_CASES_AT_ONCE)
        shards = assign_folds(examples.patients, examples.truth.strata, shard_count, rng)
        coefficients, intercepts = 0.0, 0.0
        for rows in (np.flatnonzero(shards == shard) for shard in np.unique(shards)):
            basis = _basis(parts, examples.inputs.take(rows))
            basis = basis if basis.shape[1] > len(basis) else basis.astype(float)  # Few columns need the precision.
            centres, share = basis.mean(axis=0), len(rows) / len(labels)
            basis -= centres
            solved = self._solve(basis, labels[rows], examples.patients[rows])
            coefficients, intercepts = coefficients + share * solved, intercepts - share * centres @ solved
        return TagRidgeScorer(
            featurisers=self.featurisers,
            covariates=self.covariates,
            parts=parts,
            coefficients=np.asarray(coefficients, np.float32),
            intercepts=np.asarray(intercepts),
        )

    def _solve(self, basis: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> np.ndarray:
        is_learnt, solved = labels.any(axis=0), np.zeros((basis.shape[1], labels.shape[1]), np.float32)
        targets = labels[:, is_learnt].astype(np.float32)
        if not self.is_plain:
            # Reports omit tags. So each target is half the lesion's own, and half that of lesions with like tags.
            likeness = jaccard(targets, targets)
            targets = (targets + likeness @ targets / np.maximum(likeness.sum(axis=1, keepdims=True), 1)) / 2
        targets = (targets - targets.mean(axis=0)).astype(basis.dtype)
        solved[:, is_learnt] = solve_ridge(basis, targets, patients, _PENALTIES.astype(basis.dtype))
        return solved

    def seconds_to_fit(self, case_count: int) -> float:
        return 0.02 + case_count * (0.0012 if self.featurisers and not self.is_plain else 0.0003)
