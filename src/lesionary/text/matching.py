"""Finds an ontology's terms in a sentence, however they are inflected or interrupted."""

import itertools
from collections.abc import Iterator

from lesionary.ontology.terms import Ontology
from lesionary.text.phrases import Found, Phrases, longest
from lesionary.text.words import lemma, split_words, word_set

# Words that can stand inside a phrase without changing what it names: 'the heart is again mildly enlarged'.
_ASIDE_WORDS = word_set(
    "the is are was were be been has have appear appears appeared remain remains remained seems again still now also "
    "not quite somewhat very borderline mild moderate slight stable unchanged size silhouette shadow contour"
)
_SIDES = word_set("left right")
_DIRECTIONS = word_set("anterior posterior medial lateral superior inferior upper lower mid central peripheral pole")
_ADJECTIVE_ENDINGS = ("al", "ar", "ic", "ary", "ior")
_JOINING = word_set("and or and/or /")
# Set phrases that hold a term's word but are not about it. An ontology that names one overrules this.
_IDIOMS = (
    "mass effect|body mass|muscle mass|bone mass|by and large|on the other hand|head and neck|in the face of"
    "|small airway|large airway|small vessel|large vessel|small cell|large cell|solid organ|bone window|lung window"
    "|subcutaneous emphysema|soft tissue emphysema|cystic fibrosis|cystic duct|fatty infiltration|vertebral collapse"
    "|vertebral body collapse|chest pain|chest tube|chest radiograph|chest x-ray|chest ct"
)
_NAME, _SYNONYM, _REWORDING, _IDIOM = range(4)


class TermFinder:
    def __init__(self, ontology: Ontology) -> None:
        entries = [(_keys(idiom), "", _IDIOM) for idiom in _IDIOMS.split("|")]
        for term in ontology.terms:
            for phrase, rank in [(term.name, _NAME), *((synonym, _SYNONYM) for synonym in term.synonyms)]:
                entries.append((_keys(phrase), term.name, rank))
                entries += [(_keys(reworded), term.name, _REWORDING) for reworded in _rewordings(phrase)]
        self._phrases = Phrases(entry for entry in entries if entry[0])
        self.vocabulary = frozenset(key for keys, _, _ in entries for key in keys)

    def find(self, words: list[str]) -> list[Found[str]]:
        def may_skip(matched: int, place: int) -> bool:
            word, following = words[place], words[place + 1] if place + 1 < len(words) else ""
            if word in _ASIDE_WORDS or word.endswith("ly") or (word == "to" and following.endswith("ly")):
                return True
            if words[matched] in _SIDES:  # 'Right posterior renal cyst', 'left and right kidneys'.
                return _is_adjective(word) or word in _SIDES or (word in _JOINING and following in _SIDES)
            # 'Pleural or pericardial effusion', 'upper and lower lobes'.
            is_pair = place - matched <= 2 and words[matched + 1] in _JOINING and _is_adjective(words[matched])
            return is_pair and (place == matched + 1 or _is_adjective(word))

        def is_whole(found: Found[str]) -> bool:
            """'Left renal and pulmonary' share nothing, so a conjunction is skipped only with the adjective after it."""
            return not any(
                after - before == 2 and words[before + 1] in _JOINING and words[before] not in _SIDES
                for before, after in itertools.pairwise(found.places)
            )

        found = self._phrases.find([lemma(word) for word in words], may_skip)
        return [one for one in longest(filter(is_whole, found)) if one.meanings != [""]]


def _is_adjective(word: str) -> bool:
    return word in _DIRECTIONS or (len(word) > 4 and word.endswith(_ADJECTIVE_ENDINGS))


def _keys(phrase: str) -> list[str]:
    words = split_words(phrase)[0]
    # Articles are skipped in the text, so that 'head of pancreas' and 'head of the pancreas' are one phrase.
    return [lemma(word) for word in words if word != "the"]


def _rewordings(phrase: str) -> Iterator[str]:
    if "-" in phrase:
        yield phrase.replace("-", "")
    words = phrase.lower().split()
    if 2 <= len(words) <= 4:
        if words[0].endswith("ed"):  # 'Enlarged heart': 'heart is enlarged', 'enlargement of the heart'.
            yield " ".join([*words[1:], "is", words[0]])
            yield " ".join([words[0], "of", *words[1:]])
        yield " ".join([words[-1], "of", *words[:-1]])
