"""Penalised least squares: linear, or curved through random Fourier features."""

from typing import Literal

import numpy as np

from lesionary.images.lesion import Lesion
from lesionary.learners.base import FitContext, Learner, Scorer
from lesionary.learners.design import Design, Scaling
from lesionary.learners.examples import Examples, Inputs
from lesionary.learners.reasons import Pushes, pushes_of
from lesionary.store.records import Array
from lesionary.targets.classes import ClassTruth

_PENALTIES = np.logspace(-2.5, 1.5, 9)  # For rows of unit length.
_FREQUENCIES = 768
_KERNEL_GAMMA = 0.3  # Per mean squared standardised difference.
_LARGEST_EXACT_PATIENT = 64


class RidgeScorer(Scorer):
    kind: Literal["ridge"] = "ridge"
    design: Design
    scaling: Scaling | None
    frequencies: Array | None
    centres: Array
    coefficients: Array

    def score(self, inputs: Inputs) -> np.ndarray:
        basis = ridge_basis(self.design.matrix(self, inputs), self.scaling, self.frequencies)
        return (basis - self.centres) @ self.coefficients

    def explain(self, inputs: Inputs, views: list[Lesion], toward: int) -> Pushes:
        matrix, coefficients = self.design.matrix(self, inputs), self.coefficients[:, toward]
        if self.scaling is None or self.frequencies is None:
            parts = (ridge_basis(matrix, self.scaling, None)[0] - self.centres) * coefficients
        else:
            # Integrated gradients from the average lesion, which for sines and cosines have a closed form.
            scaled = self.scaling.apply(matrix)[0]
            phases, (of_cosines, of_sines) = scaled @ self.frequencies, np.split(coefficients, 2)
            slopes = of_sines * np.sinc(phases / np.pi) - of_cosines * np.sin(phases / 2) * np.sinc(
                phases / (2 * np.pi)
            )
            parts = scaled * (self.frequencies @ slopes) / np.sqrt(len(phases))
        return pushes_of(self.design.names(self, inputs) or ["encoder"] * len(parts), parts)


class Ridge(Learner):
    """`curved` stands in for a Gaussian kernel, which would have to keep patients' feature rows in the model.

    `plain` is ordinary least squares on unscaled columns, for a feature or two.
    """

    kind: Literal["ridge"] = "ridge"
    form: Literal["plain", "linear", "curved"] = "linear"
    uses_ratings: bool = True

    def fit(self, examples: Examples[ClassTruth], context: FitContext) -> RidgeScorer:
        design = Design.fit(self, examples)
        matrix = design.matrix(self, examples.inputs)
        scaling = None if self.form == "plain" else Scaling.fit(matrix)
        frequencies = None
        if self.form == "curved":
            draws = np.random.default_rng(context.seed).standard_normal((matrix.shape[1], _FREQUENCIES), np.float32)
            frequencies = draws * np.float32(np.sqrt(2 * _KERNEL_GAMMA / matrix.shape[1]))
        basis = ridge_basis(matrix, scaling, frequencies)
        centres = basis.mean(axis=0)
        targets = examples.truth.softened_by_ratings() if self.uses_ratings else examples.truth.encoded()
        penalties = np.array([1e-3]) if self.form == "plain" else _PENALTIES
        return RidgeScorer(
            featurisers=self.featurisers,
            covariates=self.covariates,
            design=design,
            scaling=scaling,
            frequencies=frequencies,
            centres=centres,
            coefficients=solve_ridge(basis - centres, targets - targets.mean(axis=0), examples.patients, penalties),
        )

    def seconds_to_fit(self, case_count: int) -> float:
        return 0.005 + (0.0003 * case_count if self.featurisers and self.form != "plain" else 0)


def ridge_basis(matrix: np.ndarray, scaling: Scaling | None, frequencies: np.ndarray | None) -> np.ndarray:
    if scaling is None:
        return matrix
    if frequencies is None:
        return scaling.apply(matrix) / np.sqrt(matrix.shape[1])
    phases = scaling.apply(matrix) @ frequencies
    return np.hstack([np.cos(phases), np.sin(phases)]) / np.sqrt(frequencies.shape[1])


def solve_ridge(matrix: np.ndarray, targets: np.ndarray, patients: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Coefficients for centred data, at the penalty with the least leave-one-patient-out error."""
    is_wide = matrix.shape[0] <= matrix.shape[1]
    powers, vectors = np.linalg.eigh(matrix @ matrix.T if is_wide else matrix.T @ matrix)
    kept = powers > 1e-10 * max(powers[-1], 1e-10)
    powers, vectors = powers[kept], vectors[:, kept]
    left = vectors if is_wide else matrix @ vectors / np.sqrt(powers)
    projected = left.T @ targets

    order = np.argsort(patients, kind="stable")
    _, starts, sizes = np.unique(patients[order], return_index=True, return_counts=True)
    groups = [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]

    def held_out_error(penalty: float) -> float:
        shrink = powers / (powers + penalty)
        residuals = targets - left @ (shrink[:, None] * projected)
        error = 0.0
        for rows in groups:  # (patient, case), for all patients with the same number of cases
            rows = rows[:, :_LARGEST_EXACT_PATIENT]
            own_influence = (left[rows] * shrink) @ left[rows].transpose(0, 2, 1) + 1 / len(matrix)
            error += (np.linalg.solve(np.eye(rows.shape[1]) * (1 + 1e-9) - own_influence, residuals[rows]) ** 2).sum()
        return error

    penalty = min(penalties, key=held_out_error) if len(penalties) > 1 else penalties[0]
    return matrix.T @ (left @ (projected / (powers + penalty)[:, None]))
