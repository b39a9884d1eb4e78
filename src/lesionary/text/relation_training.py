"""Trains the relation network, and gives the rules' answers to compare it with."""

import hashlib

import numpy as np

from lesionary.networks.schedule import Schedule
from lesionary.ontology.reading import read_ontology
from lesionary.store.cache import Cache
from lesionary.store.records import digest_of
from lesionary.text.bookmarks import clause_starts, described_clauses
from lesionary.text.matching import TermFinder
from lesionary.text.phrases import Found
from lesionary.text.relation_examples import Example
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

_SCHEDULE = Schedule(epochs=30, most_steps=1500, batch_size=32, learning_rate=0.01, anneals=True, weight_decay=1e-5)
_WORD_DROPOUT = 0.1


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
