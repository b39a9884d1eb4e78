"""The 18 slide classifiers. scikit-learn fits them, and they are kept as plain arrays.

Both outcomes weigh the same in all of them, so that a probability of 0.5 divides patients even when events are rare.
"""

import warnings
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from scipy.special import expit

from lesionary.learners.trees import Trees
from lesionary.store.records import Array, Record

_SPLITS = {"tree-4": 4, "tree-20": 20, "tree-100": 100}
_DEGREES = {"svm-linear": 1, "svm-quadratic": 2, "svm-cubic": 3, "svm-rbf": 0}
_NEIGHBOURS = {"knn-1": 1, "knn-10": 10, "knn-weighted": 10, "knn-cosine": 10}
_ENSEMBLES = ("random-forest", "extra-trees", "adaboost", "gradient-boosting")
MODEL_NAMES = (
    "logistic",
    "lda",
    "naive-bayes",
    *_DEGREES,
    *_ENSEMBLES,
    *_SPLITS,
    *_NEIGHBOURS,
)  # Ties go to the first.


class Quadratic(Record):
    """Log odds that are a sum over the columns. Only naive Bayes has squares."""

    kind: Literal["quadratic"] = "quadratic"
    weights: Array
    square_weights: Array | None = None
    intercept: float

    def probabilities(self, matrix: np.ndarray) -> np.ndarray:
        squares = 0 if self.square_weights is None else matrix**2 @ self.square_weights
        return expit(matrix @ self.weights + squares + self.intercept)


class SupportVectors(Record):
    kind: Literal["support vectors"] = "support vectors"
    rows: Array
    weights: Array
    intercept: float
    degree: int  # 0 is the Gaussian kernel.

    def probabilities(self, matrix: np.ndarray) -> np.ndarray:
        """The logistic function of the margin."""
        if self.degree:
            kernel = (matrix @ self.rows.T / matrix.shape[1] + 1) ** self.degree
        else:
            kernel = np.exp(-_squared_distances(matrix, self.rows) / matrix.shape[1])
        return expit(kernel @ self.weights + self.intercept)


class Neighbours(Record):
    kind: Literal["neighbours"] = "neighbours"
    name: str
    rows: Array
    events: Array

    def probabilities(self, matrix: np.ndarray) -> np.ndarray:
        rows = self.rows
        if self.name == "knn-cosine":
            matrix, rows = (one / np.linalg.norm(one, axis=1, keepdims=True).clip(1e-12) for one in (matrix, rows))
        squares = _squared_distances(matrix, rows)
        nearest = np.argsort(squares, axis=1, kind="stable")[:, : _NEIGHBOURS[self.name]]
        votes = _balanced(self.events)[nearest]
        if self.name == "knn-weighted":
            votes = votes / np.sqrt(np.take_along_axis(squares, nearest, axis=1).clip(1e-12))
        return np.average(self.events[nearest], axis=1, weights=votes)


class TreeVotes(Trees):
    kind: Literal["trees"] = "trees"
    are_log_odds: bool = False

    def probabilities(self, matrix: np.ndarray) -> np.ndarray:
        means = self.mean_leaf(matrix)[:, 0]
        return expit(means) if self.are_log_odds else means


SlideClassifier = Annotated[Quadratic | SupportVectors | Neighbours | TreeVotes, Field(discriminator="kind")]


def fit_classifier(name: str, matrix: np.ndarray, events: np.ndarray, *, trees: int, seed: int) -> SlideClassifier:
    """`matrix` is standardised. With nothing to learn from, the answer is always 0.5."""
    if min(events.sum(), (~events).sum()) < 2 or not np.ptp(matrix, axis=0).any():
        return _undecided(matrix)
    if name in _NEIGHBOURS:
        return Neighbours(name=name, rows=matrix, events=events)
    if name == "lda" and not any(np.ptp(matrix[side], axis=0).any() for side in (events, ~events)):
        name = "logistic"  # There is no spread within the outcomes to divide by.
    try:
        return _plain(name, fit_estimator(name, matrix, events, trees=trees, seed=seed))
    except ValueError:
        if name != "adaboost":  # It raises if its first stump is no better than a guess.
            raise
        return _undecided(matrix)


def fit_estimator(name: str, matrix: np.ndarray, events: np.ndarray, *, trees: int, seed: int) -> Any:
    from sklearn import config_context, discriminant_analysis, ensemble, linear_model, naive_bayes, svm, tree

    if name in _SPLITS:
        estimator = tree.DecisionTreeClassifier(max_leaf_nodes=_SPLITS[name] + 1, random_state=seed)
    elif name in _DEGREES:
        kernel = {0: "rbf", 1: "linear"}.get(_DEGREES[name], "poly")
        estimator = svm.SVC(kernel=kernel, degree=_DEGREES[name], gamma="auto", coef0=1, max_iter=100 * len(matrix))
    else:
        grown = {"n_estimators": trees, "random_state": seed}
        estimator = {
            "logistic": linear_model.LogisticRegression(C=0.1, max_iter=200),
            "lda": discriminant_analysis.LinearDiscriminantAnalysis("lsqr", shrinkage=0.5, priors=[0.5, 0.5]),
            "naive-bayes": naive_bayes.GaussianNB(var_smoothing=1e-3),
            "random-forest": ensemble.RandomForestClassifier(min_samples_leaf=3, **grown),
            "extra-trees": ensemble.ExtraTreesClassifier(min_samples_leaf=3, **grown),
            "adaboost": ensemble.AdaBoostClassifier(**grown),
            "gradient-boosting": ensemble.GradientBoostingClassifier(max_features="sqrt", init="zero", **grown),
        }[name]
    with warnings.catch_warnings(action="ignore"), config_context(skip_parameter_validation=True, assume_finite=True):
        return estimator.fit(matrix, events, **({} if name == "lda" else {"sample_weight": _balanced(events)}))


def _plain(name: str, fitted: Any) -> SlideClassifier:
    if name in ("logistic", "lda", "svm-linear"):
        return Quadratic(weights=fitted.coef_[0].copy(), intercept=fitted.intercept_[0])
    if name == "naive-bayes":
        means, variances, signs = fitted.theta_, fitted.var_, np.array([-1, 1])
        return Quadratic(
            weights=signs @ (means / variances),
            square_weights=signs @ (-0.5 / variances),
            intercept=-0.5 * (signs @ (means**2 / variances + np.log(variances))).sum(),
        )
    if name in _DEGREES:
        return SupportVectors(
            rows=fitted.support_vectors_,
            weights=fitted.dual_coef_[0],
            intercept=fitted.intercept_[0],
            degree=_DEGREES[name],
        )
    trees = [one.tree_ for one in ([fitted] if name in _SPLITS else np.ravel(fitted.estimators_))]
    values = [tree.value[:, 0, -1:] for tree in trees]
    if name == "adaboost":
        shares = fitted.estimator_weights_ / fitted.estimator_weights_.sum()
        values = [np.where(one > 0.5, 2, -2) * share * len(trees) for one, share in zip(values, shares, strict=False)]
    elif name == "gradient-boosting":
        values = [one * fitted.learning_rate * len(trees) for one in values]
    return TreeVotes(**dict(Trees.of(trees, values)), are_log_odds=name in ("adaboost", "gradient-boosting"))


def _undecided(matrix: np.ndarray) -> Quadratic:
    return Quadratic(weights=np.zeros(matrix.shape[1]), intercept=0)


def _balanced(events: np.ndarray) -> np.ndarray:
    return 0.5 / np.where(events, events.mean(), 1 - events.mean())


def _squared_distances(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return (matrix**2).sum(axis=1)[:, None] - 2 * matrix @ rows.T + (rows**2).sum(axis=1)
