"""The decision rules of the Unsure Data Model (Wu et al. 2019). Pairs are (lower, upper): the paper's − and +."""

from typing import Self

import numpy as np
from pydantic import Field
from scipy.special import expit

from lesionary.errors import LesionaryError
from lesionary.store.records import Record

Pair = tuple[float, float]


class Offsets(Record):
    """How far a variant moves its thresholds. `kappa` makes it cost-sensitive, `gamma` conservative and aggressive."""

    kappa: float = Field(0.0, ge=0)
    gamma: Pair = (0.0, 0.0)

    def log_xi(self, class_counts: np.ndarray, tau_gap: float) -> Pair:
        """ln ξ± = ±κ·ln(n₀/n±), scaled down if it would take more than half of the unsure band."""
        first, middle, last = np.maximum(class_counts, 1)
        pair = self.kappa * np.array([-np.log(middle / first), np.log(middle / last)])
        if pair[1] - pair[0] > tau_gap / 2:
            pair *= tau_gap / 2 / (pair[1] - pair[0])
        return float(pair[0]), float(pair[1])


class UnsureThresholds(Record):
    """Training sees τ = λ + ln ξ + γ; prediction cuts the score f at the bare λ."""

    tau: Pair
    log_xi: Pair
    gamma: Pair
    bare: Pair  # λ

    @classmethod
    def of(cls, tau: Pair, log_xi: Pair, gamma: Pair) -> Self:
        lower, upper = np.subtract(tau, log_xi) - gamma
        if lower >= upper:
            raise LesionaryError(
                f"These settings leave no room for the middle class (thresholds {lower:.2f} and {upper:.2f}). "
                "Bring gamma_lower and gamma_upper closer together."
            )
        return cls(tau=tau, log_xi=log_xi, gamma=gamma, bare=(lower, upper))

    @property
    def probability_cuts(self) -> Pair:
        """f < λ₋ is P(first) > σ(τ₋ − λ₋), and f > λ₊ is P(last) > σ(λ₊ − τ₊)."""
        return float(expit(self.tau[0] - self.bare[0])), float(expit(self.bare[1] - self.tau[1]))
