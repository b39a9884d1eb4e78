"""Reads labelled sentences, and trains the relation network on them."""

import hashlib
import re
from dataclasses import dataclass

import numpy as np

from lesionary.errors import CaseError, CohortError, Problem, counted, listed
from lesionary.networks.schedule import Schedule
from lesionary.ontology.reading import read_ontology
from lesionary.store.cache import Cache
from lesionary.store.records import digest_of
from lesionary.tables.cells import fold
from lesionary.tables.reading import Table
from lesionary.text.bookmarks import clause_starts, described_clauses, numbered_bookmarks, read_bookmark
from lesionary.text.matching import TermFinder
from lesionary.text.phrases import Found
from lesionary.text.relations import (
    DISTANCE_IDS,
    FIRST_WORD_ID,
    RELATIONS,
    WORD_IDS,
    Pair,
    Relation,
    RelationModel,
    encode,
)
from lesionary.text.scopes import scopes_of
from lesionary.text.sentences import split_sentences
from lesionary.text.words import lemma, split_words

FEWEST_SENTENCES = 30
_SPELLINGS: dict[str, Relation] = {
    **dict.fromkeys(("relevant", "present", "affirmed"), "relevant"),
    **dict.fromkeys(("irrelevant", "negated", "absent"), "irrelevant"),
    **dict.fromkeys(("uncertain", "possible"), "uncertain"),
}
_SCHEDULE = Schedule(epochs=30, most_steps=1500, batch_size=32, learning_rate=0.01, anneals=True, weight_decay=1e-5)
_WORD_DROPOUT = 0.1


@dataclass(frozen=True)
class Example:
    pair: Pair
    relation: Relation
    group: str  # The patient, or else the sentence: never on both sides of a split.


def read_examples(table: Table, columns: dict[str, str], *, skips_bad: bool) -> tuple[list[Example], list[Problem]]:
    """Return the examples, and the rows left out. `columns` gives the table's own name of each column."""
    examples, problems = [], []
    for row in table.rows:
        try:
            examples.append(_example({name: row.cells[own] for name, own in columns.items()}))
        except CaseError as error:
            problems.append(Problem(str(error), row.number))
    if problems and not skips_bad:
        raise CohortError(table.name, problems, "Mend these rows, or leave them out with --skip-bad.")
    groups = len({example.group for example in examples})
    if groups < FEWEST_SENTENCES or len({example.relation for example in examples}) < 2:
        found = f"{counted(groups, 'sentence')} or patients, labelled {listed(sorted({e.relation for e in examples}))}"
        message = f"it has {found}. Training takes at least {FEWEST_SENTENCES}, with two relations; hundreds do better."
        raise CohortError(table.name, [Problem(message)])
    return examples, problems


def _example(cells: dict[str, str]) -> Example:
    if fold(cells["relation"]) not in _SPELLINGS:
        raise CaseError(f"its relation is '{cells['relation'][:30]}'. Write one of {listed(RELATIONS)}.")
    sentences = list(split_sentences(cells["sentence"]))
    numbers, targets = numbered_bookmarks(sentences, read_bookmark(cells.get("bookmark", "")))
    if any(numbers) and len(targets) != 1:
        raise CaseError("its sentence does not have exactly one BOOKMARK. Give the number in a column 'bookmark'.")
    if not re.fullmatch(r"\d{0,9}", start := cells.get("start", ""), re.ASCII):
        raise CaseError("its 'start' is not a whole number. Give the term's offset from 0, or leave it blank.")
    keys = [lemma(word) for word in split_words(cells["term"])[0]]
    for sentence, own in zip(sentences, numbers, strict=True):
        bookmark = next((place for place, number in own.items() if number in targets), None)
        lemmas = [lemma(word) for word in sentence.words]
        for first, (offset, _) in enumerate(sentence.spans if keys and (bookmark is not None or not targets) else []):
            if lemmas[first : first + len(keys)] == keys and (not start or offset == int(start)):
                pair = Pair(sentence.words, first, first + len(keys) - 1, bookmark)
                group = cells.get("patient_id") or fold(cells["sentence"])
                return Example(pair, _SPELLINGS[fold(cells["relation"])], group)
    raise CaseError("its term is not in the sentence, or not at 'start'. Give the term in the sentence's own words.")


def by_rule(pairs: list[Pair]) -> list[Relation]:
    """What the rules answer, with the built-in ontology to read the rest of each sentence."""
    ontology = read_ontology()[0]
    finder, types = TermFinder(ontology), {term.name for term in ontology.terms if term.kind == "type"}
    return [_by_rule(pair, finder.find(pair.words), types) for pair in pairs]


def _by_rule(pair: Pair, known: list[Found[str]], types: set[str]) -> Relation:
    term = Found([""], tuple(range(pair.first, pair.last + 1)))
    if pair.bookmark is not None:
        is_type = [not types.isdisjoint(other.meanings) for other in known]
        is_own_type = any(flag and other.last == pair.last for other, flag in zip(known, is_type, strict=True))
        starts = clause_starts(pair.words, pair.bookmarks)
        clauses = described_clauses(pair.words, starts, [term, *known], [is_own_type, *is_type])[0]
        if pair.bookmarks.index(pair.bookmark) not in clauses:
            return "irrelevant"
    status = scopes_of(pair.words, term.places, hedges_alternatives=pair.bookmark is not None)[pair.first].status
    return "relevant" if status == "present" else "uncertain" if status == "uncertain" else "irrelevant"


def fit_relations(examples: list[Example], *, seed: int, cache: Cache) -> RelationModel:
    from lesionary.networks.export import refill_onnx
    from lesionary.networks.relation_cnn import RelationCnn
    from lesionary.networks.training import Batch, Lesson, train_network

    encoded = encode([example.pair for example in examples])
    labels = np.array([RELATIONS.index(example.relation) for example in examples], np.int64)

    def batch(samples: np.ndarray, rng: np.random.Generator | None) -> Batch:
        ids = encoded[samples]
        if rng is not None:  # Other reports have other words.
            words = ids[:, 0]
            words[(words >= FIRST_WORD_ID) & (rng.random(words.shape) < _WORD_DROPOUT)] = 0
        return ids, labels[samples]

    content = [_SCHEDULE.key, hashlib.sha256(encoded.tobytes()).hexdigest(), labels.tolist(), seed]
    network, _ = train_network(
        lambda: RelationCnn(WORD_IDS, DISTANCE_IDS, len(RELATIONS)),
        Lesson(batch, np.arange(len(labels)), np.empty(0, int)),
        _SCHEDULE,
        seed=seed,
        device="cpu",
        cache=cache,
        key=digest_of("relation checkpoint", content),
    )
    return RelationModel(onnx=np.frombuffer(refill_onnx(network, encoded[:2], "relation cnn"), np.uint8))
