"""A trained LesaNet. After the trunk the network is linear, so it predicts in plain arrays."""

from typing import Literal

import numpy as np
from scipy.special import expit

from lesionary.learners.base import Scorer
from lesionary.learners.design import Standardising
from lesionary.learners.examples import Inputs
from lesionary.learners.network import loaded_network
from lesionary.metrics.neighbours import nearest, unit_length
from lesionary.sampling.regions import region_maxima
from lesionary.store.records import Array, Record

_VOTERS = 5
_CASES_AT_ONCE = 128


class Linear(Record):
    weight: Array
    bias: Array

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values.astype(float) @ self.weight.T + self.bias


class Voters(Record):
    embeddings: Array
    labels: Array

    def vote(self, embeddings: np.ndarray) -> np.ndarray:
        return self.labels[nearest(embeddings, self.embeddings, _VOTERS)[0]].mean(axis=1)


class LesaNetScorer(Scorer):
    """Its featurisers are the crop, or the frozen encoder's pooled maps, and then the box's measures."""

    kind: Literal["lesanet"] = "lesanet"
    trunk: Array | None  # ONNX.
    standardising: Standardising | None
    stage_channels: tuple[int, ...]
    cells: int
    stages: tuple[Linear, ...]
    scores: Linear
    propagation: Linear
    embedding: Linear
    is_learnt: Array
    voters: Voters | None = None

    @property
    def keeps_feature_rows(self) -> bool:
        return self.voters is not None

    def score(self, inputs: Inputs) -> np.ndarray:
        if self.voters:
            learnt = self.voters.vote(self.embed(inputs))
        else:
            learnt = expit(self.propagation(self.scores(self._features(inputs))))
        return widened(learnt, self.is_learnt)

    def embed(self, inputs: Inputs) -> np.ndarray:
        return unit_length(self.embedding(self._features(inputs)))

    def _features(self, inputs: Inputs) -> np.ndarray:
        values, boxes = (inputs.of(featuriser).values for featuriser in self.featurisers)
        features = []
        for rows in in_batches(np.arange(len(values))):
            pooled = np.split(self._pooled(values[rows], boxes[rows]), np.cumsum(self.stage_channels)[:-1], axis=2)
            by_stage = zip(self.stages, pooled, strict=True)
            features.append(np.hstack([linear(stage.reshape(len(rows), -1)) for linear, stage in by_stage]))
        return np.vstack(features)

    def _pooled(self, values: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        if self.standardising:
            return self.standardising.apply(values)
        assert self.trunk is not None
        trunk = loaded_network(self.trunk.tobytes())
        return np.array(
            [
                [region_maxima(maps, box[0], self.cells) for box, *maps in zip(its_boxes, *trunk(crops), strict=True)]
                for crops, its_boxes in zip(values, boxes, strict=True)
            ]
        )


def in_batches(cases: np.ndarray) -> list[np.ndarray]:
    return np.split(cases, range(_CASES_AT_ONCE, len(cases), _CASES_AT_ONCE))


def widened(learnt: np.ndarray, is_learnt: np.ndarray) -> np.ndarray:
    """With a column of zeros for each tag that was not learnt."""
    columns = np.zeros((len(learnt), len(is_learnt)), learnt.dtype)
    columns[:, is_learnt] = learnt
    return columns
