"""Words with their places in the text, and the form in which their variants are equal."""

import re
from functools import lru_cache

import simplemma

_PREFIXES = "non|para|peri|retro|sub|hypo|hyper|iso|intra|inter|extra|supra|infra|juxta|pre|multi|semi|hemi"
_HYPHEN = "[-\u2010\u2011]"
NUMBER_SIGN = r"(?<=[^\W\d_][ ])no\.(?=[ ]?\d)"  # 'Nodule no. 2' denies nothing.
_TOKEN = re.compile(
    rf"""other_bmk | bookmark_?\d* (?!\w) | {NUMBER_SIGN} | and/or | [rwsh]/[op]\b | \d+(?:\.\d+)?
    | (?:non[ ]|(?:{_PREFIXES}){_HYPHEN})? [^\W\d_][^\W_]* (?:['’]t\b|{_HYPHEN}like\b)?
    | [,;:()/?] | (?<=\s)[-–—=](?=\s)""",
    re.IGNORECASE | re.VERBOSE,
)
_JOINTS = str.maketrans({"’": "'"} | dict.fromkeys(" -\u2010\u2011"))
BOOKMARK = re.compile(r"other_bmk|bookmark_?(\d{0,6})")

# The dictionary lacks much of medicine's Latin and Greek. Both the ontology and the text pass through these, so an
# ending need only come out the same for the singular and the plural.
_ENDINGS = [
    (re.compile(ending), replacement)
    for ending, replacement in {
        "(?<=ss)es?$": "",
        "(?<=[aeoy])ses$": "sis",
        "omata$": "oma",
        "aces$": "ax",
        "(?<=...)ae$": "a",
        "(?<=hil)a$|(?<=sept)a$|(?<=acetabul)a$": "um",
        "(?<=...)ies$": "y",
        "(?<=..[^siu])s$": "",
        "(?<=.....)ment$": "",  # Enlargement, enlarged.
        "[ao]e(?=..)": "e",  # Oedema, haemorrhage.
        "(?<=...)our$": "or",
    }.items()
]
_LONGEST_WORD = 50


def split_words(text: str, start: int = 0, end: int | None = None) -> tuple[list[str], list[tuple[int, int]]]:
    """Lower-case words, numbers and clause marks, and their offsets. `Non-calcified` is the word `noncalcified`."""
    matches = list(_TOKEN.finditer(text, start, len(text) if end is None else end))
    return [_plain(match[0]) for match in matches], [match.span() for match in matches]


@lru_cache(maxsize=200_000)
def _plain(word: str) -> str:
    return word.lower().translate(_JOINTS) or ":"


@lru_cache(maxsize=200_000)
def lemma(word: str) -> str:
    """A key that inflections and British spellings of a word share. It need not be a word itself."""
    if not word.isalpha() or len(word) > _LONGEST_WORD:
        return word
    # 'Lower' is not 'low', nor does 'larger than before' say 'large'. Short words are often abbreviations.
    if not word.endswith(("er", "est")) and (len(word) > 3 or word in ("is", "are", "was", "has", "had")):
        word = simplemma.lemmatize(word, lang="en").lower()
    for ending, replacement in _ENDINGS:
        word = ending.sub(replacement, word)
    return word


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())
