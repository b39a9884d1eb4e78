"""The papers' networks for lesions: Zhang et al. 2019 and Wu et al. 2019."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from lesionary.engine.method import Method
from lesionary.features.samples import Cube, SliceStack, VoxelPatches
from lesionary.images.intensity import WINDOW
from lesionary.learners.graded import GradedDenseNet, Objective
from lesionary.learners.voting import SliceChannels, SliceVoting, VoxelVoting
from lesionary.networks.schedule import Schedule
from lesionary.sampling.channels import Channel
from lesionary.targets.classes import ClassTarget
from lesionary.targets.deciding import Cuts, likeliest_rule
from lesionary.targets.head import Direct
from lesionary.tasks.classes.recipe import ClassRecipe, UnsureSettings, UnsureVariant
from lesionary.tasks.recipe import NetworkSettings, Recipe, Setting

# Lists on the command line: raw+lbp, or -1000,400.
_Split = BeforeValidator(
    lambda value: re.split(r"\s*[+,]\s*", value.strip().lower()) if isinstance(value, str) else value
)


class NetworkRecipe(NetworkSettings, ClassRecipe):
    schedules: ClassVar[dict[str, Schedule]]

    early_stopping: bool = True
    class_weights: bool = True
    augment: bool = True
    window_hu: Annotated[tuple[float, float], _Split] = WINDOW["CT"]

    @model_validator(mode="after")
    def _window_rises(self) -> Self:
        if self.window_hu[0] >= self.window_hu[1]:
            raise ValueError("window_hu must run from low to high")
        return self

    def method(self, name: str, setting: Setting[ClassTarget]) -> Method:
        preset = self.preset_on(setting.workspace)
        schedule = self.adjusted(self.schedules[preset])
        training = {
            "is_small": preset == "small",
            "schedule": schedule,
            "stops_early": self.early_stopping,
            "weighs_classes": self.class_weights,
            "augments": self.augment,
        }
        text = (
            f"It was trained from scratch ({preset} preset) with {schedule.describe()}"
            + ", with flips and quarter turns" * self.augment
            + ", with class weights" * self.class_weights
            + ", keeping the epoch with the least loss on a fifth of the training patients (the last epoch if a class "
            "had fewer than 10 patients)" * self.early_stopping
        )
        return self.model_copy(update={"preset": preset})._network(name, setting, training, f"{text}.")

    def _network(
        self, name: str, setting: Setting[ClassTarget], training: dict[str, Any], training_text: str
    ) -> Method:
        raise NotImplementedError


class _VotingRecipe(NetworkRecipe):
    vote: Literal["hard", "soft"] = "hard"

    def _voting(self, name: str, target: ClassTarget, learner: SliceVoting | VoxelVoting, text: str) -> Method:
        link = Direct(kind="hard votes" if self.vote == "hard" else "soft votes")
        return self._method(
            name, target, [f"{text} Its samples decided by {self.vote} vote."], [learner], link, likeliest_rule(target)
        )


class SliceRecipe(_VotingRecipe):
    """MCMS-2D."""

    schedules: ClassVar[dict[str, Schedule]] = {
        "small": Schedule(epochs=30, most_steps=2400, batch_size=32, learning_rate=3e-3, anneals=True),
        "full": Schedule(epochs=30, batch_size=32, learning_rate=1e-3, anneals=False),
    }
    slices: int = Field(10, ge=1, le=200)
    channels: Annotated[tuple[Channel, ...], _Split] = Field(("raw", "lbp"), min_length=1)
    mask_outside: bool = True

    def _network(
        self, name: str, setting: Setting[ClassTarget], training: dict[str, Any], training_text: str
    ) -> Method:
        learner = SliceVoting(
            featurisers=(SliceStack(slices=self.slices, window_hu=self.window_hu),),
            channels=SliceChannels(channels=self.channels, masks_outside=self.mask_outside),
            **training,
        )
        text = (
            f"For {name}, a 2D convolutional network (after Zhang et al. 2019) classified {self.slices} evenly spaced "
            f"slices of 64 × 64 pixels with the channels {', '.join(self.channels)}. {training_text}"
        )
        return self._voting(name, setting.target, learner, text)


class VoxelRecipe(_VotingRecipe):
    """V-1D."""

    schedules: ClassVar[dict[str, Schedule]] = {
        "small": Schedule(epochs=30, most_steps=1500, batch_size=256, learning_rate=3e-3, anneals=True),
        "full": Schedule(epochs=30, batch_size=256, learning_rate=1e-3, anneals=False),
    }
    voxels: int = Field(1000, ge=1, le=100_000)
    patch_px: int = Field(7, ge=3, le=31)

    def _network(
        self, name: str, setting: Setting[ClassTarget], training: dict[str, Any], training_text: str
    ) -> Method:
        patches = VoxelPatches(voxels=self.voxels, side_px=self.patch_px, seed=setting.seed, window_hu=self.window_hu)
        text = (
            f"For {name}, a 1D convolutional network (after Zhang et al. 2019) classified the {self.patch_px} × "
            f"{self.patch_px} neighbourhoods of {self.voxels:,} voxels, drawn by slice area. {training_text}"
        )
        return self._voting(name, setting.target, VoxelVoting(featurisers=(patches,), **training), text)


class DenseNetRecipe(NetworkRecipe):
    schedules: ClassVar[dict[str, Schedule]] = {
        "small": Schedule(epochs=50, most_steps=1500, batch_size=16, learning_rate=5e-3, anneals=True),
        "full": Schedule(epochs=100, batch_size=32, learning_rate=1e-3, anneals=False),
    }
    objective: Objective
    class_weights: bool = False
    cube_px: int = Field(32, ge=16, le=128, multiple_of=8)
    voxel_mm: float = Field(1.0, gt=0)

    def _network(
        self, name: str, setting: Setting[ClassTarget], training: dict[str, Any], training_text: str
    ) -> Method:
        loss = {
            "softmax": "three-way cross-entropy",
            "binary": "binary cross-entropy, without the middle class",
            "regression": "squared error on −1, 0 and 1, cut at ±0.5",
        }[self.objective]
        rule = likeliest_rule(setting.target) if self.objective == "softmax" else Cuts(first_above=0.5, last_above=0.5)
        lines = [self._text(training_text), f"The loss of {name} was {loss}."]
        return self._method(name, setting.target, lines, [self._learner(training)], Direct(kind="probabilities"), rule)

    def _learner(self, training: dict[str, Any]) -> GradedDenseNet:
        cube = Cube(side_px=self.cube_px, voxel_mm=self.voxel_mm, window_hu=self.window_hu)
        return GradedDenseNet(featurisers=(cube,), objective=self.objective, **training)

    def _text(self, training_text: str) -> str:
        return f"A 3D DenseNet scored a cube of {self.cube_px}³ voxels of {self.voxel_mm:g} mm. {training_text}"


class UnsureRecipe(DenseNetRecipe, UnsureSettings):
    variant: UnsureVariant
    offsets_mode: Literal["fixed", "learnt"] = "fixed"

    def _network(
        self, name: str, setting: Setting[ClassTarget], training: dict[str, Any], training_text: str
    ) -> Method:
        # Fixed offsets leave training alone, so the variants have one learner, which the engine then fits once.
        offsets = self.offsets(self.variant)
        is_learnt = self.offsets_mode == "learnt" and self.variant != "udm"
        learner = self._learner(training | {"learnt_offsets": offsets if is_learnt else None})
        lines = [
            self._text(training_text),
            "The Unsure Data Model (after Wu et al. 2019) was trained with a cumulative-logit loss.",
            self.offsets_text(self.variant)
            + " Those offsets were starting values and bounds, learnt with the network." * is_learnt,
        ]
        return self._method(
            name, setting.target, lines, [learner], Direct(kind="probabilities"), "learnt" if is_learnt else offsets
        )


VOTING_RECIPES: dict[str, Recipe] = {"mcms-2d": SliceRecipe(), "voxel-1d": VoxelRecipe()}
DENSENET_RECIPES: dict[str, Recipe] = {
    "udm": UnsureRecipe(objective="udm", variant="udm"),
    "udm-cs": UnsureRecipe(objective="udm", variant="udm-cs"),
    "udm-cs-ca": UnsureRecipe(objective="udm", variant="udm-cs-ca"),
    "softmax": DenseNetRecipe(objective="softmax"),
    "binary": DenseNetRecipe(objective="binary"),
    "regression": DenseNetRecipe(objective="regression"),
}
