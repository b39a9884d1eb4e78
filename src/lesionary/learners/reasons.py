"""The forms in which a scorer says why it scored one case as it did."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Pushes:
    """Parts that add up to the score, less a constant: by family of features."""

    by_family: dict[str, float]


@dataclass(frozen=True)
class SliceVotes:
    indices: np.ndarray  # Of the first view's slices.
    probabilities: np.ndarray


@dataclass(frozen=True)
class ScoreMap:
    index: int  # Of a slice of the first view.
    scores: np.ndarray  # On that slice: from -1 (against) to 1 (for), NaN where there is none.
    title: str


Reason = Pushes | SliceVotes | ScoreMap


def pushes_of(names: list[str], parts: np.ndarray) -> Pushes:
    """Sum features by the family that starts their name. Each covariate is a family of its own."""
    by_family: dict[str, float] = {}
    for name, part in zip(names, parts, strict=True):
        family, _, rest = name.partition(": ")
        family = rest.split(" = ")[0].removesuffix(" is blank") if family == "covariate" else family
        by_family[family] = by_family.get(family, 0) + float(part)
    return Pushes(by_family)
