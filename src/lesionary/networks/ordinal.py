"""Losses for three ordered classes: the Unsure Data Model (Wu et al. 2019) and the practices it is compared with.

Labels are 0, 1, 2 for the paper's −1, 0, +1. Pairs of thresholds are (lower, upper).
"""

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, logsigmoid, softplus

from lesionary.networks.densenet import DenseNet3d
from lesionary.networks.training import Trainable

_LEAST_GAP = 1e-3
_REGRESSION_SHARPNESS = 4.0  # Only shapes the probabilities; the classes are cut at ±0.5 whatever it is.


def log_probabilities(score: torch.Tensor, tau: torch.Tensor) -> torch.Tensor:
    """ln P as (case, 3), with P(−1) = σ(τ₋ − f) and P(+1) = σ(f − τ₊). ln P(0) is in a form that cannot underflow."""
    between = logsigmoid(tau[1] - score) + logsigmoid(score - tau[0]) + torch.log(-torch.expm1(tau[0] - tau[1]))
    return torch.stack([logsigmoid(tau[0] - score), between, logsigmoid(score - tau[1])], dim=1)


def _ordered(lower: torch.Tensor, upper: torch.Tensor) -> torch.Tensor:
    """The pair with its gap kept open, by an amount that survives rounding however large the values grow."""
    return torch.stack([lower, torch.maximum(upper, lower + _LEAST_GAP * lower.detach().abs().clamp(min=1))])


class GradedNetwork(Trainable):
    """`forward` returns the three classes' probabilities and a map of the evidence for the last class."""

    outputs = 1

    def __init__(self, channels: int, *, is_small: bool) -> None:
        super().__init__()
        self.body = DenseNet3d(channels, self.outputs, is_small=is_small)
        self.body.to(memory_format=torch.channels_last_3d)

    def forward(self, cubes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        maps = self.body(cubes)
        evidence = maps[:, 0] if self.outputs == 1 else maps[:, 2] - maps[:, 0]
        return self.probabilities(maps.mean(dim=(2, 3, 4))), evidence

    def loss(self, *batch: torch.Tensor) -> torch.Tensor:
        cubes, labels, weights = batch
        outputs = self.body(cubes.contiguous(memory_format=torch.channels_last_3d)).float().mean(dim=(2, 3, 4))
        return (weights * self.case_losses(outputs, labels)).mean()

    def probabilities(self, outputs: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def case_losses(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def thresholds(self) -> dict[str, tuple[float, ...]]:
        return {}


def _between(above_lower: torch.Tensor, above_upper: torch.Tensor) -> torch.Tensor:
    first, last = torch.sigmoid(-above_lower), torch.sigmoid(above_upper)
    return torch.cat([first, (1 - first - last).clamp(min=0), last], dim=1)


class UnsureDataModel(GradedNetwork):
    """Trains at τ = λ + ln ξ + γ. Given no starting values for ln ξ and γ it learns τ alone, as only τ is identifiable.

    With them it is the paper's own form: all are free, and a hinge holds γ above `least_gamma`.
    """

    def __init__(
        self,
        channels: int,
        *,
        is_small: bool,
        log_xi: tuple[float, ...] | None = None,
        least_gamma: tuple[float, ...] | None = None,
    ) -> None:
        super().__init__(channels, is_small=is_small)
        self.lower = nn.Parameter(torch.tensor(-1.0))
        self.gap = nn.Parameter(torch.tensor(2 - _LEAST_GAP).expm1().log())
        self.log_xi = nn.Parameter(
            torch.tensor(log_xi or (0, 0), dtype=torch.float32), requires_grad=log_xi is not None
        )
        self.gamma = nn.Parameter(torch.zeros(2), requires_grad=least_gamma is not None)
        self.least_gamma = least_gamma

    def bare(self) -> torch.Tensor:
        """λ."""
        return _ordered(self.lower, self.lower + softplus(self.gap) + _LEAST_GAP)

    def tau(self) -> torch.Tensor:
        summed = self.bare() + self.log_xi + self.gamma
        return _ordered(summed[0], summed[1])

    def probabilities(self, outputs: torch.Tensor) -> torch.Tensor:
        return _between(outputs - self.tau()[0], outputs - self.tau()[1])

    def case_losses(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        losses = -log_probabilities(outputs[:, 0], self.tau()).gather(1, labels[:, None])[:, 0]
        if self.least_gamma is None:
            return losses
        return losses + torch.relu(self.gamma.new_tensor(self.least_gamma) - self.gamma).sum()

    def thresholds(self) -> dict[str, tuple[float, ...]]:
        pairs = {"tau": self.tau(), "log_xi": self.tau() - self.bare() - self.gamma, "gamma": self.gamma}
        return {name: tuple(pair.tolist()) for name, pair in pairs.items()}


class SoftmaxNetwork(GradedNetwork):
    outputs = 3

    def probabilities(self, outputs: torch.Tensor) -> torch.Tensor:
        return torch.softmax(outputs, dim=1)

    def case_losses(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return cross_entropy(outputs, labels, reduction="none")


class BinaryNetwork(GradedNetwork):
    """For training without the middle class, which it then never predicts."""

    def probabilities(self, outputs: torch.Tensor) -> torch.Tensor:
        return _between(outputs, outputs)

    def case_losses(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return binary_cross_entropy_with_logits(outputs[:, 0], labels / 2, reduction="none")


class RegressionNetwork(GradedNetwork):
    def probabilities(self, outputs: torch.Tensor) -> torch.Tensor:
        return _between(_REGRESSION_SHARPNESS * (outputs + 0.5), _REGRESSION_SHARPNESS * (outputs - 0.5))

    def case_losses(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return (outputs[:, 0] - (labels - 1)) ** 2
