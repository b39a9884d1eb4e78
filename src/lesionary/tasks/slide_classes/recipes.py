"""The methods that class a whole slide."""

from dataclasses import dataclass

from lesionary.engine.method import Method
from lesionary.errors import listed
from lesionary.features.tile_bags import SlideTiles, TissueArea
from lesionary.learners.base import Learner
from lesionary.learners.ridge import Ridge
from lesionary.targets.classes import ClassTarget
from lesionary.targets.head import Source
from lesionary.tasks.classes.feature_recipes import ChanceRecipe, CovariatesRecipe, FeatureRecipe
from lesionary.tasks.recipe import Recipe, Setting
from lesionary.tasks.slides.settings import SlideSettings, tiles_sentence


@dataclass(frozen=True)
class SlideSetting(Setting[ClassTarget]):
    mpp: float | None
    uses_outlines: bool


class AreaRecipe(FeatureRecipe):
    def method(self, name: str, setting: Setting[ClassTarget]) -> Method:
        learner = Ridge(featurisers=(TissueArea(),), form="plain", uses_ratings=False)
        text = "The size model was linear in the logarithm of the area of tissue."
        return self._blend(name, setting, text, {Source("size"): [learner]})


class PooledRecipe(FeatureRecipe, SlideSettings):
    def method(self, name: str, setting: Setting[ClassTarget]) -> Method:
        assert isinstance(setting, SlideSetting)
        tiles = SlideTiles(
            tile=self.tile_featuriser(setting.mpp, setting.workspace),
            most_tiles=self.most_tiles,
            uses_outlines=setting.uses_outlines,
        )
        sources: dict[Source, list[Learner]] = {Source("images"): [Ridge(featurisers=(tiles,))]}
        text = (
            f"{tiles_sentence(tiles)} A ridge regression took each feature's mean over the slide, and the distance "
            "from it of the highest and the lowest twelfth of the tiles."
        )
        if setting.covariates:
            sources[Source("covariates")] = [Ridge(covariates=setting.covariates)]
            text += f" It was blended with a ridge regression on {listed(setting.covariates)}."
        return self._blend(name, setting, text, sources)


SLIDE_RECIPES: dict[str, Recipe] = {
    "auto": PooledRecipe(),
    "size": AreaRecipe(),
    "covariates": CovariatesRecipe(),
    "chance": ChanceRecipe(),
}
