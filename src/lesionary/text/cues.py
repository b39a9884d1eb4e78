"""The English that negates a finding, hedges it, or shows that it is not one."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from lesionary.text.phrases import Found, Phrases
from lesionary.text.words import split_words, word_set

Status = Literal["present", "uncertain", "negated", "ignored"]
# `either` looks ahead if a phrase follows it, and otherwise back: 'resolved effusion', 'the effusion has resolved'.
Reach = Literal["ahead", "back", "either", "neighbours", "landmark", "stop", "none"]


@dataclass(frozen=True)
class Cue:
    status: Status
    reach: Reach
    overrules: bool = False  # What is denied of a relative, or under a condition, is not denied of the patient.


_SEEN = (
    "seen+identified+visualized+visualised+visible+present+demonstrated+evident+detected+appreciated+noted+observed"
    "+found+apparent+shown+confirmed+elicited+reported+redemonstrated+suspected+suggested"
)
_CHANGE = "change+changes+changed+increase+increased+decrease+decreased+growth+grown+progression+improvement+worsening"
_RESOLVED = "resolved+cleared+disappeared+resected+removed+excised"
_CANNOT = "cannot+can't+not+difficult+hard+impossible+unable"
_KIN = (
    "mother+father+sister+brother+sisters+brothers+sibling+aunt+uncle+grandmother+grandfather+cousin+maternal+paternal"
)

# Phrases are separated by commas, and a plus sign joins the words that can fill one place.
_CUES = {
    Cue("negated", "ahead"): (
        "no, no evidence, not, without, w/o, never, neither, nor, denies+denied+deny+denying, negative+neg+ve for,"
        "free+clear+devoid of, lacks+lacking, fails+failed to,"
        "absence+lack of, resolution+clearing+clearance+disappearance+removal of,"
        "resection+excision of, rather than, instead of, ruled out for, argues+argue against, inconsistent with,"
        "doesn't+don't+didn't+isn't+aren't+wasn't+weren't+hasn't+haven't+hadn't, unremarkable for, excludes"
    ),
    Cue("negated", "either"): f"{_RESOLVED}, absent, ruled out, no longer, no longer {_SEEN}",
    Cue("negated", "back"): f"not+isn't+aren't+wasn't+weren't {_SEEN}, none, negative+neg, excluded, nil, free, : n+0",
    Cue("uncertain", "ahead"): (
        "may+might+could, can represent+reflect, possibly+probably+perhaps+presumably+presumed+maybe+questionably,"
        "question+possibility+suspicion+suggestion of, suspicious+concerning+worrisome+concern+suspicion for,"
        "suggestive+suspicious of, suggest+suggests+suggesting, suspect, question, query, favor+favors+favoring,"
        "favour+favours+favouring, differential, considerations+possibilities include, consider, either, whether,"
        "thought+felt+believed+favored+favoured to, rule out, r/o, potentially,"
        "appropriate+correct+proper+right clinical setting+context"
    ),
    Cue("uncertain", "either"): (
        "likely+unlikely, possible+probable+suspected+questionable+equivocal+questioned+doubtful, favored+favoured,"
        f"{_CANNOT} exclude, {_CANNOT} rule out, not possible to exclude, not possible to rule out"
    ),
    Cue("uncertain", "back"): (
        f"{_CANNOT} excluded, {_CANNOT} ruled out, suggested, considered, consideration+possibility, uncertain+unknown,"
        f"may+might+could {_SEEN}, in the differential, ?"
    ),
    Cue("uncertain", "neighbours"): "or, and/or, versus+vs",
    Cue("ignored", "ahead"): (
        "history+hx of, h/o, in case of, risk of+for, to exclude, to rule out,"
        "evaluate+evaluation+evaluated+assess+assessment+screening+monitor+watch+look+workup+correlate+return+call for,"
        "sensitive+sensitivity+insensitive for, detection of, in+for detecting, to prevent+detect+identify"
    ),
    Cue("ignored", "ahead", overrules=True): f"{_KIN}, family history, if",
    Cue("ignored", "back"): f"in {_KIN}, in his+her+the+a {_KIN}",
    Cue("ignored", "landmark"): (
        "anterior+posterior+medial+lateral+superior+inferior+adjacent+next+close+cranial+caudal+deep+superficial to,"
        "abutting+abuts+displacing+displaces+compressing+compresses+surrounding+near+behind+beside, separate from"
    ),
    Cue("present", "stop"): (
        "but, however, although+though, yet, except, apart+aside from, other than, besides, whereas+while, despite,"
        "nevertheless, because, ;, who, cause+causes+source+etiology+aetiology+explanation+reason of+for, to explain,"
        "account for, positive for, presents+presented+presenting with, complains+complained+complaining of,"
        f"no+not+without {_CHANGE}, no+without evidence+sign+signs of {_CHANGE}"
    ),
    Cue("present", "none"): (
        f"not+nearly+partially+partly+incompletely+almost+largely+mostly {_RESOLVED}, not only, no+without doubt,"
        "partial+incomplete+near+almost+some+ensure+document+confirm+no+without resolution+clearing+resection of,"
        "gram negative, triple negative, with or without, or more+less+so+greater+larger+smaller, one or two,"
        "two or three, whether or not, without contrast, if not, if any, no more+larger+greater+less than"
    ),
}
# Words that can stand inside a cue: 'no significant interval change', 'cannot be entirely excluded'.
_INSIDE = word_set(
    "be been to any significant substantial appreciable interval definite further complete well also yet iv intravenous"
)


def _spellings(phrases: str) -> list[list[str]]:
    places = [[place.split("+") for place in phrase.split()] for phrase in phrases.split(",")]
    return [split_words(" ".join(words))[0] for phrase in places for words in itertools.product(*phrase)]


_PHRASES = Phrases((words, cue, 0) for cue, phrases in _CUES.items() for words in _spellings(phrases))


def find_cues(words: list[str], taken: Collection[int]) -> list[Found[Cue]]:
    """From left to right, the longest at each place. The places of terms' words are `taken`."""
    cues: list[Found[Cue]] = []
    found = _PHRASES.find(words, lambda _, place: words[place] in _INSIDE or words[place].endswith("ly"))
    for cue in sorted(found, key=lambda cue: (cue.first, -cue.last)):
        if (not cues or cue.first > cues[-1].last) and not any(place in taken for place in cue.places):
            cues.append(cue)
    return cues
