"""Networks that classify many samples of a lesion, which then vote: slices (MCMS-2D) or voxels (V-1D)."""

from typing import Literal

import numpy as np

from lesionary.features.samples import SliceStack, VoxelPatches
from lesionary.images.lesion import Lesion
from lesionary.learners.base import FitContext
from lesionary.learners.examples import Examples, Inputs
from lesionary.learners.network import NetworkLearner, NetworkScorer
from lesionary.learners.reasons import ScoreMap, SliceVotes
from lesionary.sampling.augmenting import flip_and_turn
from lesionary.sampling.channels import Channel, derive_channels
from lesionary.sampling.slices import evenly_spaced_slices
from lesionary.store.records import Record
from lesionary.targets.classes import ClassTruth

_VOXELS_AT_ONCE = 4096


def count_votes(probabilities: np.ndarray) -> np.ndarray:
    """From (sample, class) to each class's share of the votes, followed by each class's mean probability."""
    class_count = probabilities.shape[1]
    votes = class_count - 1 - probabilities[:, ::-1].argmax(axis=1)  # p = 0.5 votes for the positive class.
    means = probabilities.mean(axis=0, dtype=float)
    return np.append(np.bincount(votes, minlength=class_count) / len(votes), means / means.sum())


class SliceChannels(Record):
    channels: tuple[Channel, ...]
    masks_outside: bool

    def of(self, slices: np.ndarray) -> np.ndarray:
        """From (slice, view, [grey, mask], y, x) to (slice, channel, y, x)."""
        derived = derive_channels(slices[:, :, 0].astype(np.float32), self.channels)
        derived = derived * slices[:, :, 1:].astype(np.float32) if self.masks_outside else derived
        return derived.reshape(len(slices), -1, *slices.shape[-2:])


class SliceScorer(NetworkScorer):
    kind: Literal["slice votes"] = "slice votes"
    featurisers: tuple[SliceStack]
    channels: SliceChannels

    def score(self, inputs: Inputs) -> np.ndarray:
        return np.array([count_votes(self._per_slice(case)) for case in inputs.of(self.featurisers[0]).values])

    def explain(self, inputs: Inputs, views: list[Lesion], toward: int) -> SliceVotes:
        (stack,) = self.featurisers
        return SliceVotes(
            evenly_spaced_slices(views[0], stack.slices), self._per_slice(inputs.of(stack).values[0])[:, toward]
        )

    def _per_slice(self, slices: np.ndarray) -> np.ndarray:
        return self.network(self.channels.of(slices))[0]


class SliceVoting(NetworkLearner):
    kind: Literal["slice votes"] = "slice votes"
    featurisers: tuple[SliceStack]
    channels: SliceChannels

    def fit(self, examples: Examples[ClassTruth], context: FitContext) -> SliceScorer:
        from lesionary.networks.sample_classifiers import slice_network

        stacks = examples.inputs.of(self.featurisers[0]).values
        # The small preset derives channels once and turns them; the full one turns the slice and derives them anew.
        derived = np.array([self.channels.of(case).astype(np.float16) for case in stacks]) if self.is_small else None

        def samples_at(cases: np.ndarray, positions: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
            chosen = (stacks if derived is None else derived)[cases, positions]
            chosen = flip_and_turn(chosen, rng) if rng else chosen
            return self.channels.of(chosen) if derived is None else chosen

        sizes = stacks.shape[2] * len(self.channels.channels), len(examples.truth.target.classes)
        _, onnx, insight = self._train(
            lambda: slice_network(*sizes, is_small=self.is_small), samples_at, stacks.shape[1], examples, context
        )
        return SliceScorer(featurisers=self.featurisers, channels=self.channels, onnx=onnx, insight=insight)

    def seconds_to_fit(self, case_count: int) -> float:
        return self._seconds(case_count * self.featurisers[0].slices, 0.014, 0.17)


class VoxelScorer(NetworkScorer):
    kind: Literal["voxel votes"] = "voxel votes"
    featurisers: tuple[VoxelPatches]

    def score(self, inputs: Inputs) -> np.ndarray:
        return np.array([count_votes(self._per_voxel(case)) for case in inputs.of(self.featurisers[0]).values])

    def explain(self, inputs: Inputs, views: list[Lesion], toward: int) -> ScoreMap:
        """Scores every voxel of the first view's largest slice. Views that lie otherwise lend their drawn patches."""
        lesion, (sampler,) = views[0], self.featurisers
        rows, columns = np.nonzero(lesion.mask[lesion.largest_slice])
        voxels = np.column_stack([np.full(len(rows), lesion.largest_slice), rows, columns])
        drawn = inputs.of(sampler).values[0]
        patches = drawn[np.arange(len(voxels)) % len(drawn)]
        for index, view in enumerate(views):
            if np.array_equal(view.mask, lesion.mask):
                patches[:, index] = sampler.patches(view, voxels)
        scores = np.full(lesion.mask.shape[1:], np.nan)
        scores[rows, columns] = 2 * self._per_voxel(patches)[:, toward] - 1
        return ScoreMap(lesion.largest_slice, scores, "Voxel scores")

    def _per_voxel(self, patches: np.ndarray) -> np.ndarray:
        parts = np.array_split(patches, 1 + len(patches) // _VOXELS_AT_ONCE)
        return np.concatenate([self.network(part[:, :, None])[0] for part in parts])


class VoxelVoting(NetworkLearner):
    kind: Literal["voxel votes"] = "voxel votes"
    featurisers: tuple[VoxelPatches]

    def fit(self, examples: Examples[ClassTruth], context: FitContext) -> VoxelScorer:
        from lesionary.networks.sample_classifiers import voxel_network

        patches, side_px = examples.inputs.of(self.featurisers[0]).values, self.featurisers[0].side_px

        def samples_at(cases: np.ndarray, positions: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
            squares = patches[cases, positions].reshape(len(cases), -1, side_px, side_px)
            return (flip_and_turn(squares, rng) if rng else squares).reshape(len(cases), -1, 1, side_px**2)

        sizes = patches.shape[2], side_px**2, len(examples.truth.target.classes)
        _, onnx, insight = self._train(
            lambda: voxel_network(*sizes, is_small=self.is_small), samples_at, patches.shape[1], examples, context
        )
        return VoxelScorer(featurisers=self.featurisers, onnx=onnx, insight=insight)

    def seconds_to_fit(self, case_count: int) -> float:
        return self._seconds(case_count * self.featurisers[0].voxels, 0.008, 0.02)
