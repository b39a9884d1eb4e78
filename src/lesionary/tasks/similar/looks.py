"""An embedding for models that have none of their own. It sees no label, so neighbours are a second opinion."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from lesionary.cohort.survey import Reading
from lesionary.engine.featurise import featurise
from lesionary.engine.method import Predictor
from lesionary.engine.workspace import Workspace
from lesionary.features.catalogue import AnyFeaturiser
from lesionary.features.embedding import Embedding
from lesionary.features.radiomics import Radiomics
from lesionary.learners.design import Scaling, column_medians
from lesionary.metrics.neighbours import unit_length
from lesionary.store.records import Array, Record


class _Block(Record):
    featuriser: AnyFeaturiser
    medians: Array
    scaling: Scaling


class Looks(Record):
    """Standardised radiomic features and, with the same weight, those of the model's encoder if it has one."""

    blocks: tuple[_Block, ...]

    @classmethod
    def fit(cls, predictor: Predictor, readings: Sequence[Reading], workspace: Workspace) -> tuple[Self, np.ndarray]:
        """Also returns the embeddings of these cases."""
        featurisers = [Radiomics(), *(one for one in predictor.featurisers if isinstance(one, Embedding))]
        inputs, blocks = featurise(featurisers, readings, {}, workspace), []
        matrices = [inputs.of(featuriser).values for featuriser in featurisers]
        for featuriser, matrix in zip(featurisers, matrices, strict=True):
            medians = column_medians(matrix)
            blocks.append(_Block(featuriser=featuriser, medians=medians, scaling=Scaling.fit(_filled(matrix, medians))))
        looks = cls(blocks=tuple(blocks))
        return looks, looks._embedded(matrices)

    def embed(self, readings: Sequence[Reading], workspace: Workspace) -> np.ndarray:
        inputs = featurise([block.featuriser for block in self.blocks], readings, {}, workspace)
        return self._embedded([inputs.of(block.featuriser).values for block in self.blocks])

    def _embedded(self, matrices: Sequence[np.ndarray]) -> np.ndarray:
        pairs = zip(self.blocks, matrices, strict=True)
        scaled = [block.scaling.apply(_filled(matrix, block.medians)) for block, matrix in pairs]
        return unit_length(np.hstack([matrix / np.sqrt(matrix.shape[1]) for matrix in scaled]))


def _filled(matrix: np.ndarray, medians: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(matrix), matrix, medians).astype(float)
