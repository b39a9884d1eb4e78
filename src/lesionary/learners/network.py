"""What the learners that train a network share."""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from lesionary.cohort.folds import assign_folds, patients_per_stratum
from lesionary.inference.onnx_network import OnnxNetwork
from lesionary.learners.base import FitContext, Insight, Learner, Scorer
from lesionary.learners.examples import Examples
from lesionary.networks.schedule import Schedule, TrainingCurve
from lesionary.store.records import Array, digest_of
from lesionary.targets.classes import ClassTruth

if TYPE_CHECKING:
    from lesionary.networks.training import Lesson, Trainable

_VALIDATION_FOLDS = 5
FEWEST_PATIENTS_TO_SPARE = 10  # In the rarest class. With fewer, one or two patients would choose the epoch.


class NetworkScorer(Scorer):
    onnx: Array  # The file's bytes.

    @property
    def network(self) -> OnnxNetwork:
        return loaded_network(self.onnx.tobytes())


@lru_cache(maxsize=1)
def loaded_network(content: bytes) -> OnnxNetwork:
    return OnnxNetwork(content)


def trained_network(
    learner: Learner,
    examples: Examples,
    context: FitContext,
    build: Callable[[], "Trainable"],
    lesson: "Lesson",
    schedule: Schedule,
) -> tuple["Trainable", TrainingCurve]:
    """The learner and its examples name the checkpoint."""
    from lesionary.networks.training import train_network

    key = digest_of("checkpoint", context.key_of(learner, examples))
    return train_network(
        build, lesson, schedule, seed=context.seed, device=context.device, cache=context.cache, key=key
    )


def spared_fifth(examples: Examples, seed: int) -> np.ndarray:
    """For each case, whether its patient is spared from training to choose the epoch."""
    return assign_folds(examples.patients, examples.truth.strata, _VALIDATION_FOLDS, np.random.default_rng(seed)) == 0


class NetworkLearner(Learner):
    is_small: bool
    schedule: Schedule
    stops_early: bool
    weighs_classes: bool
    augments: bool
    uses_gpu: ClassVar[bool] = True

    def _train(
        self,
        build: Callable[[], "Trainable"],
        samples_at: Callable[[np.ndarray, np.ndarray, np.random.Generator | None], np.ndarray],
        samples_per_case: int,
        examples: Examples[ClassTruth],
        context: FitContext,
    ) -> tuple["Trainable", np.ndarray, Insight]:
        """Return the network, its ONNX bytes and its curve. `samples_at(cases, positions, rng)` makes a batch."""
        from lesionary.networks.export import refill_onnx
        from lesionary.networks.training import Batch, Lesson

        labels = examples.truth.labels
        is_spared = np.zeros(len(labels), bool)
        patient_counts = patients_per_stratum(examples.patients, labels)
        if self.stops_early and patient_counts[patient_counts > 0].min() >= FEWEST_PATIENTS_TO_SPARE:
            is_spared = spared_fifth(examples, context.seed)
        weights = (
            class_weights(labels[~is_spared], labels.max() + 1) if self.weighs_classes else np.ones(labels.max() + 1)
        )

        def batch(samples: np.ndarray, rng: np.random.Generator | None) -> Batch:
            cases, positions = np.divmod(samples, samples_per_case)
            inputs = samples_at(cases, positions, rng if self.augments else None).astype(np.float32, copy=False)
            return inputs, labels[cases].astype(np.int64), weights[labels[cases]].astype(np.float32)

        is_validation = is_spared.repeat(samples_per_case)
        lesson = Lesson(batch, np.flatnonzero(~is_validation), np.flatnonzero(is_validation))
        network, curve = trained_network(self, examples, context, build, lesson, self.schedule)
        onnx = refill_onnx(network, batch(np.zeros(2, int), None)[0], f"{self.key}{examples.truth.target.key}")
        return network, np.frombuffer(onnx, np.uint8), Insight(curve=curve)

    def _seconds(self, sample_count: int, small_step_s: float, full_step_s: float) -> float:
        epochs, steps = self.schedule.epochs_and_steps(round(0.8 * sample_count) or 1)
        return 1 + epochs * steps * (small_step_s if self.is_small else full_step_s)


def class_weights(labels: np.ndarray, class_count: int) -> np.ndarray:
    """w(c) = N / (K·N_c), which gives every class the same total weight."""
    counts = np.bincount(labels, minlength=class_count)
    return len(labels) / (np.count_nonzero(counts) * np.maximum(counts, 1))
