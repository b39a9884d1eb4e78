"""Copies of some tested cases with their outlines grown and shrunk, to see how far predictions depend on the hand."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lesionary.cohort.survey import Reading
from lesionary.engine.featurise import featurise
from lesionary.engine.workspace import Workspace
from lesionary.features.base import Featuriser
from lesionary.learners.examples import Inputs

MARGINS = (-1.0, 1.0)  # mm, or pixels
_MOST_CASES = 150


@dataclass(frozen=True)
class Redrawn:
    """One row for each copy."""

    cases: np.ndarray
    margins: np.ndarray
    inputs: Inputs


def copy_count(case_count: int) -> int:
    return len(MARGINS) * min(case_count, _MOST_CASES)


def redraw(
    featurisers: Iterable[Featuriser],
    readings: Sequence[Reading],
    inputs: Inputs,
    tested: np.ndarray,
    *,
    seed: int,
    workspace: Workspace,
) -> Redrawn | None:
    """None if the lesions have no outline."""
    outlined = [case for case in tested if readings[case].source.marker != "whole image"]
    if not outlined:
        return None
    chosen = np.sort(np.random.default_rng(seed).permutation(outlined)[:_MOST_CASES])
    cases, margins = np.tile(chosen, len(MARGINS)), np.repeat(MARGINS, len(chosen))
    covariates = {name: values[cases] for name, values in inputs.covariates.items()}
    copies = featurise(featurisers, [readings[case] for case in cases], covariates, workspace, margins=margins.tolist())
    return Redrawn(cases, margins, copies)
