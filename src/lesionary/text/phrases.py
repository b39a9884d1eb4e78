"""Finds phrases among words, in time that does not depend on how many phrases there are."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")

_MOST_SKIPPED = 5


@dataclass(frozen=True, slots=True)
class Found(Generic[T]):
    meanings: list[T]
    places: tuple[int, ...]  # Of its own words, without those that were skipped.

    @property
    def first(self) -> int:
        return self.places[0]

    @property
    def last(self) -> int:
        return self.places[-1]


@dataclass(slots=True)
class _Node(Generic[T]):
    following: dict[str, "_Node[T]"] = field(default_factory=dict)
    meanings: list[T] = field(default_factory=list)
    rank: int = 0


class Phrases(Generic[T]):
    def __init__(self, entries: Iterable[tuple[Sequence[str], T, int]]) -> None:
        """Each entry is (keys, meaning, rank). Of equal phrases, only those of the lowest rank count."""
        self._root = _Node[T]()
        for keys, meaning, rank in entries:
            node = self._root
            for key in keys:
                node = node.following.get(key) or node.following.setdefault(key, _Node())
            if not node.meanings or rank < node.rank:
                node.meanings, node.rank = [meaning], rank
            elif rank == node.rank and meaning not in node.meanings:
                node.meanings.append(meaning)

    def find(self, keys: Sequence[str], may_skip: Callable[[int, int], bool]) -> Iterator[Found[T]]:
        """Every occurrence, by its first word. `may_skip(matched, place)` lets a word stand after a matched one."""
        roots = self._root.following
        for first, key in enumerate(keys):
            open_ends: list[tuple[_Node[T], tuple[int, ...]]] = [(roots[key], (first,))] if key in roots else []
            while open_ends:
                node, places = open_ends.pop()
                if node.meanings:
                    yield Found(node.meanings, places)
                taken = set()  # Only the nearest of repeated words, which would otherwise multiply the paths.
                for place in range(places[-1] + 1, min(len(keys), places[-1] + 2 + _MOST_SKIPPED)):
                    if keys[place] in node.following and keys[place] not in taken:
                        taken.add(keys[place])
                        open_ends.append((node.following[keys[place]], (*places, place)))
                    if not node.following or not may_skip(places[-1], place):
                        break


def longest(found: Iterable[Found[T]]) -> list[Found[T]]:
    """Drop each phrase whose words all belong to a longer one. Phrases that only overlap both stay."""
    kept: list[Found[T]] = []
    holders: dict[int, list[Found[T]]] = {}
    for one in sorted(found, key=lambda one: -len(one.places)):
        if not any(set(one.places) <= set(holder.places) for holder in holders.get(one.first, ())):
            kept.append(one)
            for place in one.places:
                holders.setdefault(place, []).append(one)
    return sorted(kept, key=lambda one: one.places)
