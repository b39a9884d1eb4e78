"""The rows that a learner is handed."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Generic, Self

import numpy as np

from lesionary.features.base import Features, Featuriser
from lesionary.store.records import array_digest, digest_of
from lesionary.targets.base import TruthT


@dataclass(frozen=True)
class Inputs:
    """All that is known of some cases without their labels. Every array has one row for each case."""

    case_count: int
    features: dict[str, Features]  # By the featuriser's key.
    covariates: dict[str, np.ndarray]

    def of(self, featuriser: Featuriser) -> Features:
        return self.features[featuriser.key]

    def take(self, cases: np.ndarray) -> Self:
        features = {
            key: Features(values=block.values[cases], names=block.names) for key, block in self.features.items()
        }
        return type(self)(len(cases), features, {name: values[cases] for name, values in self.covariates.items()})

    def followed_by(self, more: Self) -> Self:
        features = {
            key: Features(values=np.concatenate([block.values, more.features[key].values]), names=block.names)
            for key, block in self.features.items()
        }
        covariates = {name: np.concatenate([values, more.covariates[name]]) for name, values in self.covariates.items()}
        return type(self)(self.case_count + more.case_count, features, covariates)

    def only(self, featurisers: Collection[Featuriser], covariates: Collection[str]) -> Self:
        return replace(
            self,
            features={featuriser.key: self.of(featuriser) for featuriser in featurisers},
            covariates={name: self.covariates[name] for name in covariates},
        )

    def digest(self) -> str:
        arrays = {key: block.values for key, block in self.features.items()} | self.covariates
        return digest_of(self.case_count, {name: array_digest(array) for name, array in arrays.items()})


@dataclass(frozen=True)
class Examples(Generic[TruthT]):
    inputs: Inputs
    truth: TruthT
    patients: np.ndarray

    def take(self, cases: np.ndarray) -> Self:
        return type(self)(self.inputs.take(cases), self.truth.take(cases), self.patients[cases])

    def digest(self) -> str:
        return digest_of(self.inputs.digest(), self.truth.digest(), array_digest(self.patients))
