"""How long and how fast a network trains, and how that went. This module needs no torch."""

import math
from typing import Literal, Self

from pydantic import Field

from lesionary.store.records import Record


class Schedule(Record):
    epochs: int = Field(ge=1)
    most_steps: int | None = Field(None, ge=1)  # A budget: epochs get shorter until they fit it.
    batch_size: int = Field(ge=1)
    learning_rate: float = Field(gt=0)
    anneals: bool  # Warm up, then follow a cosine to zero, which gets the most from a small budget.
    weight_decay: float = 1e-4
    patience_epochs: int = 20
    optimiser: Literal["adam", "adamw", "sgd"] = "adam"  # SGD has a momentum of 0.9.
    drops_at: tuple[float, ...] = ()  # Shares of the training after which the rate falls to a tenth.
    most_gradient_norm: float | None = None

    def epochs_and_steps(self, sample_count: int) -> tuple[int, int]:
        """The number of epochs, and of steps in each."""
        budget = self.most_steps or math.inf
        epochs = int(min(self.epochs, budget))
        return epochs, int(min(math.ceil(sample_count / self.batch_size), budget / epochs))

    def with_settings(self, epochs: int | None, steps: int | None, batch_size: int | None, rate: float | None) -> Self:
        """Those that the user gave."""
        given = {"epochs": epochs, "most_steps": steps, "batch_size": batch_size, "learning_rate": rate}
        return self.model_copy(update={name: value for name, value in given.items() if value})

    def describe(self) -> str:
        name = {"adam": "Adam", "adamw": "AdamW", "sgd": "SGD"}[self.optimiser]
        budget = f" within {self.most_steps:,} steps" if self.most_steps else ""
        return f"{name} for up to {self.epochs} epochs{budget}"

    def rate_at(self, progress: float) -> float:
        """`progress` runs from just above 0 to just below 1."""
        annealed = min(1, 10 * progress) * (1 + math.cos(math.pi * progress)) / 2 if self.anneals else 1
        return self.learning_rate * annealed * 0.1 ** sum(progress > share for share in self.drops_at)


class TrainingCurve(Record):
    training_loss: tuple[float, ...] = ()
    validation_loss: tuple[float, ...] = ()  # Empty if no patients could be spared.
    kept_epoch: int = 0  # From 1.
