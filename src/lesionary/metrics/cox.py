"""Cox's proportional-hazards model, with Efron's rule for tied times."""

from dataclasses import dataclass

import numpy as np

_MOST_STEPS, _MOST_HALVINGS = 40, 20
_TOLERANCE = 1e-9
_UNBOUNDED_ERROR = 50.0  # Of the log hazard ratio over a column's range: the likelihood is flat out there.


class RiskSets:
    """Who is still at risk at each event. Worked out once, it serves every model of these patients."""

    def __init__(self, times: np.ndarray, events: np.ndarray) -> None:
        self.events = events
        self._latest_first = np.lexsort([events, -times])
        self.failed = self._latest_first[events[self._latest_first]]
        self._ends = np.searchsorted(-times[self._latest_first], -times[self.failed], "right")
        _, starts, self._tie, sizes = np.unique(self._ends, return_index=True, return_inverse=True, return_counts=True)
        self._tie_starts = starts
        self._gone = (np.arange(len(self.failed)) - starts[self._tie]) / sizes[self._tie]
        self._first_event = np.searchsorted(-times[self.failed], -times)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """Of (patient, column) over those at risk, as (event, column). Tied events leave in equal shares."""
        tied = np.add.reduceat(values[self.failed], self._tie_starts)[self._tie]
        return np.cumsum(values[self._latest_first], axis=0)[self._ends - 1] - self._gone[:, None] * tied

    def _hazards(self, log_hazards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hazards = np.exp(np.maximum(log_hazards - log_hazards.max(), -600))
        return hazards, self._sums(hazards[:, None])[:, 0]

    def log_likelihood(self, log_hazards: np.ndarray) -> float:
        hazards, totals = self._hazards(log_hazards)
        return float(np.log(hazards[self.failed] / totals).sum())

    def expected_events(self, log_hazards: np.ndarray) -> np.ndarray:
        """For each patient. Events less these are the martingale residuals."""
        hazards, totals = self._hazards(log_hazards)
        exposure = np.append(np.cumsum(1 / totals[::-1])[::-1], 0)[self._first_event]
        exposure[self.failed] -= np.add.reduceat(self._gone / totals, self._tie_starts)[self._tie]
        return hazards * exposure

    def expected_rows(self, matrix: np.ndarray, log_hazards: np.ndarray) -> np.ndarray:
        """The row that the model expects to fail at each event of `failed`."""
        hazards, totals = self._hazards(log_hazards)
        return self._sums(hazards[:, None] * matrix) / totals[:, None]

    def derivatives(self, matrix: np.ndarray, log_hazards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of the log-likelihood, and the information matrix."""
        expected, rows = self.expected_events(log_hazards), self.expected_rows(matrix, log_hazards)
        return (self.events - expected) @ matrix, (matrix.T * expected) @ matrix - rows.T @ rows


@dataclass(frozen=True)
class CoxFit:
    coefficients: np.ndarray  # Log hazard ratios.
    errors: np.ndarray  # Infinite where the data put no bound on a coefficient.
    drift: np.ndarray  # z-scores of a trend in each coefficient over time (Grambsch and Therneau, on ranks).


def solve_cox(
    matrix: np.ndarray, sets: RiskSets, penalties: np.ndarray | float, offsets: np.ndarray | float = 0.0
) -> np.ndarray:
    """Maximise the log-likelihood less Σ penalty·coefficient²/2, by Newton's method."""
    coefficients = np.zeros(matrix.shape[1])
    if not sets.failed.size:
        return coefficients
    penalties = np.maximum(penalties, np.full(len(coefficients), 1e-12))

    def objective(trial: np.ndarray) -> float:
        return sets.log_likelihood(matrix @ trial + offsets) - float(penalties @ trial**2) / 2

    best = objective(coefficients)
    for _ in range(_MOST_STEPS):
        gradient, information = sets.derivatives(matrix, matrix @ coefficients + offsets)
        step = np.linalg.solve(information + np.diag(penalties), gradient - penalties * coefficients)
        trials = (coefficients + step / 2**halving for halving in range(_MOST_HALVINGS))
        better = next(((trial, value) for trial in trials if (value := objective(trial)) >= best), None)
        if better is None:
            break
        gain, (coefficients, best) = better[1] - best, better
        if gain < _TOLERANCE:
            break
    return coefficients


def fit_cox(matrix: np.ndarray, sets: RiskSets) -> CoxFit:
    """The plain model, for inference. A column that is constant, or follows from earlier ones, gets NaN."""
    coefficients, errors, drift = np.full((3, matrix.shape[1]), np.nan)
    if not sets.failed.size:
        return CoxFit(coefficients, errors, drift)
    ranges = np.ptp(matrix, axis=0)
    scaled = (matrix - matrix.mean(axis=0)) / np.where(ranges > 0, ranges, np.inf)
    kept: list[int] = []
    for column in range(matrix.shape[1]):
        kept += [column] * int(np.linalg.matrix_rank(scaled[:, [*kept, column]], tol=1e-7) > len(kept))
    if kept:
        scaled = scaled[:, kept]
        solved = solve_cox(scaled, sets, 0.0)
        covariance = np.linalg.inv(sets.derivatives(scaled, scaled @ solved)[1] + 1e-10 * np.eye(len(kept)))
        spread = np.sqrt(np.abs(np.diag(covariance)))
        coefficients[kept] = solved / ranges[kept]
        errors[kept] = np.where(spread < _UNBOUNDED_ERROR, spread / ranges[kept], np.inf)
        if (count := len(sets.failed)) > 2:
            residuals = (scaled[sets.failed] - sets.expected_rows(scaled, scaled @ solved)) @ covariance
            ranks = (count - 1) / 2 - np.arange(count)
            drift[kept] = ranks @ residuals / spread * np.sqrt(count / (ranks @ ranks))
    return CoxFit(coefficients, errors, drift)
