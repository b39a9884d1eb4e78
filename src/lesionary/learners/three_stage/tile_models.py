"""Stage 2: for each compartment, a classifier that gives every tile its patient's outcome."""

import warnings
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import softmax

from lesionary.features.base import Features
from lesionary.features.score_maps import slide_features
from lesionary.features.tile_bags import TileBag
from lesionary.inference.tile_classifier import logits_of
from lesionary.learners.base import FitContext
from lesionary.learners.examples import Examples, Inputs
from lesionary.learners.three_stage.models import Quadratic
from lesionary.learners.tile_network import TileFineTuning, TileScorer
from lesionary.targets.classes import ClassTarget, ClassTruth

TileModel = Annotated[Quadratic | TileScorer, Field(discriminator="kind")]
TileModels = tuple[TileModel | None, ...]  # By compartment; None where no tiles of both outcomes were there to learn.

_MOST_TILES_A_PATIENT, _MOST_TILES = 100, 20_000
_PENALTY = 0.5  # Per tile, and strong: the labels are patients', and most tiles say nothing of them.


def draw_tiles(bags: Sequence[TileBag], compartment: int, patient_count: int, rng: np.random.Generator) -> np.ndarray:
    """Some of one patient's tiles of a compartment: their pixels if the bags have them, otherwise embeddings."""
    tiles = np.concatenate(
        [(bag.embeddings if bag.pixels is None else bag.pixels)[bag.compartments == compartment] for bag in bags]
    )
    return tiles[rng.permutation(len(tiles))[: np.clip(_MOST_TILES // patient_count, 5, _MOST_TILES_A_PATIENT)]]


def fit_tile_model(
    tiles: Sequence[np.ndarray], events: np.ndarray, network: TileFineTuning | None, context: FitContext
) -> TileModel | None:
    """`tiles` and `events` are by patient. Each patient counts the same within an outcome, and so do the outcomes."""
    counts = np.array(list(map(len, tiles)))
    patients = np.repeat(np.arange(len(tiles)), counts)
    labels = events[patients]
    if len(np.unique(labels)) < 2:
        return None
    if network:
        drawn = np.concatenate([np.resize(own, (counts.max(), *own.shape[1:])) for own in tiles if len(own)])
        patients = np.repeat(np.flatnonzero(counts), counts.max())
        target = ClassTarget(classes=("no event", "event"), is_ordered=True, is_graded=False)
        truth = ClassTruth(target, events[patients].astype(int), np.full(len(drawn), np.nan))
        inputs = Inputs(len(drawn), {network.featurisers[0].key: Features(values=drawn)}, {})
        return network.fit(Examples(inputs, truth, patients), context)

    from sklearn.linear_model import LogisticRegression

    matrix, weights = np.concatenate(tiles, dtype=np.float32), 1 / counts[patients]
    weights /= 2 * np.bincount(labels, weights)[labels.astype(int)]
    means, deviations = matrix.mean(axis=0), matrix.std(axis=0)
    deviations[deviations < 1e-6] = np.inf
    with warnings.catch_warnings(action="ignore"):  # Stopping a little early only shrinks the weights.
        fitted = LogisticRegression(C=1 / _PENALTY, max_iter=60).fit((matrix - means) / deviations, labels, weights)
    slopes = fitted.coef_[0] / deviations
    return Quadratic(weights=slopes, intercept=fitted.intercept_[0] - slopes @ means)


def tile_probabilities(bag: TileBag, fold_models: Sequence[TileModels]) -> np.ndarray:
    """The mean over the folds' models, for each tile. NaN in a compartment that none of them learnt."""
    probabilities = np.full(len(bag.cells), np.nan)
    for compartment, models in enumerate(zip(*fold_models, strict=True)):
        if (own := bag.compartments == compartment).any() and any(models):
            probabilities[own] = np.mean([_probabilities(model, bag, own) for model in models if model], axis=0)
    return probabilities


def _probabilities(model: TileModel, bag: TileBag, chosen: np.ndarray) -> np.ndarray:
    if isinstance(model, Quadratic):
        return model.probabilities(bag.embeddings[chosen].astype(np.float32))
    assert bag.pixels is not None
    return softmax(logits_of(model.network, bag.pixels[chosen]), axis=1)[:, 1]


def bag_features(bag: TileBag, fold_models: Sequence[TileModels], compartments: Sequence[str]) -> dict[str, float]:
    probabilities = tile_probabilities(bag, fold_models)
    maps = {
        name: bag.grid(np.where(bag.compartments == index, probabilities, np.nan))
        for index, name in enumerate(compartments)
    }
    return slide_features(maps, bag.tissue_tiles, bag.spacing**2)
