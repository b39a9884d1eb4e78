"""Penalised Cox models: of a few covariates, or of many image features."""

from typing import ClassVar, Literal

import numpy as np

from lesionary.learners.base import FitContext, Learner, Scorer
from lesionary.learners.design import Design, Scaling
from lesionary.learners.examples import Examples, Inputs
from lesionary.metrics.cox import RiskSets, solve_cox
from lesionary.store.records import Array
from lesionary.targets.outcome import OutcomeTruth

_COVARIATE_PENALTY = 4.0  # A prior SD of 0.5 for the log hazard ratio of one SD of a column.
_PRIOR_VARIANCE = 9.0  # Of the image features' summed log hazard ratio.


class CoxScorer(Scorer):
    """Scores are 0 for the average training patient."""

    kind: Literal["cox"] = "cox"
    design: Design
    scaling: Scaling
    coefficients: Array

    def score(self, inputs: Inputs) -> np.ndarray:
        return self.scaling.apply(self.design.matrix(self, inputs)) @ self.coefficients[:, None]


class Cox(Learner):
    """On covariates it scores log hazard ratios; on features, standard deviations of its training patients' scores."""

    kind: Literal["cox"] = "cox"
    is_inspected: ClassVar[bool] = True

    def fit(self, examples: Examples[OutcomeTruth], context: FitContext) -> CoxScorer:
        design = Design.fit(self, examples)
        matrix = design.matrix(self, examples.inputs)
        scaling, sets = Scaling.fit(matrix), examples.truth.risk_sets
        scaled = scaling.apply(matrix)
        return CoxScorer(
            featurisers=self.featurisers,
            covariates=self.covariates,
            design=design,
            scaling=scaling,
            coefficients=_solve_wide(scaled, sets) if self.featurisers else solve_cox(scaled, sets, _COVARIATE_PENALTY),
        )

    def seconds_to_fit(self, case_count: int) -> float:
        per_patient = {"slide tiles": 2.5e-4, "score maps": 4e-5}
        return 0.005 + case_count * sum(per_patient[featuriser.kind] for featuriser in self.featurisers)


def _solve_wide(scaled: np.ndarray, sets: RiskSets) -> np.ndarray:
    """One Newton step from no effect, which is stable however few the events are. Nothing is tuned on so few.

    Half of the prior variance is spread over all features, for a diffuse signal. The other half goes to each by its
    chance of being the one that matters, exp(z²/2), for a signal that few features carry.
    """
    if not sets.failed.size:
        return np.zeros(scaled.shape[1])
    expected = sets.expected_events(np.zeros(len(scaled)))
    residuals = sets.events - expected
    evidence = (residuals @ scaled) ** 2 / expected.sum() / 2
    chances = np.exp(evidence - evidence.max())
    priors = _PRIOR_VARIANCE * (chances / chances.sum() + 1 / len(chances)) / 2
    if scaled.shape[0] < scaled.shape[1]:
        kernel = (scaled * priors) @ scaled.T
        coefficients = priors * (np.linalg.solve(expected[:, None] * kernel + np.eye(len(scaled)), residuals) @ scaled)
    else:
        coefficients = np.linalg.solve((scaled.T * expected) @ scaled + np.diag(1 / priors), residuals @ scaled)
    return coefficients / ((scaled @ coefficients).std() or 1)
