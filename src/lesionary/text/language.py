"""Tells English, even a radiologist's telegraphic English, from other languages."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

import simplemma

from lesionary.text.words import lemma, word_set

# Frequent words of German, Dutch, French, Spanish, Portuguese, Italian, the Nordic languages, Polish and Turkish.
_FOREIGN = word_set(
    "der die das und kein keine keinen nicht ohne mit im ist des dem geen het een van en zonder le la les du de pas "
    "sans avec est une dans aucun el los las del sin con se ni una sem com não da uma di della nel non senza nessun "
    "och og ikke inte ingen bez nie się jest ve ile yok"
)
_ENGLISH = word_set("the is are of and or with without there in to was for not")
_MEDICAL = re.compile(r"(?:al|ar|ic|ous|oma|osis|itis|pathy|megaly|ary|oid|ed|ing|ly|ity|dense)s?$|^x+$|^bookmark")


def is_english(words: Iterable[str], vocabulary: Collection[str]) -> bool:
    """`vocabulary` holds the lemmas of the ontology, which count as English."""
    letters = [word for word in words if word.isalpha()]
    judged = [word for word in letters if len(word) > 3 or not word.isascii()]  # Not abbreviations.
    strange = sum(not _looks_english(word) and lemma(word) not in vocabulary for word in judged)
    if not strange:
        return True
    foreign, english = sum(word in _FOREIGN for word in letters), sum(word in _ENGLISH for word in letters)
    if foreign > english:
        return strange < len(judged) / 4
    return english > 0 or strange <= len(judged) / 2 or (strange < 3 and all(map(str.isascii, judged)))


@lru_cache(maxsize=200_000)
def _looks_english(word: str) -> bool:
    return word.isascii() and (simplemma.is_known(word, lang="en") or bool(_MEDICAL.search(word[-12:])))
