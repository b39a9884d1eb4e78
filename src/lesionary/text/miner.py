"""Mines one report: its mentions of terms, and the tags that they add up to."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass, replace

from lesionary.errors import CaseError
from lesionary.ontology.terms import Ontology
from lesionary.tables.cells import is_missing
from lesionary.text.bookmarks import LESION_NOUNS, clause_starts, described_clauses, numbered_bookmarks
from lesionary.text.cues import Status
from lesionary.text.language import is_english
from lesionary.text.matching import TermFinder
from lesionary.text.phrases import Found
from lesionary.text.relations import Pair, RelationModel
from lesionary.text.scopes import Scope, scopes_of
from lesionary.text.sentences import Sentence, split_sentences
from lesionary.text.sizes import Size, find_sizes
from lesionary.text.words import BOOKMARK, lemma, word_set

MAX_REPORT_CHARACTERS = 5_000_000
_HEALTHY = word_set("normal unremarkable clear intact patent")
_COMPOUND_CHARACTERS = 100
_NETWORK = "relation network"


@dataclass(frozen=True)
class Mention:
    """A term at `report[start:end]`. One that describes two bookmarks is two mentions."""

    term: str
    start: int
    end: int
    status: Status
    cue: str  # What gave it that status.
    bookmark: int | None


@dataclass(frozen=True)
class Findings:
    """The three sets are disjoint, and the first two include ancestors. A term in none was not mentioned."""

    tags: frozenset[str] = frozenset()
    uncertain_tags: frozenset[str] = frozenset()
    negated_tags: frozenset[str] = frozenset()
    mentions: tuple[Mention, ...] = ()
    sizes: tuple[tuple[Size, int | None], ...] = ()  # Each with its bookmark.
    bookmarks: frozenset[int] = frozenset()  # Those that the tags describe. Empty if the report has none.
    problem: str = ""  # Why the report was not read. Such a report is not a normal one.


class Miner:
    def __init__(
        self, ontology: Ontology, relations: RelationModel | None = None, *, hedges_alternatives: bool = False
    ) -> None:
        """With `hedges_alternatives`, both sides of any 'or' are uncertain, as they always are at a bookmark."""
        self._ontology, self._relations, self._finder = ontology, relations, TermFinder(ontology)
        self._hedges_alternatives = hedges_alternatives

    def mine(self, report: str, bookmark: int | None = None) -> Findings:
        """If the report has bookmarks, the tags are those of number `bookmark`, or else of every BOOKMARK.

        Raises CaseError for a bookmark that is not there, and past the limits.
        """
        if len(report) > MAX_REPORT_CHARACTERS:
            raise CaseError(f"its report is past the limit of {MAX_REPORT_CHARACTERS:,} characters. Split it.")
        sentences = list(split_sentences(report))
        words = [word for sentence in sentences for word in sentence.words]
        if not any(word.isalnum() for word in words) or (len(words) < 4 and is_missing(report)):
            return Findings(problem="empty report")
        if not is_english(words, self._finder.vocabulary):
            return Findings(problem="not English")
        numbers, targets = numbered_bookmarks(sentences, bookmark)
        mentions: list[Mention] = []
        sizes: list[tuple[Size, int | None]] = []
        for sentence, own in zip(sentences, numbers, strict=True):
            starts = clause_starts(sentence.words, list(own))
            mentions += self._with_compounds(list(self._mentions(sentence, own, starts)))
            offsets = [sentence.spans[start][0] for start in starts[1:]]
            owners: list[int | None] = [*own.values()] or [None]
            measured = find_sizes(report, max(0, sentence.spans[0][0] - 1), sentence.spans[-1][1])
            sizes += [(size, owners[bisect.bisect_right(offsets, size.start)]) for size in measured]

        def named(status: Status) -> frozenset[str]:
            wanted = (mention for mention in mentions if not any(numbers) or mention.bookmark in targets)
            return frozenset(mention.term for mention in wanted if mention.status == status)

        tags = self._ontology.with_ancestors(named("present"))
        uncertain = self._ontology.with_ancestors(named("uncertain")) - tags
        return Findings(tags, uncertain, named("negated") - tags - uncertain, tuple(mentions), tuple(sizes), targets)

    def _with_compounds(self, mentions: list[Mention]) -> list[Mention]:
        """'A mass in the liver' is a liver mass. A noun joins the sites near it that share its bookmark."""
        standing: dict[tuple[str, int | None], list[int]] = {}
        for mention in mentions:
            if mention.status == "present":
                standing.setdefault((mention.term, mention.bookmark), []).append(mention.start)
        return mentions + [
            replace(mention, term=compound)
            for mention in mentions
            for site, compound in self._finder.compounds.get(mention.term, ())
            if mention.status in ("present", "uncertain")
            and _is_near(mention.start, standing.get((site, mention.bookmark), []))
        ]

    def _mentions(self, sentence: Sentence, numbers: dict[int, int], starts: list[int]) -> Iterator[Mention]:
        terms = self._finder.find(sentence.words)
        if not terms:
            return
        kinds = [self._ontology.by_name[term.meanings[0]].kind for term in terms]
        hedges = self._hedges_alternatives or bool(numbers)
        scopes = _term_scopes(sentence, terms, [kind == "body part" for kind in kinds], hedges_alternatives=hedges)
        places: list[int | None] = [*numbers] or [None]
        clauses = described_clauses(sentence.words, starts, terms, [kind == "type" for kind in kinds])
        for term, scope, own in zip(terms, scopes, clauses, strict=True):
            links = [(places[clause], scope) for clause in own]
            if self._relations and scope.status in ("present", "uncertain"):
                links = _learnt_links(self._relations, sentence.words, term, places)
            start, end = sentence.spans[term.first][0], sentence.spans[term.last][1]
            for name in term.meanings:
                for place, link in links:
                    yield Mention(name, start, end, link.status, link.cue, None if place is None else numbers[place])


def _is_near(offset: int, sorted_offsets: list[int]) -> bool:
    nearest = bisect.bisect_left(sorted_offsets, offset - _COMPOUND_CHARACTERS)
    return nearest < len(sorted_offsets) and sorted_offsets[nearest] <= offset + _COMPOUND_CHARACTERS


def _term_scopes(
    sentence: Sentence, terms: list[Found[str]], is_body_part: list[bool], *, hedges_alternatives: bool
) -> list[Scope]:
    """The status of each term, by rule."""
    words = sentence.words
    by_word = scopes_of(
        words, {place for term in terms for place in term.places}, hedges_alternatives=hedges_alternatives
    )
    # The last word shows a cue inside the term: 'heart is not enlarged'.
    scopes = [by_word[term.first] if by_word[term.first].status != "present" else by_word[term.last] for term in terms]
    scopes = [
        Scope() if scope.is_landmark and not is_place else scope
        for scope, is_place in zip(scopes, is_body_part, strict=True)
    ]
    if sentence.is_aside:
        return [scope if scope.status == "negated" else Scope("ignored", "heading") for scope in scopes]
    if not any(is_body_part):
        return scopes
    # 'The liver is normal' and 'Liver: no mass' name a place, but put no lesion there.
    standing = [word for word, scope in zip(words, by_word, strict=True) if scope.status != "negated"]
    denial = next((scope for scope in by_word if scope.status == "negated"), None) or next(
        (Scope("negated", word) for word in standing if word in _HEALTHY), None
    )
    has_lesion = any(
        scope.status != "negated" and not is_place for scope, is_place in zip(scopes, is_body_part, strict=True)
    ) or any(lemma(word) in LESION_NOUNS or BOOKMARK.fullmatch(word) for word in standing)
    if denial is None or has_lesion:
        return scopes
    return [denial if scope.status == "present" else scope for scope in scopes]


def _learnt_links(
    relations: RelationModel, words: list[str], term: Found[str], places: list[int | None]
) -> list[tuple[int | None, Scope]]:
    answers = relations.classify([Pair(words, term.first, term.last, place) for place in places])
    return [
        (place, Scope("present" if answer == "relevant" else "uncertain", _NETWORK))
        for place, answer in zip(places, answers, strict=True)
        if answer != "irrelevant"
    ] or [(None, Scope("ignored", _NETWORK))]
