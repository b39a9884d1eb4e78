"""Extremely randomised trees, kept as plain arrays so that a saved model needs no scikit-learn."""

from collections.abc import Callable
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from lesionary.images.lesion import Lesion
from lesionary.learners.base import FitContext, Insight, Learner, Scorer
from lesionary.learners.design import Design
from lesionary.learners.examples import Examples, Inputs
from lesionary.learners.reasons import Pushes, pushes_of
from lesionary.store.records import Array
from lesionary.targets.classes import ClassTruth

_LEAF_CASES = 3
_MOST_LEAVES = 500  # Past this many, leaves grow with the cohort, which keeps time and the model's size in step.
_CASES_AT_ONCE = 2000


class ForestScorer(Scorer):
    """The nodes of all trees in one table. A leaf has the feature -1."""

    kind: Literal["forest"] = "forest"
    design: Design
    roots: Array
    features: Array
    thresholds: Array
    children: Array  # (node, [at or below the threshold, above it])
    values: Array

    @model_validator(mode="after")
    def _leads_down(self) -> Self:
        inner = np.flatnonzero(self.features >= 0)
        if (self.children[inner] <= inner[:, None]).any():
            raise ValueError("a tree has a loop")
        return self

    def score(self, inputs: Inputs) -> np.ndarray:
        matrix = self.design.matrix(self, inputs).astype(np.float32)
        return np.concatenate([self._walk(part) for part in np.array_split(matrix, 1 + len(matrix) // _CASES_AT_ONCE)])

    def explain(self, inputs: Inputs, views: list[Lesion], toward: int) -> Pushes:
        """Each step down a tree changes the score, and the feature that it split on gets the credit."""
        matrix = self.design.matrix(self, inputs).astype(np.float32)
        parts = np.zeros(matrix.shape[1])

        def credit(parents: np.ndarray, children: np.ndarray) -> None:
            np.add.at(parts, self.features[parents], self.values[children, toward] - self.values[parents, toward])

        self._walk(matrix, credit)
        return pushes_of(self.design.names(self, inputs), parts / len(self.roots))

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


class Forest(Learner):
    kind: Literal["forest"] = "forest"
    trees: int
    uses_ratings: bool = True

    def fit(self, examples: Examples[ClassTruth], context: FitContext) -> ForestScorer:
        import sklearn  # Takes a second to load, and prediction does without.
        from sklearn.tree import ExtraTreeRegressor

        design = Design.fit(self, examples)
        matrix = np.asfortranarray(design.matrix(self, examples.inputs), np.float32)
        targets = examples.truth.softened_by_ratings() if self.uses_ratings else examples.truth.encoded()
        # Binary fractions add exactly, so rounding cannot break ties between splits by the order of the classes.
        targets = np.round((targets - 0.5) * 1024) / 1024
        # Trees are grown directly: on small cohorts, the ensemble class spends most of its time on checks and copies.
        grower = ExtraTreeRegressor(
            max_features=1 / 3,
            min_samples_leaf=max(_LEAF_CASES, len(matrix) // _MOST_LEAVES),
            random_state=np.random.RandomState(context.seed),
        )
        with sklearn.config_context(skip_parameter_validation=True):
            trees = [grower.fit(matrix, targets, check_input=False).tree_ for _ in range(self.trees)]

        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        children = [
            np.c_[tree.children_left, tree.children_right] + root for tree, root in zip(trees, roots, strict=True)
        ]
        gains = np.sum([tree.compute_feature_importances(normalize=False) for tree in trees], axis=0)
        names = design.names(self, examples.inputs)
        return ForestScorer(
            featurisers=self.featurisers,
            covariates=self.covariates,
            insight=Insight(importance=dict(zip(names, gains / (gains.sum() or 1), strict=True))),
            design=design,
            roots=roots.astype(np.int32),
            features=np.concatenate([tree.feature for tree in trees]).clip(min=-1).astype(np.int32),
            thresholds=np.concatenate([tree.threshold for tree in trees]),
            children=np.concatenate(children).astype(np.int32),
            values=(np.concatenate([tree.value[:, :, 0] for tree in trees]) - targets.mean(axis=0)).astype(np.float32),
        )

    def seconds_to_fit(self, case_count: int) -> float:
        return self.trees * (2e-4 + 5e-6 * case_count)
