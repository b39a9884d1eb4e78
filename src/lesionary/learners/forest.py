"""Extremely randomised trees, kept as plain arrays so that a saved model needs no scikit-learn."""

from typing import Literal

import numpy as np

from lesionary.images.lesion import Lesion
from lesionary.learners.base import FitContext, Insight, Learner, Scorer
from lesionary.learners.design import Design
from lesionary.learners.examples import Examples, Inputs
from lesionary.learners.reasons import Pushes, pushes_of
from lesionary.learners.trees import Trees
from lesionary.targets.classes import ClassTruth

_LEAF_CASES = 3
_MOST_LEAVES = 500  # Past this many, leaves grow with the cohort, which keeps time and the model's size in step.


class ForestScorer(Scorer, Trees):
    kind: Literal["forest"] = "forest"
    design: Design

    def score(self, inputs: Inputs) -> np.ndarray:
        return self.mean_leaf(self.design.matrix(self, inputs))

    def explain(self, inputs: Inputs, views: list[Lesion], toward: int) -> Pushes:
        """Each step down a tree changes the score, and the feature that it split on gets the credit."""
        matrix = self.design.matrix(self, inputs).astype(np.float32)
        parts = np.zeros(matrix.shape[1])

        def credit(parents: np.ndarray, children: np.ndarray) -> None:
            np.add.at(parts, self.features[parents], self.values[children, toward] - self.values[parents, toward])

        self._walk(matrix, credit)
        return pushes_of(self.design.names(self, inputs), parts / len(self.roots))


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

        gains = np.sum([tree.compute_feature_importances(normalize=False) for tree in trees], axis=0)
        names = design.names(self, examples.inputs)
        return ForestScorer(
            featurisers=self.featurisers,
            covariates=self.covariates,
            insight=Insight(importance=dict(zip(names, gains / (gains.sum() or 1), strict=True))),
            design=design,
            **dict(Trees.of(trees, [tree.value[:, :, 0] - targets.mean(axis=0) for tree in trees])),
        )

    def seconds_to_fit(self, case_count: int) -> float:
        return self.trees * (2e-4 + 5e-6 * case_count)
