"""Time to an event: the truth, the answers, and the Decide step from learners' scores to a risk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lesionary.metrics.cox import RiskSets, solve_cox
from lesionary.metrics.survival import risk_table
from lesionary.store.records import Record, array_digest, digest_of
from lesionary.targets.base import Head

_FEWEST_TO_STRATIFY = 5
_SLOPE_PENALTY = 1.0  # A prior SD of 1 for the log hazard ratio of one SD of a score.


@dataclass(frozen=True)
class OutcomeTruth:
    """One row for each patient."""

    times: np.ndarray
    events: np.ndarray  # False is censored.

    @property
    def strata(self) -> np.ndarray:
        """Events are 0. A handful of censored patients are no stratum of their own."""
        return ~self.events * int((~self.events).sum() >= _FEWEST_TO_STRATIFY)

    @property
    def risk_sets(self) -> RiskSets:
        return RiskSets(self.times, self.events)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.times[rows], self.events[rows])

    def digest(self) -> str:
        return digest_of(array_digest(self.times), array_digest(self.events))


@dataclass(frozen=True)
class RiskAnswers:
    risks: np.ndarray  # Higher is worse.
    is_high: np.ndarray
    probabilities: np.ndarray  # Of the event by the horizon; NaN without one.

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.risks[rows], self.is_high[rows], self.probabilities[rows])

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(
            *map(np.concatenate, zip(*((one.risks, one.is_high, one.probabilities) for one in parts), strict=True))
        )

    def columns(self) -> dict[str, np.ndarray]:
        columns = {"risk": self.risks, "risk_group": np.where(self.is_high, "high", "low")}
        return columns | ({} if np.isnan(self.probabilities).all() else {"p_event": self.probabilities})


class Forecast(Record):
    """P(event by the horizon) = 1 − exp(−hazard · exp(slope · (risk − centre)))."""

    horizon: float
    hazard: float
    slope: float
    centre: float

    @classmethod
    def fit(cls, risks: np.ndarray, truth: OutcomeTruth, horizon: float) -> Self:
        """Breslow's baseline hazard, for cross-fitted risks."""
        slope = _slope(risks, truth)[0]
        order, steps = np.argsort(truth.times), np.unique(truth.times[truth.events & (truth.times <= horizon)])
        at_risk, failing = risk_table(truth.times, truth.events, steps)
        totals = np.cumsum(np.exp(slope * (risks - risks.mean()))[order][::-1])[at_risk - 1]
        return cls(horizon=horizon, hazard=(failing / totals).sum(), slope=slope, centre=risks.mean())

    def probabilities(self, risks: np.ndarray) -> np.ndarray:
        return -np.expm1(-self.hazard * np.exp(np.minimum(self.slope * (risks - self.centre), 50)))


class RiskHead(Head):
    weights: tuple[float, ...]  # Of each learner's score.
    centre: float = 0.0
    high_from: float
    forecast: Forecast | None = None

    def answer(self, scores: Sequence[np.ndarray]) -> RiskAnswers:
        risks = np.hstack(scores) @ self.weights - self.centre
        probabilities = self.forecast.probabilities(risks) if self.forecast else np.full(len(risks), np.nan)
        return RiskAnswers(risks, (risks >= self.high_from) & (risks != 0), probabilities)

    @property
    def summary(self) -> dict[str, Any]:
        return {"thresholds": {"high": self.high_from}, "horizon": self.forecast and self.forecast.horizon}


@dataclass(frozen=True)
class RiskPlan:
    """For one learner, or to join two: a score of the images, and then the covariates' log hazard ratio."""

    joins: bool = False
    high_from: float = 0.0  # For one learner.
    horizon: float | None = None

    @property
    def needs_held_out(self) -> bool:
        return self.joins or self.horizon is not None

    @property
    def unfitted(self) -> RiskHead:
        """One learner's score is the risk as it stands."""
        return RiskHead(weights=(1,), high_from=self.high_from)

    def fit(
        self, held_out: Sequence[np.ndarray], truth: OutcomeTruth, patients: np.ndarray, learnt: Mapping[str, Any]
    ) -> RiskHead:
        head = self.unfitted
        if self.joins:
            images, covariates = np.hstack(held_out).T
            slope, z = _slope(images, truth, covariates)
            # The images get weight only as far as the training patients show that they add to the covariates.
            weight = slope * z**2 / (z**2 + 1)
            head = RiskHead(weights=(weight, 1), centre=weight * images.mean(), high_from=0)
        if self.horizon is None:
            return head
        return head.model_copy(update={"forecast": Forecast.fit(head.answer(held_out).risks, truth, self.horizon)})


def _slope(scores: np.ndarray, truth: OutcomeTruth, offsets: np.ndarray | float = 0.0) -> tuple[float, float]:
    """The log hazard ratio of one unit, which is never below 0, and its z-score."""
    spread, sets = scores.std(), truth.risk_sets
    if spread < 1e-12 or not truth.events.any():
        return 0.0, 0.0
    column = ((scores - scores.mean()) / spread)[:, None]
    slope = np.maximum(solve_cox(column, sets, _SLOPE_PENALTY, offsets), 0)
    information = sets.derivatives(column, column @ slope + offsets)[1].item() + _SLOPE_PENALTY
    return slope.item() / spread, slope.item() * np.sqrt(information)
