"""The model folder: model.json, weights.safetensors and any ONNX network."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import safetensors.numpy

from lesionary.engine.method import Predictor
from lesionary.errors import LesionaryError
from lesionary.inference.onnx_network import share_network
from lesionary.store.cache import Cache
from lesionary.store.files import atomic_folder, write_atomically
from lesionary.store.records import Record, digest_of
from lesionary.store.untrusted import explaining_damage, inside, read_verified, read_versioned
from lesionary.tables.cells import fold
from lesionary.version import __version__

FORMAT_VERSION = 1
_DESCRIPTION, _WEIGHTS = "model.json", "weights.safetensors"


class Seen(Record):
    """Salted hashes of the training patients' ids and images, to keep them out of an external validation."""

    salt: str
    hashes: tuple[str, ...]

    @classmethod
    def of(cls, patient_ids: Iterable[str], fingerprints: Iterable[str]) -> Self:
        fingerprints = sorted(set(fingerprints))
        salt = digest_of("salt", fingerprints)[:32]  # From the images: unguessable, yet the same on every run.
        marks = [("patient", fold(patient)) for patient in patient_ids] + [("image", mark) for mark in fingerprints]
        return cls(salt=salt, hashes=tuple(sorted({_salted(salt, *mark) for mark in marks})))

    def what_of(self, patient_id: str | None, fingerprints: Iterable[str]) -> str | None:
        """Say what was seen of a case: its 'image', its 'patient' id, or nothing."""
        marks = [("image", mark) for mark in fingerprints] + ([("patient", fold(patient_id))] if patient_id else [])
        return next((kind for kind, mark in marks if _salted(self.salt, kind, mark) in self._lookup), None)

    @cached_property
    def _lookup(self) -> frozenset[str]:
        return frozenset(self.hashes)


def _salted(salt: str, kind: str, mark: str) -> str:
    return digest_of(salt, kind, mark)[:20]


class Model(Record):
    """A task's own model names its kind of predictor, and adds what it must remember of the images."""

    task: str
    method: str
    description: str
    caveat: str
    recipe: dict[str, Any]
    covariates: dict[str, tuple[str, ...] | None]  # The categories that were learnt; None for a measurement.
    training_cases: int
    training_patients: int
    protocol: str
    validation: dict[str, dict[str, float | None]]
    predictor: Predictor
    baselines: Mapping[str, Predictor]
    seen: Seen

    @property
    def key(self) -> str:
        """Of the fields that were stored, so that a run is still known as finished after a release adds others."""
        return hashlib.sha256(self.to_bytes(exclude_unset=True)).hexdigest()

    @property
    def covariate_is_numeric(self) -> dict[str, bool]:
        return {name: categories is None for name, categories in self.covariates.items()}

    @property
    def network_hashes(self) -> set[str]:
        return {sha256 for one in self._predictors for each in one.featurisers for sha256 in each.network_hashes}

    @property
    def _predictors(self) -> list[Predictor]:
        return [self.predictor, *self.baselines.values()]

    def save(self, folder: Path, cache: Cache) -> list[str]:
        """Return the names of the files."""
        fields, arrays = self.split()
        weights = safetensors.numpy.save(arrays)
        summary = {
            "format_version": FORMAT_VERSION,
            "lesionary_version": __version__,
            **self.predictor.head.summary,
            "keeps_feature_rows": any(scorer.keeps_feature_rows for one in self._predictors for scorer in one.scorers),
            "weights_sha256": hashlib.sha256(weights).hexdigest(),
        }
        with atomic_folder(folder) as partial:
            write_atomically(partial / _DESCRIPTION, json.dumps(summary | fields, indent=1))
            write_atomically(partial / _WEIGHTS, weights)
            for sha256 in self.network_hashes:
                write_atomically(partial / _network_file(sha256), cache.require(sha256, "The network"))
        return [_DESCRIPTION, _WEIGHTS, *map(_network_file, self.network_hashes)]

    @classmethod
    def load(cls, folder: Path, cache: Cache) -> Self:
        """Open a model folder, or the run folder that holds one, and put its networks where featurisers look."""
        folder, fields = model_folder(folder), read_description(folder)
        with explaining_damage("model", folder):
            arrays = safetensors.numpy.load(read_verified(folder, _WEIGHTS, fields["weights_sha256"]))
            model = cls.join({name: fields[name] for name in cls.model_fields if name in fields}, arrays)
            networks = [read_verified(folder, _network_file(sha256), sha256) for sha256 in model.network_hashes]
        for network in networks:
            share_network(network, cache)
        return model


def model_folder(folder: Path) -> Path:
    for candidate in (folder / "model", folder):
        if (candidate / _DESCRIPTION).is_file():
            return inside(folder, candidate)
    raise LesionaryError(f"There is no model in {folder}. Give the folder 'model' that 'lesionary train' wrote.")


def read_description(folder: Path) -> dict[str, Any]:
    """model.json, of a format that this release reads."""
    folder = model_folder(folder)
    with explaining_damage("model", folder):
        fields = read_versioned(folder, _DESCRIPTION, FORMAT_VERSION)
        return fields | {"task": str(fields["task"])}


def _network_file(sha256: str) -> str:
    return f"encoder-{sha256[:12]}.onnx"
