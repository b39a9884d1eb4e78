"""Tags: any number of an ontology's terms for each lesion. Every matrix here has a column for each tag."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Literal, Self

import numpy as np

from lesionary.ontology.terms import Ontology, Term
from lesionary.store.records import Record, array_digest, digest_of


class TagTarget(Record):
    terms: tuple[Term, ...]  # Each names all its ancestors as parents, and all that it excludes.

    @classmethod
    def of(cls, ontology: Ontology, names: Iterable[str]) -> Self:
        terms = ontology.restricted_to(ontology.with_ancestors(names)).terms
        return cls(terms=tuple(one.model_copy(update={"synonyms": ()}) for one in sorted(terms, key=lambda t: t.name)))

    @cached_property
    def tags(self) -> list[str]:
        return [term.name for term in self.terms]

    def encoded(self, sets: Iterable[Iterable[str]]) -> np.ndarray:
        """A row for each set. Names that are not among the tags are passed over."""
        column_of, sets = {tag: column for column, tag in enumerate(self.tags)}, list(sets)
        matrix = np.zeros((len(sets), len(self.tags)), bool)
        for row, names in zip(matrix, sets, strict=True):
            row[[column_of[name] for name in names if name in column_of]] = True
        return matrix

    def names(self, row: np.ndarray) -> list[str]:
        return [self.tags[column] for column in np.flatnonzero(row)]

    def cells(self, matrix: np.ndarray) -> list[str]:
        return ["|".join(self.names(row)) for row in matrix]

    @cached_property
    def is_ancestor(self) -> np.ndarray:
        """At [c, d]: d is an ancestor of c."""
        return self.encoded(term.parents for term in self.terms)

    @cached_property
    def is_exclusive(self) -> np.ndarray:
        declared = self.encoded(term.excludes for term in self.terms)
        return declared | declared.T

    def with_ancestors(self, matrix: np.ndarray) -> np.ndarray:
        return matrix | _related(matrix, self.is_ancestor)

    def most_specific(self, matrix: np.ndarray) -> np.ndarray:
        return matrix & ~_related(matrix, self.is_ancestor)

    def excluded_by(self, matrix: np.ndarray) -> np.ndarray:
        """The reliable negatives. No positive is among them, even where the positives contradict each other."""
        positives = self.with_ancestors(matrix)
        return _related(positives, self.is_exclusive) & ~positives

    def consistent(self, probabilities: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
        """Accept wanted tags with their ancestors, likeliest first, unless that would bring in an exclusive pair."""
        lineages = self.with_ancestors(np.eye(len(self.tags), dtype=bool))
        barred, accepted = _related(lineages, self.is_exclusive), np.zeros_like(is_wanted)
        for chances, wanted, chosen in zip(probabilities, is_wanted, accepted, strict=True):
            for tag in np.flatnonzero(wanted)[np.argsort(-chances[wanted], kind="stable")]:
                if not (barred[tag] & (chosen | lineages[tag])).any():
                    chosen |= lineages[tag]
        return accepted


def _related(matrix: np.ndarray, relation: np.ndarray) -> np.ndarray:
    return matrix.astype(np.float32) @ relation.astype(np.float32) > 0


class Support(IntEnum):
    """What the table or the report says of a tag. An ancestor has at least the support of its descendants."""

    UNMENTIONED = 0
    IRRELEVANT = 1  # Negated, or said of another bookmark.
    UNCERTAIN = 2
    PRESENT = 3


@dataclass(frozen=True)
class TagTruth:
    target: TagTarget
    support: np.ndarray

    @property
    def present(self) -> np.ndarray:
        return self.support == Support.PRESENT

    @property
    def is_scored(self) -> np.ndarray:
        """An uncertain tag counts neither way, unless a present tag excludes it."""
        return (self.support != Support.UNCERTAIN) | self.target.excluded_by(self.present)

    @property
    def strata(self) -> np.ndarray:
        return np.zeros(len(self.support), int)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.target, self.support[rows])

    def digest(self) -> str:
        return digest_of(self.target.key, array_digest(self.support))


class TrainingLabels(Record):
    """Which mentions a method learns from."""

    positives: Literal["certain", "uncertain", "all"] = "uncertain"
    expands: bool = True
    least_cases: int = 1

    def of(self, truth: TagTruth) -> np.ndarray:
        """Learners leave out the columns with no positive, so the tags of other patients change nothing."""
        least = {"certain": Support.PRESENT, "uncertain": Support.UNCERTAIN, "all": Support.IRRELEVANT}[self.positives]
        labels = truth.support >= least
        labels &= labels.sum(axis=0) >= self.least_cases
        return labels if self.expands else truth.target.most_specific(labels)


@dataclass(frozen=True)
class TagAnswers:
    probabilities: np.ndarray
    predicted: np.ndarray

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.probabilities[rows], self.predicted[rows])

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(np.vstack([one.probabilities for one in parts]), np.vstack([one.predicted for one in parts]))

    def columns(self, target: TagTarget) -> dict[str, object]:
        chances = {f"p_{tag}": column for tag, column in zip(target.tags, self.probabilities.T, strict=True)}
        return {"prediction": target.cells(self.predicted), **chances}


def jaccard(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each row of `first` with each row of `second`; 0 for two empty sets."""
    shared = first.astype(np.float32) @ second.T.astype(np.float32)
    return shared / np.maximum(first.sum(axis=1)[:, None] + second.sum(axis=1) - shared, 1)
