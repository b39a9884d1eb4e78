"""The one splitter: deals patients into folds, for validation and inside training alike."""

import numpy as np


def patients_per_stratum(patients: np.ndarray, strata: np.ndarray, stratum_count: int = 0) -> np.ndarray:
    """How many patients have at least one case in each stratum (for classes: in each class)."""
    _, patient_of = np.unique(patients, return_inverse=True)
    return np.bincount(np.unique(np.column_stack([patient_of, strata]), axis=0)[:, 1], minlength=stratum_count)


def assign_folds(patients: np.ndarray, strata: np.ndarray, fold_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return each case's fold, from 0. A patient's cases stay together, and every stratum is spread evenly.

    The result depends on neither the order of the cases nor the numbering of the strata.
    """
    _, patient_of, case_counts = np.unique(patients, return_inverse=True, return_counts=True)
    holds = np.zeros((len(case_counts), strata.max() + 1), bool)
    holds[patient_of, strata] = True
    holds = holds[:, np.lexsort([holds.argmax(axis=0), holds.sum(axis=0)])]  # Rarest stratum first.
    # Dealt like cards from a pile sorted by strata. Patients with many cases are spread out too.
    pile = np.lexsort([rng.permutation(len(holds)), case_counts > 2 * np.median(case_counts), *~holds.T[::-1]])
    fold_of_patient = np.empty(len(pile), int)
    fold_of_patient[pile] = np.arange(len(pile)) % fold_count
    return fold_of_patient[patient_of]
