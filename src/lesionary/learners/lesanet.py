"""Trains LesaNet or one of its baselines."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from scipy.special import expit

from lesionary.features.context import GRID_CELLS, RegionMaxima
from lesionary.learners.base import FitContext, Insight, Learner
from lesionary.learners.design import Standardising
from lesionary.learners.examples import Examples
from lesionary.learners.lesanet_scorer import LesaNetScorer, Linear, Voters, in_batches, widened
from lesionary.learners.network import FEWEST_PATIENTS_TO_SPARE, spared_fifth, trained_network
from lesionary.networks.schedule import Schedule
from lesionary.targets.tag_head import PAPER_THRESHOLDS, f1_by_threshold, paper_thresholds
from lesionary.targets.tags import TagTarget, TagTruth, TrainingLabels

if TYPE_CHECKING:
    from lesionary.networks.lesanet import LesaNet

Trunk = Literal["frozen", "narrow", "vgg16"]
Objective = Literal["cross-entropy", "warp", "embedding"]

_VGG_STAGES = {
    "narrow": ((8,), (16,), (24,), (32,), (48,)),
    "vgg16": ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512)),
}
_SECONDS_PER_SAMPLE = {"frozen": 0.0004, "narrow": 0.005, "vgg16": 0.4}
_PAPER_CELLS = 5
_FIRST_LOGIT = -2.0  # From 0, a small cohort's few steps leave rare tags at even odds, and each lesion gets dozens.
_PLACE_WEIGHT = 4  # An eighth of the slice then counts as much as a factor of 1.6 in size.


class LesaNetLearner(Learner):
    kind: Literal["lesanet"] = "lesanet"
    uses_gpu: ClassVar[bool] = True
    trunk: Trunk
    schedule: Schedule
    stops_early: bool
    labels: TrainingLabels
    objective: Objective
    is_weighted: bool
    propagates: bool
    mines_hard_examples: bool
    has_triplets: bool

    def fit(self, examples: Examples[TagTruth], context: FitContext) -> LesaNetScorer:
        from lesionary.networks.export import refill_onnx
        from lesionary.networks.training import Batch, Lesson

        truth, target = examples.truth, examples.truth.target
        trained, spared = self._parts(examples, context.seed)
        labels = self.labels.of(truth)
        is_learnt = labels.sum(axis=0) > 0
        values, boxes = (examples.inputs.of(featuriser).values for featuriser in self.featurisers)
        standardising = Standardising.fit(values[trained], damping=0.1) if self.trunk == "frozen" else None
        supervision = self._supervision(labels, boxes, target)

        def inputs_at(cases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            own = standardising.apply(values[cases]) if standardising else values[cases].astype(np.float32)
            return own, boxes[cases, :, 0]

        def batch(cases: np.ndarray, rng: np.random.Generator | None) -> Batch:
            return *inputs_at(cases), *(one[cases] for one in supervision)

        def outputs(network: "LesaNet", cases: np.ndarray, which: int) -> np.ndarray:
            return np.vstack([network.outputs(*inputs_at(rows))[which] for rows in in_batches(cases)])

        def shortfall_of_f1(network: "LesaNet") -> float:
            if self.objective == "embedding":
                voters = Voters(embeddings=outputs(network, trained, 2), labels=labels[trained])
                probabilities = voters.vote(outputs(network, spared, 2))
            else:
                probabilities = widened(expit(outputs(network, spared, 1)), is_learnt)
            f1 = f1_by_threshold(probabilities, truth.take(spared), PAPER_THRESHOLDS).max(axis=0)
            return float(1 - f1.sum() / max(truth.present[spared].any(axis=0).sum(), 1))

        objective = self._objective(labels[trained][:, is_learnt], target.is_ancestor[is_learnt][:, is_learnt])
        build = partial(self._network, values.shape[1], int(is_learnt.sum()), objective)
        lesson = Lesson(batch, trained, np.empty(0, int), shortfall_of_f1 if self.stops_early and spared.size else None)
        network, curve = trained_network(self, examples, context, build, lesson, self.schedule)
        state = {name: tensor.numpy() for name, tensor in network.state_dict().items()}

        def layer(name: str) -> Linear:
            return Linear(weight=state[f"{name}.weight"], bias=state[f"{name}.bias"])

        example = np.zeros((2, *values.shape[2:]), np.float32)
        trunk = None if standardising else network.get_submodule("trunk")
        scorer = LesaNetScorer(
            featurisers=self.featurisers,
            trunk=np.frombuffer(refill_onnx(trunk, example, f"vgg {self.trunk}"), np.uint8) if trunk else None,
            standardising=standardising,
            stage_channels=self._stage_channels,
            cells=self._cells,
            stages=tuple(layer(f"stages.{index}") for index in range(len(self._stage_channels))),
            scores=layer("scores"),
            propagation=layer("propagation"),
            embedding=layer("embedding"),
            is_learnt=is_learnt,
        )
        if self.objective == "embedding":
            embeddings = scorer.embed(examples.inputs.take(trained)).astype(np.float32)
            voters = Voters(embeddings=embeddings, labels=labels[trained][:, is_learnt])
            scorer = scorer.model_copy(update={"voters": voters})
        tuned = paper_thresholds(scorer.score(examples.inputs.take(spared)), truth.take(spared)) if spared.size else {}
        change = scorer.propagation.weight - np.eye(is_learnt.sum(), dtype=np.float32)
        insight = Insight(
            curve=curve,
            thresholds={tag: (threshold,) for tag, threshold in tuned.items()},
            arrays={"propagation": widened(widened(change.T, is_learnt).T, is_learnt)} if self.propagates else {},
        )
        return scorer.model_copy(update={"insight": insight})

    def _parts(self, examples: Examples[TagTruth], seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The cases to train on, and those of the patients who are spared to choose the epoch and the thresholds."""
        is_spared = spared_fifth(examples, seed) & (len(np.unique(examples.patients)) >= FEWEST_PATIENTS_TO_SPARE)
        return np.flatnonzero(~is_spared), np.flatnonzero(is_spared)

    def _supervision(self, labels: np.ndarray, boxes: np.ndarray, target: TagTarget) -> tuple[np.ndarray, np.ndarray]:
        is_learnt = labels.any(axis=0)
        if self.objective != "embedding":
            return labels[:, is_learnt], (labels | target.excluded_by(labels))[:, is_learnt]
        is_coarse = np.array([term.kind in ("body part", None) and not term.parents for term in target.terms])
        measures = np.column_stack([np.log(boxes[:, 0, 0]).mean(axis=1), _PLACE_WEIGHT * boxes[:, 0, 1]])
        return target.with_ancestors(labels)[:, is_coarse], measures.astype(np.float32)

    def _objective(self, labels: np.ndarray, is_ancestor: np.ndarray) -> Callable[..., Any]:
        from lesionary.networks import lesanet

        if self.objective == "embedding":
            return lesanet.embedding_objective
        if self.objective == "warp":
            return lesanet.warp_objective(is_ancestor)
        switches = self.model_dump(include={"is_weighted", "propagates", "mines_hard_examples", "has_triplets"})
        return lesanet.tagging_objective(labels, **switches)

    def _network(self, views: int, tags: int, objective: Callable[..., Any]) -> "LesaNet":
        from lesionary.networks.lesanet import LesaNet, Vgg

        return LesaNet(
            None if self.trunk == "frozen" else Vgg(_VGG_STAGES[self.trunk]),
            self._stage_channels,
            views=views,
            cells=self._cells,
            tags=tags,
            propagates=self.propagates,
            objective=objective,
            first_logit=_FIRST_LOGIT * (self.objective == "cross-entropy"),
        )

    @property
    def _stage_channels(self) -> tuple[int, ...]:
        source = self.featurisers[0]
        if isinstance(source, RegionMaxima):
            return source.stage_channels
        return tuple(widths[-1] for widths in _VGG_STAGES[self.trunk])

    @property
    def _cells(self) -> int:
        return _PAPER_CELLS if self.trunk == "vgg16" else GRID_CELLS

    def seconds_to_fit(self, case_count: int) -> float:
        epochs, steps = self.schedule.epochs_and_steps(round(0.8 * case_count) or 1)
        return 2 + epochs * steps * self.schedule.batch_size * _SECONDS_PER_SAMPLE[self.trunk]
