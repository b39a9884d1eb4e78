"""Rules for which of a sentence's bookmarks each word describes."""

import bisect
import itertools
import re
from collections.abc import Sequence

from lesionary.errors import CaseError, listed
from lesionary.tables.cells import fold, is_missing
from lesionary.text.phrases import Found
from lesionary.text.sentences import Sentence
from lesionary.text.words import BOOKMARK, lemma, word_set

MAX_BOOKMARKS = 500
# Nouns that name a lesion without saying which type it is.
LESION_NOUNS = word_set("lesion focus node density abnormality area structure collection deposit implant nodule mass")
_CONTRASTS = word_set("; but while whereas")
# After a comma, these go on about the same lesion.
_CONTINUING = word_set(
    "which that with without measuring likely possibly probably previously now consistent compatible suspicious "
    "concerning suggesting representing may could unchanged stable in at"
)


def numbered_bookmarks(sentences: list[Sentence], wanted: int | None) -> tuple[list[dict[int, int]], frozenset[int]]:
    """For each sentence, its bookmarks' numbers by their places; and the numbers that the tags are to describe."""
    numbers: list[dict[int, int]] = [{} for _ in sentences]
    marks = [
        (own, place, match)
        for own, sentence in zip(numbers, sentences, strict=True)
        for place, word in enumerate(sentence.words)
        if word[0] in "bo" and (match := BOOKMARK.fullmatch(word))
    ]
    if len(marks) > MAX_BOOKMARKS:
        raise CaseError(f"its report is past the limit of {MAX_BOOKMARKS} bookmarks. Split it.")
    for count, (own, place, match) in enumerate(marks, start=1):
        own[place] = int(match[1] or count)
    if wanted is None:
        return numbers, frozenset(own[place] for own, place, match in marks if match[0] != "other_bmk")
    present = sorted({own[place] for own, place, _ in marks})
    if wanted not in present:
        raise CaseError(f"its report has no bookmark {wanted} (it has {listed(present) or 'none'}). Mend the cell.")
    return numbers, frozenset([wanted])


def read_bookmark(cell: str) -> int | None:
    """The number in a cell of the column `bookmark`."""
    if is_missing(cell):
        return None
    if not (match := re.fullmatch(r"(?:bookmark_?)?(\d{1,6})(?:[.,]0+)?", fold(cell))):
        raise CaseError(f"its bookmark is '{cell[:30]}'. Give the bookmark's number in the report, from 1.")
    return int(match[1])


def clause_starts(words: list[str], bookmarks: Sequence[int]) -> list[int]:
    """Where the clause of each bookmark starts, given the bookmarks' places."""
    return [0, *(_boundary(words, before, after) for before, after in itertools.pairwise(bookmarks))]


def _boundary(words: list[str], before: int, after: int) -> int:
    def strength(place: int) -> int:
        word, following = words[place], words[place + 1]
        if word in _CONTRASTS:
            return 4
        if word == "and" or words[place : place + 3] == ["as", "well", "as"]:
            return 3 if words[place - 1] == "," or following in ("a", "an", "the", "another") else 2
        return int(word == "," and following not in _CONTINUING)

    return max(range(before + 1, after), key=strength, default=after)


def described_clauses(
    words: list[str], starts: list[int], terms: Sequence[Found[str]], is_type: Sequence[bool]
) -> list[list[int]]:
    """For each term, the clauses whose lesion it describes: its own, and those that leave it unsaid.

    In 'nodules in the lingula BOOKMARK and the right lung BOOKMARK' the second clause has no noun of its own, and in
    'liver cysts BOOKMARK and BOOKMARK' it has nothing at all.
    """
    described = [[bisect.bisect_right(starts, term.first) - 1] for term in terms]
    members: list[list[int]] = [[] for _ in starts]
    for index, (clause,) in enumerate(described):
        members[clause].append(index)
    has_noun = [
        any(is_type[index] for index in own) or any(lemma(word) in LESION_NOUNS for word in words[start:end])
        for own, start, end in zip(members, starts, [*starts[1:], len(words)], strict=True)
    ]
    lenders = [clause for clause, has_one in enumerate(has_noun) if has_one] or [0]
    for clause in (clause for clause, has_one in enumerate(has_noun) if not has_one):
        lender = lenders[max(0, bisect.bisect_left(lenders, clause) - 1)]
        for index in members[lender] if lender != clause else ():
            if not members[clause] or is_type[index] or lemma(words[terms[index].last]) in LESION_NOUNS:
                described[index].append(clause)
    return [sorted(clauses) for clauses in described]
