"""Fine-tunes a network on labelled tiles."""

from typing import ClassVar, Literal

import numpy as np

from lesionary.inference.tile_classifier import logits_of, softmax
from lesionary.inference.weights import Backbone
from lesionary.learners.base import FitContext, Insight, Learner
from lesionary.learners.examples import Examples, Inputs
from lesionary.learners.network import NetworkScorer, class_weights
from lesionary.networks.schedule import Schedule
from lesionary.sampling.augmenting import flip_and_turn
from lesionary.sampling.stains import jittered, restained
from lesionary.store.records import Array, digest_of
from lesionary.targets.classes import ClassTruth

Augmentation = Literal["stain", "jitter", "none"]


class TileScorer(NetworkScorer):
    kind: Literal["tile network"] = "tile network"
    int8_onnx: Array | None = None

    def score(self, inputs: Inputs) -> np.ndarray:
        return softmax(logits_of(self.network, inputs.of(self.featurisers[0]).values))


class TileFineTuning(Learner):
    """The last epoch is kept: a few patients' tiles would choose an earlier one by luck."""

    kind: Literal["tile network"] = "tile network"
    backbone: Backbone | None  # None is a tiny network that starts from random weights.
    most_stride: int | None
    frozen_share: float
    schedule: Schedule
    augmentation: Augmentation
    # Draw classes equally often, and a patient's tiles of a class by the root of their number; or else weigh the loss.
    draws_evenly: bool
    label_smoothing: float
    seconds_per_tile: float
    uses_gpu: ClassVar[bool] = True

    def fit(self, examples: Examples[ClassTruth], context: FitContext) -> TileScorer:
        from lesionary.networks.export import refill_onnx
        from lesionary.networks.tile_classifier import TileNetwork
        from lesionary.networks.training import Batch, Lesson, train_network

        tiles, labels = examples.inputs.of(self.featurisers[0]).values, examples.truth.labels
        class_count = len(examples.truth.target.classes)
        weights = np.ones(class_count) if self.draws_evenly else class_weights(labels, class_count)
        chances = _even_chances(labels, examples.patients)

        def batch(samples: np.ndarray, rng: np.random.Generator | None) -> Batch:
            assert rng is not None
            samples = rng.choice(len(labels), len(samples), p=chances) if self.draws_evenly else samples
            rgb = tiles[samples]
            if self.augmentation != "none":
                rgb = np.moveaxis(flip_and_turn(np.moveaxis(rgb, -1, 1), rng), 1, -1)
                rgb = restained(rgb, rng) if self.augmentation == "stain" else jittered(rgb, rng)
            return (
                np.ascontiguousarray(rgb),
                labels[samples].astype(np.int64),
                weights[labels[samples]].astype(np.float32),
            )

        def build() -> TileNetwork:
            return TileNetwork(
                self.backbone, class_count, tiles.shape[1], self.most_stride, self.frozen_share, self.label_smoothing
            )

        key = digest_of("checkpoint", context.key_of(self, examples))
        lesson = Lesson(batch, np.arange(len(labels)), np.empty(0, int))
        network, curve = train_network(
            build, lesson, self.schedule, seed=context.seed, device=context.device, cache=context.cache, key=key
        )
        onnx = refill_onnx(network, np.zeros((2, *tiles.shape[1:]), np.uint8), f"{self.key}{class_count}")
        return TileScorer(
            featurisers=self.featurisers, onnx=np.frombuffer(onnx, np.uint8), insight=Insight(curve=curve)
        )

    def seconds_to_fit(self, case_count: int) -> float:
        epochs, steps = self.schedule.epochs_and_steps(case_count)
        return 5 + epochs * steps * self.schedule.batch_size * self.seconds_per_tile


def _even_chances(labels: np.ndarray, patients: np.ndarray) -> np.ndarray:
    groups = np.unique(patients, return_inverse=True)[1] * (labels.max() + 1) + labels
    chances = np.bincount(groups)[groups] ** -0.5
    chances /= np.bincount(labels, chances)[labels]
    return chances / chances.sum()
