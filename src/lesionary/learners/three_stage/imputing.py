"""Multiple imputation by chained equations (MICE) and standardisation, kept as plain arrays. Neither sees outcomes."""

import warnings
from typing import Self

import numpy as np

from lesionary.store.records import Array, Record

_ROUNDS = 10
_PREDICTORS = 25  # For each incomplete column, drawn by their correlation with it.


class Imputer(Record):
    """Each step fills one column's blanks from all the others. A column that was complete gets its mean."""

    means: Array
    deviations: Array  # Infinite for a constant column, which so becomes 0.
    ranges: Array  # ([lowest, highest], column) after standardising.
    columns: Array  # (step,)
    predictors: Array  # (step, predictor)
    coefficients: Array  # (step, predictor and then the intercept)

    @classmethod
    def fit(cls, matrix: np.ndarray, seed: int) -> Self:
        from sklearn.experimental import enable_iterative_imputer  # noqa: F401
        from sklearn.impute import IterativeImputer

        with warnings.catch_warnings(action="ignore"):  # Of columns with no value, and of the fixed number of rounds.
            means, deviations = np.nan_to_num(np.nanmean(matrix, axis=0)), np.nanstd(matrix, axis=0)
            deviations = np.where(deviations > 1e-9 * np.abs(means), deviations, np.inf)
            scaled, varying = (matrix - means) / deviations, np.flatnonzero(np.isfinite(deviations))
            ranges = np.nan_to_num([np.nanmin(scaled, axis=0), np.nanmax(scaled, axis=0)])
            steps = []
            if len(varying) > 1 and np.isnan(scaled[:, varying]).any():
                mice = IterativeImputer(
                    max_iter=_ROUNDS,
                    tol=0,
                    n_nearest_features=_PREDICTORS,
                    skip_complete=True,
                    min_value=ranges[0, varying],
                    max_value=ranges[1, varying],
                    random_state=seed,
                )
                steps = mice.fit(scaled[:, varying]).imputation_sequence_
        return cls(
            means=means,
            deviations=deviations,
            ranges=ranges,
            columns=np.array([varying[step.feat_idx] for step in steps], np.int32),
            predictors=np.array([varying[step.neighbor_feat_idx] for step in steps], np.int32),
            coefficients=np.array([[*step.estimator.coef_, step.estimator.intercept_] for step in steps]),
        )

    def apply(self, matrix: np.ndarray) -> np.ndarray:
        is_blank = np.isnan(matrix)
        scaled = np.where(is_blank, 0, (matrix - self.means) / self.deviations)
        for column, predictors, coefficients in zip(self.columns, self.predictors, self.coefficients, strict=True):
            rows = np.flatnonzero(is_blank[:, column])
            guesses = scaled[rows[:, None], predictors] @ coefficients[:-1] + coefficients[-1]
            scaled[rows, column] = guesses.clip(*self.ranges[:, column])
        return scaled
