"""Finds an ontology's terms in a sentence, however they are inflected or interrupted."""

import itertools
from collections.abc import Iterator

from lesionary.ontology.terms import Ontology
from lesionary.text.phrases import Found, Phrases, longest
from lesionary.text.words import lemma, split_words, word_set

# Words that can stand inside a phrase without changing what it names: 'the heart is again mildly enlarged'.
_ASIDE_WORDS = word_set(
    "the is are was were be been has have appear appears appeared remain remains remained seems again still now also "
    "not quite somewhat very borderline mild moderate slight stable unchanged size silhouette shadow contour "
    "xxx xxxx xxxxx"  # Where de-identification took a word out.
)
_SIDES = word_set("left right")
_DIRECTIONS = word_set(
    "anterior posterior medial lateral superior inferior upper lower mid central peripheral pole common"
)
_ADJECTIVE_ENDINGS = ("al", "ar", "ic", "ary", "ior")
_AT_THE_SITE = ("intra", "endo", "juxta", "sub")
_JOINING = word_set("and or and/or /")
# Set phrases that hold a term's word but are not about it. An ontology that names one overrules this.
_IDIOMS = (
    "mass effect|body mass|muscle mass|bone mass|by and large|on the other hand|head and neck|in the face of"
    "|small airway|large airway|small vessel|large vessel|small cell|large cell|solid organ|bone window|lung window"
    "|subcutaneous emphysema|soft tissue emphysema|cystic fibrosis|cystic duct|fatty infiltration|vertebral collapse"
    "|vertebral body collapse|chest pain|chest tube"
)
_STUDIES = [
    wording.format(site=site, study=study)
    for wording in ("{site} {study}", "{study} {site}", "{study} of {site}")
    for site in ("head", "neck", "chest", "thorax", "abdomen", "pelvis")
    for study in ("CT", "MRI", "radiograph", "x-ray", "view", "scan", "examination")
]
_NAME, _SYNONYM, _REWORDING, _IDIOM = range(4)


class TermFinder:
    def __init__(self, ontology: Ontology) -> None:
        self._kinds = {term.name: term.kind for term in ontology.terms}
        sites = [(term.name, *term.synonyms) for term in ontology.terms if term.kind == "body part"]
        alike = {word.lower(): words for names in sites if (words := _single_words(names)) for word in words}
        entries = [(_keys(idiom), "", _IDIOM) for idiom in (*_IDIOMS.split("|"), *_STUDIES)]
        for term in ontology.terms:
            for phrase, rank in [(term.name, _NAME), *((synonym, _SYNONYM) for synonym in term.synonyms)]:
                entries.append((_keys(phrase), term.name, rank))
                reworded = _rewordings(phrase, alike, is_site=term.kind == "body part")
                entries += [(_keys(other), term.name, _REWORDING) for other in reworded]
        self.compounds = _compounds(ontology)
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
            """A conjunction is skipped only with the adjective after it: 'pleural and effusion' is no phrase."""
            return not any(
                after - before == 2 and words[before + 1] in _JOINING and words[before] not in _SIDES
                for before, after in itertools.pairwise(found.places)
            )

        found = list(filter(is_whole, self._phrases.find([lemma(word) for word in words], may_skip)))
        kept = [one for one in longest(found) if one.meanings != [""]]
        # The longest match wins, but a site that is named after what is there still says so: 'hilar adenopathy'.
        sites = {one.last for one in kept if len(one.places) > 1 and self._kinds[one.meanings[0]] == "body part"}
        nouns = longest(one for one in found if one.last in sites and self._kinds.get(one.meanings[0]) == "type")
        # And a left lung is a lung, whether or not the ontology says so.
        unsided = {one.places[1:] for one in kept if words[one.first] in _SIDES | _DIRECTIONS}
        nouns += [one for one in found if one.places in unsided and one.meanings != [""]]
        return sorted({one.places: one for one in (*nouns, *kept)}.values(), key=lambda one: one.places)


def _is_adjective(word: str) -> bool:
    return word in _DIRECTIONS or (len(word) > 4 and word.endswith(_ADJECTIVE_ENDINGS))


def _keys(phrase: str) -> list[str]:
    words = split_words(phrase)[0]
    # Articles are skipped in the text, so that 'head of pancreas' and 'head of the pancreas' are one phrase.
    return [lemma(word) for word in words if word != "the"]


def _single_words(names: tuple[str, ...]) -> list[str]:
    """A site's noun and adjective. A longer list holds its parts too, and 'trachea' cannot stand for 'bronchus'."""
    words = [name for name in names if name.isalpha()]
    return words[:2] if names[0].isalpha() else []


def _rewordings(phrase: str, alike: dict[str, list[str]], *, is_site: bool) -> Iterator[str]:
    if "-" in phrase:
        yield phrase.replace("-", "")
    first, *rest = phrase.lower().split() or [""]
    if is_site and not rest and _is_adjective(first):
        yield from (prefix + first for prefix in _AT_THE_SITE)
    if first.endswith("ous") and not rest:
        yield f"{first}ly"
    if first.endswith("ed") and rest:  # 'Enlarged heart': 'heart is enlarged', 'enlargement of the heart'.
        yield " ".join([*rest, "is", first])
        yield " ".join([first, "of", *rest])
    for site in alike.get(first, [first]) if 1 <= len(rest) <= 3 else ():  # 'Pancreatic head': 'head of the pancreas'.
        yield " ".join([site, *rest])
        yield " ".join([*rest, "of", site])


def _compounds(ontology: Ontology) -> dict[str, list[tuple[str, str]]]:
    """For a noun such as 'mass', each (site, term) such as ('liver', 'liver mass') that the ontology has."""
    compounds: dict[str, list[tuple[str, str]]] = {}
    for term in ontology.terms:
        ancestors = ontology.ancestors(term.name)
        for site in ancestors:
            if (noun := term.name.removeprefix(f"{site} ")) in ancestors and ontology.by_name[site].kind == "body part":
                compounds.setdefault(noun, []).append((site, term.name))
    return compounds
