"""Makes a sound ontology of untidy rows, and says what it changed."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from lesionary.errors import CohortError, Problem, counted, listed
from lesionary.ontology.terms import Ontology, Term
from lesionary.tables.cells import fold

MAX_LEVELS = 100
_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Entry:
    row: int
    term: Term


def repaired(table_name: str, entries: list[Entry]) -> tuple[Ontology, list[str]]:
    rows: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        rows[fold(entry.term.name)].append(entry)
    # One term's missing parent may be a slip of the pen. One that several terms name was meant.
    named = Counter(key for entry in entries for key in {fold(name) for name in entry.term.parents})
    added = []
    for entry in entries:
        for name in entry.term.parents:
            if fold(name) not in rows and named[fold(name)] > 1:
                rows[fold(name)].append(Entry(entry.row, Term(name=name, kind=entry.term.kind)))
                added.append(name)
    spelling = {key: same[0].term.name for key, same in rows.items()}

    unknown: set[str] = set()

    def known(names: list[str]) -> set[str]:
        unknown.update(name for name in names if fold(name) not in spelling)
        return {spelling[fold(name)] for name in names if fold(name) in spelling}

    parents, excludes = {}, {}
    for key, same in rows.items():
        parents[spelling[key]] = known([name for entry in same for name in entry.term.parents])
        excludes[spelling[key]] = known([name for entry in same for name in entry.term.excludes])
    _refuse_cycles(table_name, parents, {spelling[key]: same[0].row for key, same in rows.items()})
    one_sided = sorted((name, other) for name in excludes for other in excludes[name] if name not in excludes[other])
    for name, other in one_sided:
        excludes[other].add(name)

    ontology = Ontology(
        terms=tuple(
            Term(
                name=spelling[key],
                kind=next((entry.term.kind for entry in same if entry.term.kind), None),
                synonyms=tuple(dict.fromkeys(s for entry in same for s in entry.term.synonyms if fold(s) != key)),
                parents=tuple(sorted(parents[spelling[key]])),
                excludes=tuple(sorted(excludes[spelling[key]])),
            )
            for key, same in rows.items()
        )
    )
    repairs = {
        ("Merged the rows of", "repeated term"): [spelling[key] for key, same in rows.items() if len(same) > 1],
        ("Added, for want of a row,", "parent"): sorted(added),
        ("Dropped, for want of a row,", "name"): sorted(unknown),
        ("Completed the ancestors of", "term"): _with_missing_ancestors(ontology),
        ("Mirrored", "one-sided exclusion"): [f"{name} / {other}" for name, other in one_sided],
        ("Ignored the exclusion of itself or an ancestor by", "term"): _excluding_themselves(ontology),
    }
    return ontology, [
        f"{action} {counted(len(names), noun)}: {listed(names, _NAMES_SHOWN)}."
        for (action, noun), names in repairs.items()
        if names
    ]


def _refuse_cycles(table_name: str, parents: dict[str, set[str]], row_of: dict[str, int]) -> None:
    levels: dict[str, int] = {}
    try:
        for name in TopologicalSorter({name: sorted(own) for name, own in parents.items()}).static_order():
            levels[name] = 1 + max((levels[parent] for parent in parents[name]), default=0)
            if levels[name] > MAX_LEVELS:
                message = f"'{name}' is past the limit of {MAX_LEVELS} levels of parents. Flatten the hierarchy."
                raise CohortError(table_name, [Problem(message, row_of[name])])
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"'{cycle[0]}' is its own ancestor ({' > '.join(cycle)}). Remove one of these parents."
        raise CohortError(table_name, [Problem(message, row_of[cycle[0]])]) from None


def _with_missing_ancestors(ontology: Ontology) -> list[str]:
    """A file that gives only direct parents is tidy. One that gives some grandparents meant to give them all."""
    lists_grandparents = any(
        not ontology.ancestors(parent).isdisjoint(term.parents) for term in ontology.terms for parent in term.parents
    )
    incomplete = [term.name for term in ontology.terms if len(ontology.ancestors(term.name)) > len(term.parents)]
    return incomplete if lists_grandparents else []


def _excluding_themselves(ontology: Ontology) -> list[str]:
    excludes = {term.name: frozenset(term.excludes) for term in ontology.terms}
    lineages = ((name, ontology.with_ancestors([name])) for name in excludes)
    return [name for name, lineage in lineages if any(not lineage.isdisjoint(excludes[own]) for own in lineage)]
