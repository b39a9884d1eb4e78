"""The methods of the task `tag`."""

from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from lesionary.engine.encoder import prepare_maps
from lesionary.engine.method import Method
from lesionary.engine.workspace import Workspace
from lesionary.errors import LesionaryError, listed
from lesionary.features.context import BoxMeasures, ContextCrop, ContextEmbedding, Layout, RegionMaxima, Zones
from lesionary.features.radiomics import Radiomics
from lesionary.inference.onnx_network import shared_network
from lesionary.inference.weights import DEFAULT_ENCODER, WIDE_ENCODER
from lesionary.learners.lesanet import LesaNetLearner, Objective, Trunk
from lesionary.learners.tag_ridge import Part, TagRidge
from lesionary.networks.schedule import Schedule
from lesionary.targets.tag_head import TagHeadPlan
from lesionary.targets.tags import TagTarget, TrainingLabels
from lesionary.tasks.recipe import NetworkSettings, Recipe, Setting

_FREQUENCIES = {"small": 768, "full": 3072}
_RIDGE_DEPTHS, _LESANET_DEPTHS = 4, 5  # An encoder's last depth is about photographs, and only adds noise to a ridge.
_POSITIVES_TEXT = {
    "certain": "Only certain tags counted as positive in training.",
    "uncertain": "Certain and uncertain tags counted as positive in training.",
    "all": "Every term that a report mentioned counted as positive in training, even if negated or of another lesion.",
}
_CALIBRATION_TEXT = (
    "Ridge scores were turned into probabilities by Platt scaling with slopes shrunk toward a shared one, and capped "
    "by those of each tag's ancestors. A tag's threshold was half its best F1, and at least 0.2. Both were fitted to "
    "out-of-fold scores from an inner five-fold cross-validation, grouped by patient, of the training data."
)


class TagRecipe(Recipe):
    positives: Literal["certain", "uncertain", "all"] = "uncertain"
    top: int | None = Field(None, ge=1)

    def _lines(self, *own: str) -> str:
        top = f"The {self.top} likeliest tags were taken in place of those above a threshold."
        return "\n".join([*own, _POSITIVES_TEXT[self.positives], *[top] * bool(self.top)])

    def _ridge(
        self, name: str, text: str, parts: list[Part], embedding: ContextEmbedding | None = None, is_plain: bool = True
    ) -> Method:
        labels = TrainingLabels(positives=self.positives)
        learner = TagRidge(
            featurisers=(*(one for part in parts for one in part.featurisers), *filter(None, [embedding])),
            covariates=tuple(one for part in parts for one in part.covariates),
            parts=tuple(parts),
            embedding=embedding,
            is_plain=is_plain,
            labels=labels,
        )
        head = TagHeadPlan(labels, needs_held_out=True, top=self.top)
        return Method(name, self._lines(text, _CALIBRATION_TEXT), self.shareable_settings, (learner,), head)


class ChanceRecipe(TagRecipe):
    def method(self, name: str, setting: Setting[TagTarget]) -> Method:
        return self._ridge(name, "The chance model knew only how common each tag was in training.", [Part()])


class CovariatesRecipe(TagRecipe):
    def method(self, name: str, setting: Setting[TagTarget]) -> Method:
        if not setting.covariates:
            raise LesionaryError("The method 'covariates' needs at least one --covariate.")
        text = f"The covariates model was a ridge regression on {listed(setting.covariates)}."
        return self._ridge(name, text, [Part(covariates=setting.covariates)])


class _EncoderRecipe(TagRecipe):
    encoder: str = Field(WIDE_ENCODER, min_length=1)
    weights: Path | None = None

    @property
    def has_encoder(self) -> bool:
        return self.encoder.lower() != "none"

    def _embedding(self, workspace: Workspace) -> ContextEmbedding | None:
        if not self.has_encoder:
            return None
        name, sha256 = prepare_maps(self.encoder, self.weights, _RIDGE_DEPTHS, workspace)
        return ContextEmbedding(encoder=name, network_sha256=sha256)


class FrozenRecipe(_EncoderRecipe):
    def method(self, name: str, setting: Setting[TagTarget]) -> Method:
        text = "The frozen model was a linear ridge regression on"
        if embedding := self._embedding(setting.workspace):
            text += f" the activations of a pretrained encoder ({embedding.encoder}), averaged over the wide view."
            return self._ridge(name, text, [], embedding)
        text += " the grey levels in a 5 × 5 grid over the wide view; no pretrained weights were used."
        return self._ridge(name, text, [Part(featurisers=(Layout(),))])


class AutoRecipe(_EncoderRecipe):
    preset: Literal["small", "full"] = "small"

    def method(self, name: str, setting: Setting[TagTarget]) -> Method:
        embedding, frequencies = self._embedding(setting.workspace), _FREQUENCIES[self.preset]
        parts = [
            Part(featurisers=(featuriser,), weight=0.3, frequencies=frequencies)
            for featuriser in (Radiomics(), Zones(), Layout())
        ]
        kernels = [
            "approximate Gaussian kernels on the lesion's shape, intensity, rim and texture features, on the grey "
            "levels in rings around it, and on those in a 5 × 5 grid over the wide view"
        ]
        if embedding:
            kernels.append(
                f"a linear kernel on the activations of a frozen pretrained encoder ({embedding.encoder}), averaged "
                "over the lesion's box, the wide view and a 3 × 3 grid"
            )
        if setting.covariates:
            parts.append(Part(covariates=setting.covariates, weight=0.2))
            kernels.append(f"a linear kernel on {listed(setting.covariates)}, whose blanks took the training median")
        text = (
            f"One ridge regression scored all tags, with the sum of {'; and '.join(kernels)}. Its targets were half a "
            "lesion's own tags and half those of the training lesions, weighted by their overlap with them."
        )
        return self._ridge(name, text, parts, embedding, is_plain=False)


def _sgd(**settings: object) -> Schedule:
    return Schedule.model_validate({"optimiser": "sgd", "most_gradient_norm": 10} | settings)


class NetworkRecipe(NetworkSettings, _EncoderRecipe):
    """The paper's baselines, and what LesaNet shares with them."""

    schedules: ClassVar[dict[Trunk, Schedule]] = {
        "frozen": _sgd(epochs=15, most_steps=600, batch_size=128, learning_rate=0.05, anneals=True),
        "narrow": _sgd(epochs=30, most_steps=600, batch_size=32, learning_rate=0.03, anneals=True),
        "vgg16": _sgd(epochs=15, batch_size=128, learning_rate=0.01, anneals=False, drops_at=(2 / 3,)),
    }
    objective: Objective
    encoder: str = Field(DEFAULT_ENCODER, min_length=1)  # A wider one would make every step four times as long.
    early_stopping: bool | None = None  # On for the full preset. The small one anneals, so its last epoch is its best.
    expansion: bool = True
    least_cases: int = Field(1, ge=1)

    def _parts(self) -> dict[str, bool]:
        return dict.fromkeys(["is_weighted", "propagates", "mines_hard_examples", "has_triplets"], False)

    def method(self, name: str, setting: Setting[TagTarget]) -> Method:
        preset = self.preset_on(setting.workspace)
        trunk: Trunk = "vgg16" if preset == "full" else "frozen" if self.has_encoder else "narrow"
        source = self._region_maxima(setting.workspace) if trunk == "frozen" else ContextCrop()
        labels = TrainingLabels(positives=self.positives, expands=self.expansion, least_cases=self.least_cases)
        learner = LesaNetLearner(
            featurisers=(source, BoxMeasures()),
            trunk=trunk,
            schedule=self.adjusted(self.schedules[trunk]),
            stops_early=preset == "full" if self.early_stopping is None else self.early_stopping,
            labels=labels,
            objective=self.objective,
            **self._parts(),
        )
        settings = self.model_copy(update={"preset": preset}).shareable_settings
        head = TagHeadPlan(labels, needs_held_out=False, top=self.top)
        return Method(name, self._lines(*self._text(name, learner)), settings, (learner,), head)

    def _region_maxima(self, workspace: Workspace) -> RegionMaxima:
        name, sha256 = prepare_maps(self.encoder, self.weights, _LESANET_DEPTHS, workspace)
        network = shared_network(workspace.cache, sha256)
        maps = network(np.zeros((1, *network.input_shape[1:]), np.float32))
        return RegionMaxima(encoder=name, network_sha256=sha256, stage_channels=tuple(one.shape[1] for one in maps))

    def _text(self, name: str, learner: LesaNetLearner) -> list[str]:
        source, schedule = learner.featurisers[0], learner.schedule
        trunk = "VGG-16 with batch norm" if learner.trunk == "vgg16" else "a narrow five-layer VGG (small preset)"
        trunk += ", trained from scratch"
        if isinstance(source, RegionMaxima):
            trunk = f"a frozen pretrained {source.encoder} (small preset; the paper trains VGG-16)"
        losses = {
            "cross-entropy": f"{'weighted ' * learner.is_weighted}cross-entropy",
            "warp": "the WARP ranking loss",
            "embedding": "triplets of coarse body part, size and place, and predicted by a vote of five neighbours",
        }
        parts = [
            losses[self.objective],
            *["a score propagation layer"] * learner.propagates,
            *["relational hard example mining"] * learner.mines_hard_examples,
            *["a triplet loss"] * learner.has_triplets,
            *["only each lesion's most specific tags"] * (not self.expansion),
            *[f"only the tags of at least {self.least_cases} training lesions"] * (self.least_cases > 1),
        ]
        return [
            f"A multiscale network (after Yan et al. 2019) max-pooled the stages of {trunk} over the lesion's box and "
            f"the wide view. It was trained by {schedule.describe()} on four fifths of the training "
            f"patients; the others chose {'the epoch and ' * learner.stops_early}each tag's threshold by F1 (0.5 for "
            "a tag that they lacked, and for all tags with fewer than 10 patients).",
            f"For {name}, it learnt with {listed(parts)}.",
        ]


class LesaNetRecipe(NetworkRecipe):
    class_weights: bool = True
    propagation: bool = True
    hard_examples: bool = True
    triplets: bool = True

    def _parts(self) -> dict[str, bool]:
        switches = self.class_weights, self.propagation, self.hard_examples, self.triplets
        return dict(zip(super()._parts(), switches, strict=True))


class PlainRecipe(NetworkRecipe):
    class_weights: bool = True

    def _parts(self) -> dict[str, bool]:
        return super()._parts() | {"is_weighted": self.class_weights}


TAG_RECIPES: dict[str, Recipe] = {
    "auto": AutoRecipe(),
    "frozen": FrozenRecipe(),
    "chance": ChanceRecipe(),
    "covariates": CovariatesRecipe(),
    "lesanet": LesaNetRecipe(objective="cross-entropy"),
    "plain": PlainRecipe(objective="cross-entropy"),
    "warp": NetworkRecipe(objective="warp"),
    "lesion-embedding": NetworkRecipe(objective="embedding"),
}
