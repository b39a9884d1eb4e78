"""The methods of `detect`."""

from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field

from lesionary.engine.encoder import find_backbone
from lesionary.engine.method import Method
from lesionary.features.fields import Fields
from lesionary.inference.weights import LIGHT_ENCODER, Backbone
from lesionary.learners.detection.base import DetectorLearner
from lesionary.learners.detection.centres import CentreLearner
from lesionary.learners.detection.crops import Augmentation
from lesionary.learners.detection.faster_rcnn import WINDOW_PX, FasterRcnnLearner
from lesionary.networks.schedule import Schedule
from lesionary.targets.boxes import BoxHeadPlan
from lesionary.tasks.recipe import Recipe, Setting

_PAPER_ENCODER = "inception_resnet_v2.tf_in1k"
_UNTRAINED_ARCHITECTURE = "mobilenetv3_small_100"
_STEPS_A_CHECKPOINT = 100
_PAPER_DROPS = (900_000, 1_200_000)
_VARIED = Augmentation(on_objects=0.5, jitter=0.3, zoom=0.5, turns=True, restains=True, cuts=True)


class DetectorRecipe(Recipe):
    is_cheap: ClassVar[bool] = False
    usual_threshold: ClassVar[float | None] = None

    preset: Literal["small", "full"] | None = None  # Small on a CPU, full on a GPU.
    encoder: str | None = None
    weights: Path | None = None
    steps: int | None = Field(None, ge=1, le=10_000_000)
    learning_rate: float | None = Field(None, gt=0)
    threshold: float | None = Field(None, ge=0.05, lt=1)
    hard_negatives: bool = False
    per_stain: bool = False

    def method(self, name: str, setting: Setting[int]) -> Method:
        """The setting's target is the number of annotated patients."""
        preset = self.preset or ("small" if setting.workspace.device == "cpu" else "full")
        encoder = self.encoder or self._default_encoder(preset == "small")
        if is_untrained := encoder.lower() == "none":
            backbone = Backbone(name=_UNTRAINED_ARCHITECTURE)
        else:
            backbone = find_backbone(encoder, self.weights, setting.workspace)
        shared = {"featurisers": (Fields(),), "per_stain": self.per_stain, "mines_hard_negatives": self.hard_negatives}
        learner, text = self._learner(preset == "small", setting.target, shared | {"backbone": backbone})
        start = "from random weights" if is_untrained else "from pretrained weights"
        lines = [
            f"For {name}, {text} Its backbone was {backbone.name}, trained {start} for "
            f"{learner.schedule.most_steps:,} steps ({preset} preset)"
            + ", once for each stain" * self.per_stain
            + ", and again with its false positives in the training images as a class of their own"
            * self.hard_negatives
            + ".",
            f"The score threshold was fixed at {self.threshold:g}."
            if self.threshold
            else "The score threshold was the one with the best smoothed F1 on validation data that the network had "
            "not trained on"
            + f", with a mild preference for {self.usual_threshold}" * bool(self.usual_threshold)
            + ".",
        ]
        settings = self.model_copy(update={"preset": preset, "encoder": encoder}).shareable_settings
        return Method(name, "\n".join(lines), settings, (learner,), BoxHeadPlan(self.threshold, self.usual_threshold))

    def _schedule(self, steps: int, learning_rate: float, **others: Any) -> Schedule:
        steps = self.steps or steps
        return Schedule(
            epochs=min(-(-steps // _STEPS_A_CHECKPOINT), 100),
            most_steps=steps,
            learning_rate=self.learning_rate or learning_rate,
            **{"anneals": True, "optimiser": "adamw", "weight_decay": 0.05} | others,
        )

    def _default_encoder(self, is_small: bool) -> str:
        return LIGHT_ENCODER

    def _learner(self, is_small: bool, patient_count: int, shared: dict[str, Any]) -> tuple[DetectorLearner, str]:
        raise NotImplementedError


class CentreRecipe(DetectorRecipe):
    usual_threshold: ClassVar[float] = 0.6

    object_px: float | None = Field(None, ge=16, le=256)
    views: int | None = Field(None, ge=1, le=8)

    def _learner(self, is_small: bool, patient_count: int, shared: dict[str, Any]) -> tuple[DetectorLearner, str]:
        steps = min(1000 + 200 * (patient_count // 4), 2400)  # More patients show more variety.
        learner = CentreLearner(
            schedule=self._schedule(steps if is_small else 6000, 1.5e-3, batch_size=6 if is_small else 16),
            augmentation=_VARIED,
            step_seconds=0.1 if is_small else 0.27,
            object_px=self.object_px,
            views=self.views,
            **shared,
        )
        return learner, (
            "a convolutional network mapped the objects' centres and sizes, at a scale set by the sizes of the "
            "training objects, with random turns, zooms and changes of stain."
        )


class FasterRcnnRecipe(DetectorRecipe):
    window_um: float = Field(2000, ge=100)
    overlap: float = Field(0.1, ge=0, le=0.75)
    jitter: float = Field(0.25, ge=0, le=0.5)

    def _default_encoder(self, is_small: bool) -> str:
        return LIGHT_ENCODER if is_small else _PAPER_ENCODER

    def _learner(self, is_small: bool, patient_count: int, shared: dict[str, Any]) -> tuple[DetectorLearner, str]:
        if is_small:
            schedule = self._schedule(800, 1e-3, batch_size=6, most_gradient_norm=10)
            sizes = {"training_px": 160, "anchor_px": 128, "proposals": 100, "step_seconds": 0.17}
            # A part of a window shows little background, and a light backbone knows little of stains.
            augmentation = _VARIED.model_copy(update={"on_objects": 0.7, "jitter": self.jitter})
        else:
            drops_at = tuple(step / (self.steps or 20_000) for step in _PAPER_DROPS)
            as_published = {"anneals": False, "optimiser": "sgd", "weight_decay": 0, "drops_at": drops_at}
            schedule = self._schedule(20_000, 3e-4, batch_size=1, most_gradient_norm=10, **as_published)
            sizes = {"training_px": WINDOW_PX, "anchor_px": 256, "proposals": 300, "step_seconds": 25}
            augmentation = Augmentation(jitter=self.jitter)
        learner = FasterRcnnLearner(
            schedule=schedule,
            augmentation=augmentation,
            window_um=self.window_um,
            overlap=self.overlap,
            **sizes | shared,
        )
        windows = "turned, zoomed and restained windows, most of them" if is_small else "flipped windows"
        return learner, (
            f"Faster R-CNN (after Kawazoe et al. 2018) learnt from {windows} on the annotated objects, and "
            f"searched windows of {self.window_um:,g} µm with {self.overlap:.0%} overlap, whose boxes were merged by "
            "the paper's rules (without a scale, the median object was taken as 200 µm wide)."
        )


DETECTION_RECIPES: dict[str, Recipe] = {"auto": CentreRecipe(), "faster-rcnn": FasterRcnnRecipe()}
