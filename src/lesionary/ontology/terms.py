"""An ontology: a value that a model can keep."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Literal

from lesionary.errors import LesionaryError, listed
from lesionary.store.records import Record
from lesionary.tables.cells import fold

Kind = Literal["body part", "type", "attribute"]


class Term(Record):
    name: str
    kind: Kind | None = None
    synonyms: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()
    # As declared, on both sides. Inherited pairs grow with the square of the terms, so they are found when asked for.
    excludes: tuple[str, ...] = ()


class Ontology(Record):
    """Terms with distinct names, whose parents and exclusions are terms too, without a cycle."""

    terms: tuple[Term, ...]

    @cached_property
    def by_name(self) -> dict[str, Term]:
        return {term.name: term for term in self.terms}

    def ancestors(self, name: str) -> frozenset[str]:
        return self._ancestors[name]

    def with_ancestors(self, names: Iterable[str]) -> frozenset[str]:
        return frozenset(member for name in names for member in (name, *self._ancestors[name]))

    def excluded_by(self, names: Iterable[str]) -> frozenset[str]:
        """The terms that a lesion with these tags cannot have: its reliable negatives (Yan et al. 2019).

        If A excludes B, then A and its descendants exclude B and its descendants. No term excludes itself, an ancestor
        or a descendant, and no tag is among the result, even if the tags contradict each other.
        """
        tags, excluded = set(names), set[str]()
        for name in tags:
            declared = {other for own in self.with_ancestors([name]) for other in self.by_name[own].excludes}
            excluded |= declared.union(*(self._descendants[other] for other in declared)) - self._descendants[name]
        return frozenset(excluded - self.with_ancestors(tags))

    def restricted_to(self, names: Iterable[str]) -> "Ontology":
        """Only these terms. They keep the ancestors and exclusions that they had through the others."""
        kept = set(names)
        return Ontology(
            terms=tuple(
                term.model_copy(
                    update={
                        "parents": tuple(sorted(self.ancestors(term.name) & kept)),
                        "excludes": tuple(sorted(self.excluded_by([term.name]) & kept)),
                    }
                )
                for term in self.terms
                if term.name in kept
            )
        )

    def resolve(self, tags: Iterable[str]) -> frozenset[str]:
        """The terms that these names or synonyms stand for, whatever their case."""
        spelled = {tag: self._named.get(fold(tag)) for tag in tags}
        if unknown := [f"'{tag}'" for tag, names in spelled.items() if not names]:
            raise LesionaryError(f"The ontology has no term or synonym {listed(unknown)}. Add it, or mend the tag.")
        return frozenset(name for names in spelled.values() for name in names or ())

    @cached_property
    def _named(self) -> dict[str, list[str]]:
        named = defaultdict(list)
        for term in self.terms:
            for synonym in term.synonyms:
                named[fold(synonym)].append(term.name)
        return named | {fold(term.name): [term.name] for term in self.terms}

    @cached_property
    def _ancestors(self) -> dict[str, frozenset[str]]:
        ancestors: dict[str, frozenset[str]] = {}
        for name in TopologicalSorter({term.name: term.parents for term in self.terms}).static_order():
            parents = self.by_name[name].parents
            ancestors[name] = frozenset(parents).union(*(ancestors[parent] for parent in parents))
        return ancestors

    @cached_property
    def _descendants(self) -> dict[str, set[str]]:
        descendants: dict[str, set[str]] = {name: set() for name in self.by_name}
        for name, ancestors in self._ancestors.items():
            for ancestor in ancestors:
                descendants[ancestor].add(name)
        return descendants
