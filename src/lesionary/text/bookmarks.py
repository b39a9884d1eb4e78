"""Rules for which of a sentence's bookmarks each word describes."""

import bisect
import itertools
from collections.abc import Sequence

from lesionary.text.phrases import Found
from lesionary.text.words import lemma, word_set

# Nouns that name a lesion without saying which type it is.
LESION_NOUNS = word_set("lesion focus node density abnormality area structure collection deposit implant nodule mass")
_CONTRASTS = word_set("; but while whereas")
# After a comma, these go on about the same lesion.
_CONTINUING = word_set(
    "which that with without measuring likely possibly probably previously now consistent compatible suspicious "
    "concerning suggesting representing may could unchanged stable in at"
)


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
