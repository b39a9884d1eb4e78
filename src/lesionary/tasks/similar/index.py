"""The training lesions that `similar` shows. They are patients' data, so they lie beside the model and not in it."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from lesionary.cohort.cases import Case, Cohort
from lesionary.cohort.survey import Reading
from lesionary.engine.model import model_folder, read_description
from lesionary.engine.workspace import Workspace
from lesionary.errors import LesionaryError
from lesionary.report.pictures import thumbnails
from lesionary.store.records import Array, Record, digest_of
from lesionary.store.run_folder import RunFolder
from lesionary.store.untrusted import explaining_damage, read_verified, read_versioned
from lesionary.tables.cells import fold
from lesionary.tasks.similar.looks import Looks

FORMAT_VERSION = 1
_FOLDER, _DESCRIPTION, _LESIONS = "index", "index.json", "lesions.safetensors"
_WARNING = "This folder holds the training patients' ids, pictures, labels and reports. The model works without it."


class Entry(Record):
    case_id: str
    patient_id: str
    label: str
    report: str
    fingerprints: tuple[str, ...]
    picture_bytes: tuple[int, int]  # Where its JPEG starts and stops.


class Index(Record):
    entries: tuple[Entry, ...]
    embeddings: Array
    pictures: Array
    looks: Looks | None  # Without them, the embeddings are the model's own.

    @classmethod
    def of(
        cls,
        cases: Sequence[Case],
        readings: Sequence[Reading],
        labels: Sequence[str],
        embeddings: np.ndarray,
        looks: Looks | None,
        workspace: Workspace,
    ) -> Self:
        jpegs = thumbnails(readings, workspace)
        stops = np.cumsum(list(map(len, jpegs))).tolist()
        entries = tuple(
            Entry(
                case_id=case.case_id,
                patient_id=case.patient_id,
                label=label,
                report=case.cells.get("report", ""),
                fingerprints=tuple(sorted(reading.fingerprints)),
                picture_bytes=(stop - len(jpeg), stop),
            )
            for case, reading, label, jpeg, stop in zip(cases, readings, labels, jpegs, stops, strict=True)
        )
        pictures = np.frombuffer(b"".join(jpegs), np.uint8)
        return cls(entries=entries, embeddings=embeddings.astype(np.float32), pictures=pictures, looks=looks)

    def picture(self, entry: Entry) -> bytes:
        return self.pictures[slice(*entry.picture_bytes)].tobytes()

    def own_entries(self, cohort: Cohort, readings: Sequence[Reading]) -> list[list[int]]:
        """For each case, those of its patient. One known image gives a patient away, whatever the id is here."""
        entries_of, patients_with = defaultdict(list), defaultdict(set)
        for position, entry in enumerate(self.entries):
            entries_of[fold(entry.patient_id)].append(position)
            for mark in entry.fingerprints:
                patients_with[mark].add(fold(entry.patient_id))
        known_as = {case.patient_id: {fold(case.patient_id)} for case in cohort.cases}
        for case, reading in zip(cohort.cases, readings, strict=True):
            known_as[case.patient_id].update(*(patients_with[mark] for mark in reading.fingerprints))
        return [[at for name in known_as[case.patient_id] for at in entries_of[name]] for case in cohort.cases]

    def save(self, folder: RunFolder) -> None:
        """Beside the model that the run has saved."""
        content = self.to_bytes()
        description = {
            "format_version": FORMAT_VERSION,
            "warning": _WARNING,
            "model": digest_of(read_description(folder.path)),
            "sha256": hashlib.sha256(content).hexdigest(),
        }
        folder.write(f"{_FOLDER}/{_LESIONS}", content)
        folder.write(f"{_FOLDER}/{_DESCRIPTION}", json.dumps(description, indent=1))

    @classmethod
    def load(cls, model: Path, given: Path | None) -> Self:
        """Open the index that is `given`, or the run folder that holds it, or else the one beside the model."""
        folder = given or model_folder(model).resolve().parent / _FOLDER
        folder = folder / _FOLDER if (folder / _FOLDER / _DESCRIPTION).is_file() else folder
        if not (folder / _DESCRIPTION).is_file():
            raise LesionaryError(
                f"There is no index of training lesions in {folder}. 'lesionary train' writes one beside the model, "
                "and it does not travel with the model. If it is kept elsewhere, give --index DIR. A model from a "
                "release without 'similar' has none: train it again, into a new folder."
            )
        with explaining_damage("index", folder):
            description = read_versioned(folder, _DESCRIPTION, FORMAT_VERSION)
            if description["model"] != digest_of(read_description(model)):
                raise LesionaryError(f"The index in {folder} belongs to another model. Give this one's with --index.")
            return cls.from_bytes(read_verified(folder, _LESIONS, description["sha256"]))
