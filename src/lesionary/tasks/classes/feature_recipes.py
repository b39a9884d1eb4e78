"""Methods that learn from a lesion's features: the baselines and `auto`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from lesionary.engine.encoder import prepare_encoder
from lesionary.engine.method import Method
from lesionary.errors import LesionaryError, listed
from lesionary.features.radiomics import LogSize, Radiomics
from lesionary.inference.weights import DEFAULT_ENCODER
from lesionary.learners.base import Learner
from lesionary.learners.forest import Forest
from lesionary.learners.ridge import Ridge
from lesionary.targets.classes import ClassTarget
from lesionary.targets.deciding import likeliest_rule
from lesionary.targets.head import HeadPlan, Source
from lesionary.tasks.classes.recipe import ClassRecipe, UnsureSettings, UnsureVariant
from lesionary.tasks.recipe import Recipe, Setting

# Log odds against relying on a source instead of size. Hundreds of image features fit noise far more easily than a
# few covariates that the user chose.
_DOUBT_OF_IMAGES, _DOUBT_OF_COVARIATES = 5.0, 1.0
_TREES = {"small": 100, "full": 500}
_SIZE = Ridge(featurisers=(LogSize(),), form="plain", uses_ratings=False)

_RADIOMICS_TEXT = (
    "shape, intensity and rim features at the scan's own resolution and in-plane texture features at 1 mm "
    "(1 pixel in unscaled images)"
)
_CALIBRATION_TEXT = (
    "Scores were turned into probabilities by Platt scaling. Calibration and thresholds were fitted to "
    "out-of-fold scores from an inner five-fold cross-validation, grouped by patient, of the training data."
)


class FeatureRecipe(ClassRecipe, UnsureSettings):
    preset: Literal["small", "full"] = "small"
    rule: Literal["balanced"] | UnsureVariant = "balanced"

    def _blend(
        self, name: str, setting: Setting[ClassTarget], text: str, sources: dict[Source, list[Learner]]
    ) -> Method:
        lines = [text, _CALIBRATION_TEXT]
        if self.rule != "balanced":
            if not setting.target.is_graded:
                raise LesionaryError(f"The rule '{self.rule}' is for three ordered classes. Use --task triage.")
            lines.append(self.offsets_text(self.rule))
        return self._method(
            name,
            setting.target,
            lines,
            [learner for learners in sources.values() for learner in learners],
            {source: len(learners) for source, learners in sources.items()},
            "balanced" if self.rule == "balanced" else self.offsets(self.rule),
        )


class ChanceRecipe(Recipe):
    def method(self, name: str, setting: Setting[ClassTarget]) -> Method:
        head = HeadPlan({Source("chance"): 1}, likeliest_rule(setting.target))
        text = "The chance model gave every case the commonest class of the training data."
        return Method(name, text, {}, (Ridge(form="plain", uses_ratings=False),), head)


class SizeRecipe(FeatureRecipe):
    def method(self, name: str, setting: Setting[ClassTarget]) -> Method:
        text = "The size model was linear in the logarithm of the lesion's equivalent diameter."
        return self._blend(name, setting, text, {Source("size"): [_SIZE]})


class CovariatesRecipe(FeatureRecipe):
    def method(self, name: str, setting: Setting[ClassTarget]) -> Method:
        if not setting.covariates:
            raise LesionaryError("The method 'covariates' needs at least one --covariate.")
        text = f"The covariates model was a ridge regression on {listed(setting.covariates)}."
        return self._blend(name, setting, text, {Source("covariates"): [Ridge(covariates=setting.covariates)]})


class RadiomicsRecipe(FeatureRecipe):
    trees: int | None = Field(None, ge=1, le=10_000)

    def method(self, name: str, setting: Setting[ClassTarget]) -> Method:
        forest = self._forest(())
        text = f"The radiomics model was {forest.trees} extremely randomised trees on {_RADIOMICS_TEXT}."
        return self._blend(name, setting, text, {Source("radiomics"): [forest]})

    def _forest(self, covariates: tuple[str, ...]) -> Forest:
        return Forest(featurisers=(Radiomics(),), covariates=covariates, trees=self.trees or _TREES[self.preset])


class AutoRecipe(RadiomicsRecipe):
    encoder: str = Field(DEFAULT_ENCODER, min_length=1)
    weights: Path | None = None
    encoder_slices: int = Field(3, ge=1, le=64)

    def method(self, name: str, setting: Setting[ClassTarget]) -> Method:
        forest = self._forest(setting.covariates)
        images: list[Learner] = [forest, Ridge(featurisers=(Radiomics(),), form="curved")]
        text = (
            f"The image score averaged {forest.trees} extremely randomised trees and a ridge regression with an "
            f"approximate Gaussian kernel, both on {_RADIOMICS_TEXT}"
        )
        if self.encoder.lower() == "none":
            text += "; no pretrained weights were used."
        else:
            embedding = prepare_encoder(self.encoder, self.weights, self.encoder_slices, setting.workspace)
            images.append(Ridge(featurisers=(embedding,)))
            text += (
                f", and a ridge regression on the pooled activations of a frozen pretrained encoder "
                f"({embedding.encoder}) for up to {self.encoder_slices} slices through the lesion."
            )
        sources: dict[Source, list[Learner]] = {Source("size"): [_SIZE], Source("images", _DOUBT_OF_IMAGES): images}
        text += " It was blended with a linear model of log equivalent diameter"
        if setting.covariates:
            sources[Source("covariates", _DOUBT_OF_COVARIATES)] = [Ridge(covariates=setting.covariates)]
            text += (
                f" and a ridge regression on {listed(setting.covariates)}, which the trees also saw and whose blanks "
                "took the training median"
            )
        text += ", by Bayesian averaging over the blend's weights with a prior that favours size alone."
        return self._blend(name, setting, text, sources)


FEATURE_RECIPES: dict[str, Recipe] = {
    "auto": AutoRecipe(),
    "chance": ChanceRecipe(),
    "size": SizeRecipe(),
    "radiomics": RadiomicsRecipe(),
    "covariates": CovariatesRecipe(),
}
