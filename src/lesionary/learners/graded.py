"""A 3D DenseNet for three ordered classes, trained with the Unsure Data Model's loss or one of its comparators."""

from typing import TYPE_CHECKING, Literal, cast

import numpy as np
from scipy import ndimage

from lesionary.features.samples import CUBE_SLACK_PX, Cube
from lesionary.images.lesion import Lesion
from lesionary.learners.base import FitContext
from lesionary.learners.examples import Examples, Inputs
from lesionary.learners.network import NetworkLearner, NetworkScorer
from lesionary.learners.reasons import ScoreMap
from lesionary.sampling.augmenting import flip_and_turn, shifted_crop
from lesionary.targets.classes import ClassTruth
from lesionary.targets.unsure import Offsets

if TYPE_CHECKING:
    from lesionary.networks.ordinal import GradedNetwork

Objective = Literal["udm", "softmax", "binary", "regression"]


def _network_input(cubes: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
    cropped = shifted_crop(cubes, CUBE_SLACK_PX, rng)
    return (flip_and_turn(cropped, rng, also_z=True) if rng else cropped) / np.float32(255)


class GradedScorer(NetworkScorer):
    """Scores are the three classes' probabilities."""

    kind: Literal["graded"] = "graded"
    featurisers: tuple[Cube]

    def score(self, inputs: Inputs) -> np.ndarray:
        cubes = inputs.of(self.featurisers[0]).values
        return np.concatenate([self.network(_network_input(cube[None]))[0] for cube in cubes]).astype(float)

    def explain(self, inputs: Inputs, views: list[Lesion], toward: int) -> ScoreMap:
        """The class activation map, summed through the cube and laid on the first view's largest slice."""
        lesion, (cube,) = views[0], self.featurisers
        evidence = self.network(_network_input(inputs.of(cube).values))[1][0].mean(axis=0)
        evidence -= np.mean(self.insight.thresholds.get("tau", 0))  # The middle of the unsure band is neutral.
        cell = cube.side_px * cube.voxel_mm / len(evidence)
        steps = np.array(lesion.spacing_zyx[1:]) / cell
        corner = (len(evidence) - 1) / 2 - lesion.centre_zyx[1:] * steps

        def laid(values: np.ndarray, order: int, mode: str) -> np.ndarray:
            return ndimage.affine_transform(values, steps, corner, lesion.mask.shape[1:], order=order, mode=mode)

        scores = laid(evidence / max(np.abs(evidence).max(), 1e-6), 1, "nearest")
        in_cube = laid(np.ones_like(evidence), 0, "grid-constant") > 0
        return ScoreMap(lesion.largest_slice, np.where(in_cube, scores, np.nan), "Class activation map")


class GradedDenseNet(NetworkLearner):
    kind: Literal["graded"] = "graded"
    featurisers: tuple[Cube]
    objective: Objective
    learnt_offsets: Offsets | None = None  # Which of ln ξ and γ the network learns itself.

    def fit(self, examples: Examples[ClassTruth], context: FitContext) -> GradedScorer:
        class_counts = examples.truth.class_counts
        if self.objective == "binary":
            examples = examples.take(np.flatnonzero(examples.truth.labels != 1))
        cubes = examples.inputs.of(self.featurisers[0]).values
        network, onnx, insight = self._train(
            lambda: self._build(cubes.shape[1], class_counts),
            lambda cases, _, rng: _network_input(cubes[cases], rng),
            1,
            examples,
            context,
        )
        insight = insight.model_copy(update={"thresholds": cast("GradedNetwork", network).thresholds()})
        return GradedScorer(featurisers=self.featurisers, onnx=onnx, insight=insight)

    def _build(self, channels: int, class_counts: np.ndarray) -> "GradedNetwork":
        from lesionary.networks import ordinal

        if self.objective != "udm":
            kinds = {
                "softmax": ordinal.SoftmaxNetwork,
                "binary": ordinal.BinaryNetwork,
                "regression": ordinal.RegressionNetwork,
            }
            return kinds[self.objective](channels, is_small=self.is_small)
        offsets = self.learnt_offsets or Offsets()
        return ordinal.UnsureDataModel(
            channels,
            is_small=self.is_small,
            log_xi=offsets.log_xi(class_counts, tau_gap=2) if offsets.kappa else None,
            least_gamma=offsets.gamma if any(offsets.gamma) else None,
        )

    def seconds_to_fit(self, case_count: int) -> float:
        return self._seconds(case_count, 0.08, 12)
