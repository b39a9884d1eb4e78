"""The methods of `risk`."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from pydantic import Field

from lesionary.engine.encoder import find_backbone
from lesionary.engine.method import Method
from lesionary.errors import LesionaryError, listed
from lesionary.features.score_maps import MapFeatures
from lesionary.features.tile_bags import SlideTiles
from lesionary.features.tiles import TilePixels
from lesionary.learners.base import Learner
from lesionary.learners.cox import Cox
from lesionary.learners.three_stage.learner import ThreeStage
from lesionary.learners.three_stage.models import MODEL_NAMES
from lesionary.learners.three_stage.slide_model import ENSEMBLE, JOINT, Search
from lesionary.learners.tile_network import Augmentation, TileFineTuning
from lesionary.networks.schedule import Schedule
from lesionary.targets.outcome import RiskPlan
from lesionary.tasks.recipe import Recipe, Setting
from lesionary.tasks.risk.compartments import TissueSorter
from lesionary.tasks.risk.model import ImageKind
from lesionary.tasks.slides.settings import SlideSettings, tiles_sentence

_COVARIATES_TEXT = (
    "The covariates ({}) went into a ridge-penalised Cox model, with text as categories and blanks set to the "
    "training median. A measurement that was blank in three or more patients also got a column that says so."
)
_JOINING_TEXT = (
    "The image score was added to its log hazard ratio with a weight fitted on cross-fitted scores of the training "
    "patients, never below 0 and shrunk by z²/(z² + 1)."
)
_MAPS_TEXT = "Each map gave 75 features of the distribution and clustering of each of its scores ({})."


@dataclass(frozen=True)
class RiskSetting:
    """What a recipe knows of the study."""

    kind: ImageKind | None
    mpp: float | None  # The usual one of the slides, if they have a scale.
    uses_outlines: bool
    compartments: tuple[str, ...]
    tissue: TissueSorter | None
    horizon: float | None


def images_alone(name: str) -> str:
    """The name of a method's part that does without the covariates."""
    return f"{name} (images alone)"


class TableRecipe(Recipe):
    uses_covariates: bool

    def method(self, name: str, setting: Setting[RiskSetting]) -> Method:
        covariates = setting.covariates if self.uses_covariates else ()
        if self.uses_covariates and not covariates:
            raise LesionaryError("The method 'covariates' needs --covariate COLUMN.")
        text = _COVARIATES_TEXT.format(listed(covariates)) if covariates else "Chance gave all patients one risk."
        head = RiskPlan(horizon=setting.target.horizon)
        return Method(name, text, self.shareable_settings, (Cox(covariates=covariates),), head)


class ImageRecipe(SlideSettings):
    """`method` leaves the covariates out, and `with_covariates` adds them."""

    shap: bool = True
    umap: bool = True

    def _method(self, name: str, lines: list[str], learner: Learner, head: RiskPlan) -> Method:
        return Method(name, "\n".join(lines), self.shareable_settings, (learner,), head)


def with_covariates(alone: Method, setting: Setting[RiskSetting]) -> Method:
    return replace(
        alone,
        description="\n".join([alone.description, _COVARIATES_TEXT.format(listed(setting.covariates)), _JOINING_TEXT]),
        learners=(*alone.learners, Cox(covariates=setting.covariates)),
        head=RiskPlan(joins=True, horizon=setting.target.horizon),
    )


class AutoRecipe(ImageRecipe):
    mpp: float | None = Field(None, ge=0.05, le=64)

    def method(self, name: str, setting: Setting[RiskSetting]) -> Method:
        study = setting.target
        if study.kind is None:
            return TableRecipe(uses_covariates=True).method(name, setting)
        if study.kind == "score maps":
            source: MapFeatures | SlideTiles = MapFeatures(compartments=study.compartments, keeps_slides=False)
            lines = [_MAPS_TEXT.format(listed(study.compartments))]
        else:
            if self.mpp and not study.mpp:
                raise LesionaryError("The setting 'mpp' needs slides with a scale. Fill the column 'mpp'.")
            tile = self.tile_featuriser(self.mpp or study.mpp, setting.workspace)
            source = SlideTiles(tile=tile, most_tiles=self.most_tiles, uses_outlines=study.uses_outlines)
            lines = [tiles_sentence(source), "Each feature was pooled to its mean and its two tails over the tiles."]
        lines.append(
            f"The method '{name}' averaged the features of a patient's slides and took one Newton step of a "
            "ridge-penalised Cox model, with weaker penalties on features that went with the training outcomes."
        )
        return self._method(name, lines, Cox(featurisers=(source,)), RiskPlan(horizon=study.horizon))


class ThreeStageRecipe(ImageRecipe):
    """Klimov et al. 2021."""

    is_cheap: ClassVar[bool] = False

    preset: Literal["small", "full"] = "small"
    group: str | None = None
    classifier: str | None = None
    t_cut: float | None = Field(None, ge=0, le=100)
    tile_confidence: float | None = Field(None, ge=0, le=1)
    fine_tune: bool = False
    epochs: int | None = Field(None, ge=1)
    steps: int | None = Field(None, ge=1)
    augmentation: Augmentation = "jitter"

    def method(self, name: str, setting: Setting[RiskSetting]) -> Method:
        study, is_full = setting.target, self.preset == "full"
        if study.kind is None:
            raise LesionaryError("three-stage needs a column 'image' or 'score_map'. Without one, use --method auto.")
        network = None
        if study.kind == "score maps":
            source: MapFeatures | SlideTiles = MapFeatures(compartments=study.compartments, keeps_slides=True)
            lines = ["The score maps were made elsewhere, so the validation does not cover their making."]
        else:
            source = self._tiles(setting)
            network = self._network(source, setting) if self.fine_tune else None
            lines = [
                tiles_sentence(source),
                f"Tiles that a tissue model called {' or '.join(study.compartments)} with a probability of at least "
                f"{source.confidence:g} were kept. For each of these compartments, "
                + (f"a fine-tuned network ({network.schedule.describe()})" if network else "a logistic regression")
                + " learnt the patient's outcome from each tile, with patients and outcomes weighted equally. "
                "Training patients' maps were cross-fitted, and others got the mean of the inner folds' models.",
            ]
        groups = [*study.compartments, JOINT, ENSEMBLE]
        for key, value, known in ("group", self.group, groups), ("classifier", self.classifier, MODEL_NAMES):
            if value is not None and value not in known:
                raise LesionaryError(f"There is no {key} '{value}'. Choose from: {listed(known)}.")
        search = Search(group=self.group, model=self.classifier, cut=self.t_cut, trees=200 if is_full else 50)
        learner = ThreeStage(featurisers=(source,), search=search, inner_folds=10 if is_full else 3, network=network)
        lines += [
            _MAPS_TEXT.format(listed(study.compartments)),
            f"The method '{name}' (Klimov et al. 2021) imputed them by chained equations and filtered them by Welch's "
            "t-score. " + self._choices(learner.inner_folds, groups),
            "A patient's risk was the highest probability among the slides, and high from 0.5.",
        ]
        return self._method(name, lines, learner, RiskPlan(high_from=0.5, horizon=study.horizon))

    def _choices(self, inner_folds: int, groups: list[str]) -> str:
        choices = {
            "the cut": (self.t_cut, "among 5"),
            "the classifier": (self.classifier, "among 18"),
            "the features": (self.group, f"among {listed(groups)}"),
        }
        fixed = [f"{what} ({value})" for what, (value, _) in choices.items() if value is not None]
        chosen = [f"{what} ({among})" for what, (value, among) in choices.items() if value is None]
        sentences = [f"The C-index over {inner_folds} inner folds chose {listed(chosen)}."] * bool(chosen)
        return " ".join(sentences + [f"We fixed {listed(fixed)} beforehand."] * bool(fixed))

    def _tiles(self, setting: Setting[RiskSetting]) -> SlideTiles:
        study = setting.target
        if study.tissue is None:
            raise LesionaryError(
                "three-stage on slides needs --tissue-model DIR/model (from 'lesionary train --task tissue') and "
                "--compartments, as in tumor,stroma. The method auto needs neither."
            )
        if study.tissue.scale.unit != (unit := "µm" if study.mpp else "px"):
            raise LesionaryError(
                f"The tissue model measures in {study.tissue.scale.unit} and these slides in {unit}. Check 'mpp'."
            )
        return SlideTiles(
            tile=self.tile_featuriser(study.mpp, setting.workspace, side=study.tissue.scale.side),
            most_tiles=self.most_tiles,
            uses_outlines=study.uses_outlines,
            compartments=study.compartments,
            tissue_model_key=study.tissue.key,
            confidence=study.tissue.usual_confidence if self.tile_confidence is None else self.tile_confidence,
            keeps_pixels=self.fine_tune,
        )

    def _network(self, tiles: SlideTiles, setting: Setting[RiskSetting]) -> TileFineTuning:
        is_full, is_tiny = self.preset == "full", self.encoder.lower() == "none"
        schedule = (
            Schedule(epochs=15, batch_size=64, learning_rate=1e-3, anneals=False, optimiser="sgd")
            if is_full
            else Schedule(epochs=4, most_steps=100, batch_size=16, learning_rate=1e-3, anneals=True)
        )
        return TileFineTuning(
            featurisers=(TilePixels(scale=tiles.tile.scale),),
            backbone=None if is_tiny else find_backbone(self.encoder, self.weights, setting.workspace),
            most_stride=None,
            frozen_share=0 if is_full or is_tiny else 0.5,
            schedule=schedule.with_settings(self.epochs, self.steps, None, None),
            augmentation=self.augmentation,
            draws_evenly=False,
            label_smoothing=0,
            seconds_per_tile=0.7 * tiles.tile.scale.input_px**2 / 1e6,
        )


RISK_RECIPES = {
    "auto": AutoRecipe(),
    "three-stage": ThreeStageRecipe(),
    "covariates": TableRecipe(uses_covariates=True),
    "chance": TableRecipe(uses_covariates=False),
}
