"""Both supervised stages in one learner, so that the engine refits them together in every fold."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from lesionary.cohort.folds import assign_folds
from lesionary.features.score_maps import MapFeatures
from lesionary.features.tile_bags import SlideTiles, StoredBags
from lesionary.learners.base import FitContext, Learner, Scorer
from lesionary.learners.examples import Examples, Inputs
from lesionary.learners.three_stage.slide_model import Search, SlideModel, fit_slide_model, worst_slides
from lesionary.learners.three_stage.tile_models import TileModels, bag_features, draw_tiles, fit_tile_model
from lesionary.learners.tile_network import TileFineTuning
from lesionary.targets.outcome import OutcomeTruth


class ThreeStageScorer(Scorer):
    """A row of the inputs is a patient's slides: the features of their maps, or their bags of tiles."""

    kind: Literal["three stages"] = "three stages"
    featurisers: tuple[MapFeatures | SlideTiles]
    tile_models: tuple[TileModels, ...]  # By inner fold; empty for score maps.
    slide_model: SlideModel

    @property
    def keeps_feature_rows(self) -> bool:
        return self.slide_model.keeps_feature_rows

    def slide_rows(self, inputs: Inputs) -> list[np.ndarray]:
        """Each patient's (slide, feature)."""
        source, patients = self.featurisers[0], inputs.of(self.featurisers[0]).values
        return [_of_bags(one, self.tile_models, source) for one in patients] if self.tile_models else list(patients)

    def score(self, inputs: Inputs) -> np.ndarray:
        features, patient_of_slide = _stacked(self.slide_rows(inputs))
        return worst_slides(self.slide_model.probabilities(features), patient_of_slide)[:, None]


class ThreeStage(Learner):
    """Stage 3 learns from maps that the tile models made of patients they had not seen, as it will meet them later."""

    kind: Literal["three stages"] = "three stages"
    featurisers: tuple[MapFeatures | SlideTiles]
    search: Search
    inner_folds: int
    network: TileFineTuning | None = None  # None puts linear heads on the frozen embeddings.
    is_inspected: ClassVar[bool] = True

    @property
    def uses_gpu(self) -> bool:  # type: ignore[override]
        return self.network is not None

    def fit(self, examples: Examples[OutcomeTruth], context: FitContext) -> ThreeStageScorer:
        source, truth = self.featurisers[0], examples.truth
        fold_count = int(np.clip(truth.events.sum(), 2, self.inner_folds))
        folds = assign_folds(examples.patients, truth.strata, fold_count, np.random.default_rng(context.seed))
        if isinstance(source, SlideTiles):
            tile_models, rows = self.cross_fit_tiles(examples, folds, context)
        else:
            tile_models, rows = [], list(examples.inputs.of(source).values)
        slide_model = fit_slide_model(*_stacked(rows), truth, folds, source.compartments, self.search, context.seed)
        return ThreeStageScorer(featurisers=self.featurisers, tile_models=tuple(tile_models), slide_model=slide_model)

    def cross_fit_tiles(
        self, examples: Examples[OutcomeTruth], folds: np.ndarray, context: FitContext
    ) -> tuple[list[TileModels], list[np.ndarray]]:
        """The tile models that did not see each fold, and each patient's (slide, feature) by those."""
        source, rng = self.featurisers[0], np.random.default_rng(context.seed)
        stored, indices = examples.inputs.of(source).values, range(len(source.compartments))
        drawn = [
            [draw_tiles(bags, index, len(stored), rng) for index in indices] for bags in map(StoredBags.load, stored)
        ]
        models = []
        for inner in (np.flatnonzero(folds != fold) for fold in range(folds.max() + 1)):
            by_compartment, events = (
                zip(*(drawn[patient] for patient in inner), strict=True),
                examples.truth.events[inner],
            )
            models.append(tuple(fit_tile_model(tiles, events, self.network, context) for tiles in by_compartment))
        return models, [_of_bags(bags, [models[fold]], source) for bags, fold in zip(stored, folds, strict=True)]

    def seconds_to_fit(self, case_count: int) -> float:
        source = self.featurisers[0]
        tiles = self.network.seconds_to_fit(100 * case_count) if self.network else 0.004 * case_count
        models = (0.08 + 0.0005 * case_count) * (0.2 if self.search.model else 1 + self.search.trees / 40)
        groups = len(source.compartments)
        return 1 + self.inner_folds * (groups * tiles * isinstance(source, SlideTiles) + (groups + 1) * models)


def _of_bags(bags: StoredBags, fold_models: Sequence[TileModels], source: MapFeatures | SlideTiles) -> np.ndarray:
    return np.array([list(bag_features(bag, fold_models, source.compartments).values()) for bag in bags.load()])


def _stacked(rows: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate(rows), np.repeat(np.arange(len(rows)), list(map(len, rows)))
