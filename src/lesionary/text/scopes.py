"""How far each cue reaches, which gives every word of a sentence a status."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass

from lesionary.text.cues import Cue, Reach, Status, find_cues
from lesionary.text.phrases import Found
from lesionary.text.words import BOOKMARK, lemma, word_set

_VERBS = word_set(
    "is are was were has have had shows show showed demonstrates demonstrated reveals revealed appears appear "
    "remains remain persists persist measures measure does did"
)
_PREPOSITIONS = word_set("in of within on at to from around along near for by since over into with")
# A phrase that starts so asserts something: 'no pneumothorax, small left effusion'.
_ASSERTING = word_set(
    "a an the there this these it he she they patient stable unchanged persistent mild mildly moderate severe small "
    "minimal tiny trace slight multiple several few some bilateral left right only just possible probable likely "
    "possibly probably questionable now again"
)
_SUBJECTS = word_set("there it he she they we i")
_DEFINITE = word_set("the this these his her known")
# 'No evidence of the nodule' denies the nodule, whereas 'no enhancement of the nodule' takes it for granted.
_EVIDENCE = word_set("evidence sign signs trace visualization recurrence any none")
_SEPARATORS = word_set(", and with")
_AGREEING = word_set("consistent compatible keeping associated")  # Their 'with' starts no new statement.
_ALTERNATIVES = word_set("or nor and/or")
_CLAUSE_MARKS = word_set(", ; : ( ) ?")
_FUNCTION_WORDS = _PREPOSITIONS | _CLAUSE_MARKS | word_set("and or but as compared after given now today than")
_PHRASE_ENDS = (_FUNCTION_WORDS - {"of"}) | _VERBS | word_set("versus vs")
_DESCRIBING = word_set(
    "minimal mild slight trace moderate severe extensive patchy streaky linear focal diffuse scattered subsegmental "
    "discoid bilateral basilar bibasilar basal base bases apical biapical midlung perihilar lingula lingular "
    "retrocardiac adjacent associated residual improved increased stable unchanged small left right upper lower"
)
# One such lesion has one diagnosis, whereas states of a tissue can be there together.
_DISCRETE = word_set("lesion nodule mass cyst node tumor neoplasm cancer carcinoma metastasis abscess granuloma polyp")
_ADJECTIVE_ENDINGS = ("al", "ic", "ary", "ous", "ed", "dense", "solid")
_PRIORITY: dict[Status, int] = {"present": 0, "uncertain": 1, "ignored": 2, "negated": 3}
_LIST_ITEM_WORDS, _ALTERNATIVE_WORDS = 6, 8
_LOOK_WORDS = 40  # Around a comma or back from a cue; it keeps an endless sentence linear in time.


@dataclass(frozen=True)
class Scope:
    status: Status = "present"
    cue: str = ""
    is_landmark: bool = False  # A body part here is beside the lesion, not its site.


_PLAIN = Scope()


def scopes_of(words: list[str], taken: Collection[int], *, hedges_alternatives: bool) -> list[Scope]:
    """The scope of each word. The places of terms' own words are `taken`, and are never read as cues.

    Without `hedges_alternatives`, 'or' and 'versus' cast no doubt on what the report describes as seen.
    """
    cues = {cue.first: (cue, _reach(words, cue)) for cue in find_cues(words, taken)}
    scopes = _ahead(words, cues, taken)
    stops = {cue.last for cue, reach in cues.values() if reach in ("stop", "back")}
    for cue, reach in cues.values():
        if reach == "back":
            places = _subject(words, cue.first, stops, taken)
        elif reach == "neighbours" and (hedges_alternatives or not _is_described(words, cue.first)):
            places = range(max(0, cue.first - 1), _alternative_end(words, cue, taken))
        elif reach == "landmark":
            places = range(cue.last + 1, _phrase_end(words, cue.last, taken))
        else:
            continue
        scope = _scope(words, cue)
        for place in places:
            if _PRIORITY[scope.status] > _PRIORITY[scopes[place].status]:
                scopes[place] = scope
    return scopes


def _scope(words: list[str], cue: Found[Cue]) -> Scope:
    meaning = cue.meanings[0]
    return Scope(meaning.status, " ".join(words[place] for place in cue.places), meaning.reach == "landmark")


def _word(words: list[str], place: int) -> str:
    return words[place] if 0 <= place < len(words) else ""


def _reach(words: list[str], cue: Found[Cue]) -> Reach:
    reach, word = cue.meanings[0].reach, words[cue.first]
    before, after = _word(words, cue.first - 1), _word(words, cue.last + 1)
    is_last = not after or after in _CLAUSE_MARKS
    is_answer = word in ("no", "denied") or (word == "not" and before in _VERBS)
    if is_answer and is_last and after != ":":  # 'Effusion: no', 'an effusion is seen, but a mass is not'.
        return "back"
    if word == ":":  # 'Effusion: N' and 'Metastases: 0', but not 'Cyst: 0 HU' or 'Cyst: 0,5 cm'.
        return "back" if is_last and after != ":" and not _word(words, cue.last + 2).isdigit() else "none"
    if word == "free" and reach == "back" and not is_last:  # 'Free fluid', as opposed to 'cancer-free'.
        return "none"
    if word == "?" and after:
        return "none" if after in ("no", "none", "yes", "absent", "negative") else "ahead"
    if word == "may" and after[:1].isdigit():  # The month.
        return "none"
    if word == "not" and reach == "back" and before in _VERBS and _word(words, cue.first - 2) in ("that", "which"):
        return "none"  # 'A nodule that was not seen on CT'.
    if word in ("negative", "neg", "none", "uncertain", "unknown") and reach == "back" and not is_last:
        return "back" if before in _VERBS | {":"} and after != "of" else "none"
    if reach != "either":
        return reach
    if after in ("to", "due", "from") and cue.meanings[0].status == "uncertain":  # 'Likely to be a cyst'.
        return "ahead"
    is_predicate = cue.meanings[0].status == "negated" and before in _VERBS and cue.places == (cue.first,)
    return "back" if is_last or is_predicate or after in _FUNCTION_WORDS else "ahead"


def _ahead(words: list[str], cues: dict[int, tuple[Found[Cue], Reach]], taken: Collection[int]) -> list[Scope]:
    scopes: list[Scope] = []
    scope, outer, cue_end, is_paused, is_overruled = _PLAIN, _PLAIN, -1, False, False
    for place, word in enumerate(words):
        if place in cues and cues[place][1] in ("ahead", "stop", "back"):
            cue, reach = cues[place]
            opened = _scope(words, cue) if reach == "ahead" else _PLAIN
            # The weaker cue gives way: 'no opacity to suggest pneumonia', 'no history of cancer'.
            is_stronger = not is_overruled and _PRIORITY[opened.status] >= _PRIORITY[scope.status]
            if reach != "ahead" or scope is _PLAIN or is_stronger or cue.meanings[0].overrules:
                scope, is_overruled = opened, cue.meanings[0].overrules
            cue_end, is_paused = cue.last, False
        elif place <= cue_end or place in taken:
            pass
        elif word == "(":
            outer = scope
        elif word == ")":
            scope = outer
        elif scope is not _PLAIN:
            if place > cue_end + 1 and _ends_scope(words, place, cue_end, scope.status):
                scope, is_paused = _PLAIN, False
            elif word == "," or word in _ALTERNATIVES:
                is_paused = False
            elif word in _DEFINITE and place > cue_end + 2 and _word(words, place - 1) in _PREPOSITIONS:
                is_paused = _word(words, place - 2) not in _EVIDENCE
        scopes.append(_PLAIN if is_paused else scope)
    return scopes


def _ends_scope(words: list[str], place: int, cue_end: int, status: Status) -> bool:
    """Whether a new statement starts here, as opposed to the next item of a list."""
    word, after = words[place], _word(words, place + 1)
    if word == ":":
        return words[place - 1] not in _PREPOSITIONS | {"include", "includes", "following"}
    if word == "which":
        return status == "negated" and words[place - 1] == ","
    if word in _SUBJECTS:
        return after in _VERBS and words[place - 1] not in ("that", "if", "whether")
    if BOOKMARK.fullmatch(word):
        return True
    if word not in _SEPARATORS or after in _ALTERNATIVES:
        return False
    if word == "with":
        return (after in _ASSERTING or after == "new") and words[place - 1] not in _AGREEING
    item = _item_after(words, place)
    has_verb = not _VERBS.isdisjoint(item)
    if word == "," and not _VERBS.intersection(item[:1]) and _list_goes_on(words, place):
        return False
    if word == "and" and has_verb and after not in _ASSERTING | _VERBS:  # 'No effusion and consolidation are seen'.
        return not _VERBS.isdisjoint(words[max(0, cue_end - 4, place - _LOOK_WORDS) : place])
    return has_verb or after in _ASSERTING or after[:1].isdigit()


def _item_after(words: list[str], place: int) -> list[str]:
    following = words[place + 1 : place + 1 + _LIST_ITEM_WORDS]
    return following[: next((count for count, word in enumerate(following) if word in (",", "and")), None)]


def _list_goes_on(words: list[str], place: int) -> bool:
    """Whether an 'or' closes the list that this comma is in."""
    for word in words[place + 1 : place + _LOOK_WORDS]:
        if word in _ALTERNATIVES:
            return True
        if word in _VERBS or word in ("no", ";", "but", "without", "likely", "possibly", "probably", "may"):
            return False
    return False


def _subject(words: list[str], cue_place: int, stops: set[int], taken: Collection[int]) -> range:
    """The words that a cue after them speaks of: back to the start of the clause, through a list."""
    is_list, has_content = False, False
    first = cue_place
    while first > max(0, cue_place - _LOOK_WORDS) and first - 1 not in stops:
        word = words[first - 1]
        if first - 1 in taken:
            has_content = True
        elif word in _ALTERNATIVES or word == "and":
            clause = words[max(0, first - 1 - _LIST_ITEM_WORDS) : first - 1]
            if not has_content or (word == "and" and (not _VERBS.isdisjoint(clause) or words[first] in _DEFINITE)):
                break
            is_list = True
        elif word in _CLAUSE_MARKS:
            if (has_content and not (word == "," and is_list)) or word == "(":
                break
        elif word in _VERBS or word == "with":
            if has_content:
                break
        elif not (word.endswith("ly") or word in ("be", "been", "also", "a", "less", "more", "most", "now")):
            has_content = True
        first -= 1
    # 'A nodule, not seen on the prior study' is there now.
    following = words[cue_place : cue_place + 8]
    is_new = "not" in following[:1] and not {"prior", "previous", "previously", "before", "earlier"}.isdisjoint(
        following
    )
    return range(0) if is_new else range(first, cue_place)


def _phrase_end(words: list[str], cue_place: int, taken: Collection[int]) -> int:
    """Where the noun phrase after a cue ends."""
    limit = min(len(words), cue_place + 2 + _LIST_ITEM_WORDS)
    ends = (place for place in range(cue_place + 1, limit) if place not in taken and words[place] in _PHRASE_ENDS)
    return next(ends, limit)


def _alternative_end(words: list[str], cue: Found[Cue], taken: Collection[int]) -> int:
    """Two adjectives share their noun, which is not in doubt: a 'cavitary or necrotic mass' is a mass."""
    end, before = _phrase_end(words, cue.last, taken), _word(words, cue.first - 1)
    if len(before) <= 4 or not before.endswith(_ADJECTIVE_ENDINGS):
        return end
    return next((place for place in range(cue.last + 2, end) if lemma(words[place]) in _DISCRETE), end)


def _is_described(words: list[str], cue_place: int) -> bool:
    """Whether the alternatives are themselves what was seen, with a site or an extent of their own.

    'Mild basilar atelectasis or scarring' reports a finding under two names, and those who index reports code both.
    'Nodule, granuloma versus metastasis' and 'left renal cyst versus mass' list diagnoses for one lesion.
    """
    before = reversed(words[max(0, cue_place - _ALTERNATIVE_WORDS) : cue_place])
    clause = [
        word
        for side in (before, words[cue_place + 1 : cue_place + 1 + _ALTERNATIVE_WORDS])
        for word in itertools.takewhile(lambda word: word not in _CLAUSE_MARKS, side)
    ]
    is_described = words[cue_place] == "and/or" or not _DESCRIBING.isdisjoint(clause)
    return is_described and _DISCRETE.isdisjoint(map(lemma, clause))
