"""The methods of `tissue`."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from lesionary.engine.encoder import find_backbone
from lesionary.engine.method import Method
from lesionary.errors import LesionaryError
from lesionary.features.tiles import ColourTexture, TilePixels, TileScale
from lesionary.inference.weights import DEFAULT_ENCODER, LIGHT_ENCODER
from lesionary.learners.base import Learner
from lesionary.learners.logistic import Logistic
from lesionary.learners.tile_network import Augmentation, TileFineTuning
from lesionary.networks.schedule import Schedule
from lesionary.sampling.stains import TYPICAL_STAIN_LAB
from lesionary.targets.classes import ClassTarget
from lesionary.targets.deciding import likeliest_rule
from lesionary.targets.head import Direct, HeadPlan
from lesionary.tasks.recipe import NetworkSettings, Recipe, Setting

BASELINE = "colour-texture"
_AUGMENTATION_TEXT = {
    "stain": "flips, quarter turns and random changes to the amount and hue of each stain",
    "jitter": "flips, quarter turns and random hue, blur, noise and contrast",
    "none": "no augmentation",
}


@dataclass(frozen=True)
class TileSetting:
    """What a recipe knows of the images."""

    classes: ClassTarget
    unit: Literal["µm", "px"]
    side: float | None  # Of the table's pictures; once `first_side` has been asked, of every method's tiles.
    has_slides: bool


class TissueRecipe(Recipe):
    is_cheap: ClassVar[bool] = False
    usual_side: ClassVar[float] = 96.0

    mpp: float | None = Field(None, ge=0.05, le=64)
    input_px: int | None = Field(None, ge=32, le=2048)

    def first_side(self, images: TileSetting) -> float:
        """The study's first method settles the side of a tile for all."""
        if self.mpp and images.unit == "px":
            raise LesionaryError("The setting 'mpp' needs images with a scale. Fill the column 'mpp'.")
        side = images.side or self.usual_side
        return self.mpp * (self.input_px or self._usual_input_px(side)) if self.mpp else side

    def scale(self, images: TileSetting) -> TileScale:
        assert images.side is not None
        at_own_mpp = min(max(round(images.side / self.mpp), 32), 2048) if self.mpp else None
        input_px = self.input_px or at_own_mpp or self._usual_input_px(images.side)
        return TileScale(unit=images.unit, side=images.side, input_px=input_px)

    def _usual_input_px(self, side: float) -> int:
        return 96 if side <= 100 else 128

    def _method(self, name: str, text: str, learner: Learner, images: TileSetting) -> Method:
        head = HeadPlan(Direct(kind="probabilities"), likeliest_rule(images.classes))
        return Method(name, text, self.shareable_settings, (learner,), head)


class ColourTextureRecipe(TissueRecipe):
    def method(self, name: str, setting: Setting[TileSetting]) -> Method:
        text = "The colour-and-texture model was a logistic regression on 52 hand-made features of each tile."
        featuriser = ColourTexture(scale=self.scale(setting.target))
        return self._method(name, text, Logistic(featurisers=(featuriser,)), setting.target)


class _NetworkRecipe(NetworkSettings, TissueRecipe):
    schedules: ClassVar[dict[str, Schedule]]
    frozen_shares: ClassVar[dict[str, float]]
    most_stride: ClassVar[int | None]
    is_balanced_by_drawing: ClassVar[bool]
    seconds_per_megapixel: ClassVar[float]

    encoder: str = Field(DEFAULT_ENCODER, min_length=1)
    weights: Path | None = None
    augmentation: Augmentation = "stain"
    normalise: bool | None = False  # None: if the tiles come from slides.
    int8: bool = False
    mixup: float = Field(0, ge=0, le=4)

    def method(self, name: str, setting: Setting[TileSetting]) -> Method:
        images, workspace = setting.target, setting.workspace
        preset = self.preset_on(workspace)
        normalises = images.has_slides if self.normalise is None else self.normalise
        if self.encoder.lower() == "googlenet" and self.weights is None:
            raise LesionaryError("GoogLeNet needs its weights as a local file: --set weights=googlenet.safetensors.")
        backbone = None if self.encoder.lower() == "none" else find_backbone(self.encoder, self.weights, workspace)
        schedule = self.adjusted(self.schedules[preset])
        scale = self.scale(images)
        learner = TileFineTuning(
            featurisers=(TilePixels(scale=scale, stain_reference=TYPICAL_STAIN_LAB if normalises else None),),
            backbone=backbone,
            most_stride=self.most_stride,
            frozen_share=self.frozen_shares[preset] if backbone else 0,
            schedule=schedule,
            augmentation=self.augmentation,
            draws_evenly=self.is_balanced_by_drawing,
            label_smoothing=0.05 * self.is_balanced_by_drawing,
            mixup=self.mixup,
            is_for_int8=self.int8,
            seconds_per_tile=(self.seconds_per_megapixel if backbone else 0.1) * scale.input_px**2 / 1e6,
        )
        network = f"the pretrained network {backbone.name}" if backbone else "a four-layer network with random weights"
        text = (
            f"The method '{name}' took tiles of {scale}"
            + ", after Reinhard colour normalisation of each slide," * normalises
            + f" and trained {network}"
            + f", cut after its last stage of stride {self.most_stride}" * bool(backbone and self.most_stride)
            + f", with the first {learner.frozen_share:.0%} of its layers frozen" * bool(learner.frozen_share)
            + f" ({preset} preset: {schedule.describe()}), with {_AUGMENTATION_TEXT[self.augmentation]}. "
            + f"Pairs of tiles were blended (mixup, α = {self.mixup:g}). " * bool(self.mixup)
            + "Weights were rounded and activations clipped for int8 throughout training. " * self.int8
            + ("Classes were drawn equally often." if self.is_balanced_by_drawing else "The loss had class weights.")
        )
        return self.model_copy(update={"preset": preset, "normalise": normalises})._method(name, text, learner, images)


class AutoRecipe(_NetworkRecipe):
    schedules: ClassVar[dict[str, Schedule]] = {
        preset: Schedule(
            epochs=epochs,
            most_steps=steps,
            batch_size=32,
            learning_rate=1.5e-3,
            anneals=True,
            optimiser="adamw",
            weight_decay=0.02,
        )
        for preset, epochs, steps in (("small", 10, 1000), ("full", 30, 6000))
    }
    frozen_shares: ClassVar[dict[str, float]] = {"small": 0.0, "full": 0.0}
    most_stride, is_balanced_by_drawing, seconds_per_megapixel = 16, True, 0.7

    encoder: str = Field(LIGHT_ENCODER, min_length=1)
    mixup: float = Field(0.3, ge=0, le=4)


class TileCnnRecipe(_NetworkRecipe):
    """Klimov et al. 2021, stage 1."""

    schedules: ClassVar[dict[str, Schedule]] = {
        "small": Schedule(epochs=4, most_steps=200, batch_size=16, learning_rate=1e-3, anneals=True),
        "full": Schedule(epochs=15, batch_size=64, learning_rate=1e-3, anneals=False, optimiser="sgd"),
    }
    frozen_shares: ClassVar[dict[str, float]] = {"small": 0.5, "full": 0.0}
    most_stride, is_balanced_by_drawing, seconds_per_megapixel = None, False, 2.2
    usual_side = 224 * 0.96

    augmentation: Augmentation = "jitter"
    normalise: bool | None = None
    int8: bool = True

    def _usual_input_px(self, side: float) -> int:
        return 224


TISSUE_RECIPES = {"auto": AutoRecipe(), "tile-cnn": TileCnnRecipe(), BASELINE: ColourTextureRecipe()}
