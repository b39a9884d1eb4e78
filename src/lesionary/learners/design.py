"""Turns features and covariates into one complete numeric matrix, learning how from training rows only."""

import warnings
from typing import Self

import numpy as np

from lesionary.learners.base import Reader
from lesionary.learners.examples import Examples, Inputs
from lesionary.store.records import Array, Record

_FEWEST_PATIENTS = 3  # A rarer category cannot be learnt, and its name in a model might identify someone.
_MOST_CATEGORIES = 100
_LEAST_SPREAD_SD = 0.2
_MOST_ROWS_MEASURED = 3000


def learnable_categories(values: np.ndarray, patients: np.ndarray) -> tuple[str, ...]:
    levels, counts = np.unique(
        [value for value, _ in set(zip(values, patients, strict=True)) if value], return_counts=True
    )
    common = np.argsort(-counts, kind="stable")[: min(_MOST_CATEGORIES, (counts >= _FEWEST_PATIENTS).sum())]
    return tuple(sorted(map(str, levels[common])))


def column_medians(matrix: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A column with no value at all.
        return np.nan_to_num(np.nanmedian(matrix, axis=0) if np.isnan(matrix).any() else np.median(matrix, axis=0))


class Design(Record):
    categories: dict[str, tuple[str, ...]]
    flagged_blanks: tuple[str, ...]  # Numeric covariates whose absence gets a column of its own.
    medians: Array

    @classmethod
    def fit(cls, reader: Reader, examples: Examples) -> Self:
        categories, flagged = {}, []
        for name in reader.covariates:
            values = examples.inputs.covariates[name]
            if values.dtype.kind == "f":
                flagged += [name] if len(np.unique(examples.patients[np.isnan(values)])) >= _FEWEST_PATIENTS else []
            else:
                categories[name] = learnable_categories(values, examples.patients)
        unfilled = cls(categories=categories, flagged_blanks=tuple(flagged), medians=np.array(np.nan))
        return unfilled.model_copy(update={"medians": column_medians(unfilled.matrix(reader, examples.inputs))})

    def names(self, reader: Reader, inputs: Inputs) -> list[str]:
        own = [name for featuriser in reader.featurisers for name in inputs.of(featuriser).names]
        return own + list(self._covariate_columns(reader, inputs))

    def matrix(self, reader: Reader, inputs: Inputs) -> np.ndarray:
        blocks = [inputs.of(featuriser).values for featuriser in reader.featurisers]
        columns = [*blocks, *self._covariate_columns(reader, inputs).values()] or [np.zeros(inputs.case_count)]
        matrix = np.column_stack(columns).astype(float)
        return np.where(np.isfinite(matrix), matrix, self.medians)

    def _covariate_columns(self, reader: Reader, inputs: Inputs) -> dict[str, np.ndarray]:
        columns = {}
        for name in reader.covariates:
            values = inputs.covariates[name]
            if name in self.categories:
                for level in self.categories[name]:
                    columns[f"covariate: {name} = {level}"] = np.where(values == "", np.nan, values == level)
            else:
                columns[f"covariate: {name}"] = values
                if name in self.flagged_blanks:
                    columns[f"covariate: {name} is blank"] = np.isnan(values)
        return columns


class Scaling(Record):
    """Standardises columns. The inverse hyperbolic sine first pulls in long tails, so no outlier rules a fit."""

    centres: Array
    spreads: Array
    means: Array
    deviations: Array

    @classmethod
    def fit(cls, matrix: np.ndarray) -> Self:
        low, centres, high = np.percentile(matrix, [25, 50, 75], axis=0)
        varies = np.ptp(matrix, axis=0) > 1e-9 * np.abs(centres)
        spreads = np.where(varies, np.maximum((high - low) / 1.35, _LEAST_SPREAD_SD * matrix.std(axis=0)), np.inf)
        pulled = np.arcsinh((matrix - centres) / spreads)
        deviations = np.where(varies, pulled.std(axis=0), 1)
        return cls(centres=centres, spreads=spreads, means=pulled.mean(axis=0), deviations=deviations)

    def apply(self, matrix: np.ndarray) -> np.ndarray:
        return (np.arcsinh((matrix - self.centres) / self.spreads) - self.means) / self.deviations


class Standardising(Record):
    """Plain z-scores in single precision, for tens of thousands of activations, of which some are nearly dead."""

    means: Array
    deviations: Array

    @classmethod
    def fit(cls, values: np.ndarray, *, damping: float) -> Self:
        """`damping` times the median deviation is added to each."""
        values = values[:: 1 + len(values) // _MOST_ROWS_MEASURED].astype(np.float32)
        deviations = values.std(axis=0)
        floor = damping * float(np.median(deviations)) or 1.0
        return cls(means=values.mean(axis=0), deviations=deviations + floor)

    def apply(self, values: np.ndarray) -> np.ndarray:
        centred = values.astype(np.float32)
        centred -= self.means
        return np.divide(centred, self.deviations, out=centred)
