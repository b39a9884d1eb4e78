"""Fine-tunes a network on labelled tiles."""

from typing import ClassVar, Literal

import numpy as np
from scipy.special import softmax

from lesionary.inference.tile_classifier import logits_of
from lesionary.inference.weights import Backbone
from lesionary.learners.base import FitContext, Insight, Learner
from lesionary.learners.examples import Examples, Inputs
from lesionary.learners.network import NetworkScorer, class_weights, trained_network
from lesionary.networks.schedule import Schedule
from lesionary.sampling.augmenting import flip_and_turn
from lesionary.sampling.stains import jittered, restained
from lesionary.store.records import Array
from lesionary.targets.classes import ClassTruth

Augmentation = Literal["stain", "jitter", "none"]
_TILES_FOR_LIMITS = 32


class TileScorer(NetworkScorer):
    kind: Literal["tile network"] = "tile network"
    int8_onnx: Array | None = None

    def score(self, inputs: Inputs) -> np.ndarray:
        return softmax(logits_of(self.network, inputs.of(self.featurisers[0]).values), axis=1)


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
    mixup: float = 0.0  # α of the blends of two tiles and their labels (Zhang et al. 2018).
    is_for_int8: bool = False
    seconds_per_tile: float
    uses_gpu: ClassVar[bool] = True

    def fit(self, examples: Examples[ClassTruth], context: FitContext) -> TileScorer:
        from lesionary.networks.export import to_onnx
        from lesionary.networks.int8_training import limit_to_int8, settle_weights
        from lesionary.networks.tile_classifier import TileNetwork
        from lesionary.networks.training import Batch, Lesson

        tiles, labels = examples.inputs.of(self.featurisers[0]).values, examples.truth.labels
        class_count, chances = len(examples.truth.target.classes), _even_chances(labels, examples.patients)
        target_of_class = np.eye(class_count) * (1 - self.label_smoothing) + self.label_smoothing / class_count
        target_of_class *= 1 if self.draws_evenly else class_weights(labels, class_count)[:, None]

        def batch(samples: np.ndarray, rng: np.random.Generator | None) -> Batch:
            assert rng is not None
            samples = rng.choice(len(labels), len(samples), p=chances) if self.draws_evenly else samples
            rgb, targets = tiles[samples], target_of_class[labels[samples]].astype(np.float32)
            if self.augmentation != "none":
                rgb = np.moveaxis(flip_and_turn(np.moveaxis(rgb, -1, 1), rng), 1, -1)
                rgb = restained(rgb, rng) if self.augmentation == "stain" else jittered(rgb, rng)
            if self.mixup:
                shares = rng.beta(self.mixup, self.mixup, len(rgb)).astype(np.float32)
                rgb, targets = _mixed(rgb, shares), _mixed(targets, shares)
            return np.ascontiguousarray(rgb), targets

        def build() -> TileNetwork:
            network = TileNetwork(self.backbone, class_count, tiles.shape[1], self.most_stride, self.frozen_share)
            if self.is_for_int8:
                rng = np.random.default_rng(context.seed)
                limit_to_int8(network.train(), batch(rng.integers(len(labels), size=_TILES_FOR_LIMITS), rng)[0])
            return network

        lesson = Lesson(batch, np.arange(len(labels)), np.empty(0, int))
        network, curve = trained_network(self, examples, context, build, lesson, self.schedule)
        settle_weights(network)
        onnx = to_onnx(network, np.zeros((2, *tiles.shape[1:]), np.uint8))
        return TileScorer(
            featurisers=self.featurisers, onnx=np.frombuffer(onnx, np.uint8), insight=Insight(curve=curve)
        )

    def seconds_to_fit(self, case_count: int) -> float:
        epochs, steps = self.schedule.epochs_and_steps(case_count)
        return 5 + epochs * steps * self.schedule.batch_size * self.seconds_per_tile


def _mixed(rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each row's share of itself, and the rest of the row before."""
    shares = shares.reshape(-1, *[1] * (rows.ndim - 1))
    return shares * rows + (1 - shares) * np.roll(rows, 1, axis=0)


def _even_chances(labels: np.ndarray, patients: np.ndarray) -> np.ndarray:
    groups = np.unique(patients, return_inverse=True)[1] * (labels.max() + 1) + labels
    chances = np.bincount(groups)[groups] ** -0.5
    chances /= np.bincount(labels, chances)[labels]
    return chances / chances.sum()
