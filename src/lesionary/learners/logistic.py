"""Multinomial logistic regression with a fixed penalty, for many rows of few patients."""

from typing import Literal

import numpy as np
from scipy.special import softmax

from lesionary.learners.base import FitContext, Learner, Scorer
from lesionary.learners.design import Scaling
from lesionary.learners.examples import Examples, Inputs
from lesionary.store.records import Array
from lesionary.targets.classes import ClassTruth

_PENALTY = 0.01  # Per row.
_NEVER_LOGIT = -1e4  # Of a class that no training row had.


class LogisticScorer(Scorer):
    kind: Literal["logistic"] = "logistic"
    scaling: Scaling
    coefficients: Array
    intercepts: Array

    def score(self, inputs: Inputs) -> np.ndarray:
        return self.probabilities(inputs.of(self.featurisers[0]).values)

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        return softmax(self.scaling.apply(features) @ self.coefficients + self.intercepts, axis=1)


class Logistic(Learner):
    kind: Literal["logistic"] = "logistic"

    def fit(self, examples: Examples[ClassTruth], context: FitContext) -> LogisticScorer:
        from sklearn.linear_model import LogisticRegression

        features, labels = examples.inputs.of(self.featurisers[0]).values.astype(float), examples.truth.labels
        scaling, class_count, present = Scaling.fit(features), len(examples.truth.target.classes), np.unique(labels)
        coefficients, intercepts = np.zeros((features.shape[1], class_count)), np.full(class_count, _NEVER_LOGIT)
        intercepts[present] = 0
        if len(present) > 1:
            fitted = LogisticRegression(C=1 / (_PENALTY * len(labels)), class_weight="balanced", max_iter=1000)
            fitted.fit(scaling.apply(features), labels)
            columns = present[-len(fitted.intercept_) :]  # Two classes get one column, for the second.
            coefficients[:, columns], intercepts[columns] = fitted.coef_.T, fitted.intercept_
        return LogisticScorer(
            featurisers=self.featurisers, scaling=scaling, coefficients=coefficients, intercepts=intercepts
        )

    def seconds_to_fit(self, case_count: int) -> float:
        return 0.0002 * case_count
