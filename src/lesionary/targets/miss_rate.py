"""A bound on missed positives, by conformal risk control."""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from lesionary.store.records import Record
from lesionary.targets.classes import ClassAnswers, ClassTarget


def patients_needed(max_miss_rate: float) -> int:
    """With n positive patients and no miss at all, the bound is still 1 / (n + 1)."""
    return math.ceil(1 / max_miss_rate - 1 - 1e-9)


class MissBound(Record):
    """A case is cleared, which is to say given the first class, only above this probability of it."""

    max_miss_rate: float
    clear_above: float
    patient_count: int

    @classmethod
    def fit(cls, first_class_probabilities: np.ndarray, patients: np.ndarray, max_miss_rate: float) -> Self:
        """Takes the held-out positive cases alone.

        A patient's loss is the share of their positive lesions that would be cleared. The threshold is the lowest at
        which (sum of losses + 1) / (patients + 1) is within the rate. Patients with many small lesions are the ones
        most often missed, so the calibration cases must also pass that test with every lesion weighing alike.
        """
        _, patient_of, case_counts = np.unique(patients, return_inverse=True, return_counts=True)
        order = np.argsort(-first_class_probabilities, kind="stable")
        by_patient, by_lesion = (
            np.cumsum(1 / case_counts[patient_of][order]),
            np.arange(1, len(order) + 1) / case_counts.mean(),
        )
        allowed_loss = max_miss_rate * (len(case_counts) + 1) - 1 + 1e-9
        allowed_misses = np.searchsorted(np.maximum(by_patient, by_lesion), allowed_loss, "right")
        clear_above = first_class_probabilities[order][allowed_misses] if allowed_loss >= 0 else 1
        return cls(max_miss_rate=max_miss_rate, clear_above=clear_above, patient_count=len(case_counts))

    def hold_back(self, answers: ClassAnswers, target: ClassTarget) -> ClassAnswers:
        declined = (answers.predicted == 0) & (answers.probabilities[:, 0] <= self.clear_above)
        unsure = 1 if target.is_graded else len(target.classes)
        return replace(answers, predicted=np.where(declined, unsure, answers.predicted), declined=declined)
