"""Reads sentences that are labelled with the relation of a term to a bookmark."""

import re
from dataclasses import dataclass

from lesionary.errors import CaseError, CohortError, Problem, counted, listed
from lesionary.tables.cells import fold
from lesionary.tables.reading import Table
from lesionary.text.bookmarks import numbered_bookmarks, read_bookmark
from lesionary.text.relations import (
    RELATIONS,
    Pair,
    Relation,
)
from lesionary.text.sentences import split_sentences
from lesionary.text.words import lemma, split_words

FEWEST_SENTENCES = 30
_SPELLINGS: dict[str, Relation] = {
    **dict.fromkeys(("relevant", "present", "affirmed"), "relevant"),
    **dict.fromkeys(("irrelevant", "negated", "absent"), "irrelevant"),
    **dict.fromkeys(("uncertain", "possible"), "uncertain"),
}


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
