"""Cuts a report at full stops, headings and bullets, but not at decimal points or wrapped lines."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from lesionary.text.words import NUMBER_SIGN, split_words, word_set

# Sections that say why the patient came, or what to do next, rather than what was seen.
_ASIDES = (
    r"(?:clinical |past |medical |surgical |family |patient |relevant ){0,3}(?:history|hx)(?: of present illness)?"
    r"|(?:clinical )?(?:indication|question)s?|clinical (?:information|details|data|statement|concern)"
    r"|reason for (?:the )?(?:exam|examination|study|referral|request)|(?:referring|admitting) diagnosis"
    r"|recommendations?|technique"
)
_SUMMARIES = r"impressions?|conclusions?|opinion|summary"
_SECTION = rf"(?:(?P<aside>{_ASIDES})|(?P<summary>{_SUMMARIES})|findings?|comparisons?|results?|report)"
_HEADING = re.compile(rf"\b{_SECTION}[ \t]{{0,9}}(?::|(?P<alone>\r?$))", re.IGNORECASE | re.MULTILINE)
_LABEL = re.compile(r"[^\W\d_][\w /&,-]{0,40}:(?!\d)")
_BULLET = re.compile(r"[-–—*•·▪◦>]|\(?(?:\d{1,2}|[a-z])[.)]\s")
_BREAK = re.compile(r"(?P<stop>(?<![.!?])[.!?]++[\"')\]]*+)(?!(?<=\.)\d)\s*+|(?P<line>[\r\n]\s*+)|(?=[•▪◦])")
_ABBREVIATION = re.compile(r"\b(?:vs|dr|mrs?|ms|approx|e|e\.g|i|i\.e|cf|st|incl|fig|im|img|ser|pt)$", re.IGNORECASE)
_NUMBER_SIGN = re.compile(NUMBER_SIGN, re.IGNORECASE)
_SPELT_BREAK = re.compile(r"<br ?/?>|</p>|(?-i:(?:\\r)?\\n)|\\\.br\\", re.I)  # As HTML, a database or HL7 writes one.
_ANSWER = re.compile(r"(?:no|none|yes|absent|negative)\b[ \t]*(?:[.\r\n]|$)", re.IGNORECASE)
_LONE_BOOKMARK = re.compile(r"[(\[]?(?:bookmark_?\d*|other_bmk)[)\]]?[ \t]*(?:[.\r\n]|$)", re.IGNORECASE)
_BLANK_LINE = re.compile(r"\n[^\S\n]*+\n|\r\r")
_UNFINISHED = word_set(", : / a an and any are at but by for from in is no nor not of on or the to with without")
_FULL_LINE_CHARACTERS = 50


@dataclass(frozen=True)
class Sentence:
    words: list[str]
    spans: list[tuple[int, int]]  # Of each word, in the report.
    is_aside: bool = False


def split_sentences(text: str) -> Iterator[Sentence]:
    text = _SPELT_BREAK.sub(lambda found: "\n".ljust(len(found[0])), text)  # Offsets stay as they are.
    headings = [heading for heading in _HEADING.finditer(text) if _is_heading(text, heading)]
    starts = [0, *(heading.end() for heading in headings)]
    for before, start, after in zip([None, *headings], starts, [*headings, None], strict=True):
        end = after.start() if after else len(text)
        pieces = [(span, split_words(text, *span)) for span in itertools.pairwise(_cuts(text, start, end))]
        pieces = [(span, tokens) for span, tokens in pieces if tokens[0]]
        aside_end = start
        if pieces and before and before["aside"]:
            # Unless a heading opens the findings, nothing but the layout shows where they start.
            is_closed = after is not None and not after["summary"]
            aside_end = end if is_closed else _paragraph_end(text, pieces[0][1][1][0][0], pieces[0][0][1], end)
        for (first, _), (words, spans) in pieces:
            yield Sentence(words, spans, is_aside=first < aside_end)


def _is_heading(text: str, heading: re.Match[str]) -> bool:
    before = text[max(0, heading.start() - 20) : heading.start()].rstrip(" \t*#")
    return heading["alone"] is None or not before or before[-1] in "\r\n"


def _paragraph_end(text: str, start: int, sentence_end: int, section_end: int) -> int:
    blank_line = _BLANK_LINE.search(text, start, section_end)
    return blank_line.start() if blank_line and text[blank_line.end() : section_end].strip() else sentence_end


def _cuts(text: str, start: int, end: int) -> Iterator[int]:
    yield start
    for match in _BREAK.finditer(text, start, end):
        if not _LONE_BOOKMARK.match(text, match.end()) and _ends_sentence(text, match):
            yield match.end()
    yield end


def _ends_sentence(text: str, match: re.Match[str]) -> bool:
    before, after = text[max(0, match.start() - _FULL_LINE_CHARACTERS) : match.start()], match.end()
    if match["stop"] == "?":
        is_query = text[match.start() + 1 : match.start() + 2].isalpha() or not before[-1:].isalnum()  # ?metastasis
        return not is_query and not _ANSWER.match(text, after)
    if match["stop"]:
        is_abbreviated = _ABBREVIATION.search(before[-8:]) or _NUMBER_SIGN.match(text, max(0, match.start() - 2))
        return match["stop"] != "." or not is_abbreviated
    if not match["line"] or _BLANK_LINE.search(match["line"]) or _BULLET.match(text, after):
        return True
    if _LABEL.match(text, after):
        return True
    last_line = before.splitlines()[-1] if before else ""
    last_words = split_words(last_line[-20:])[0]
    if not last_words or (last_words[-1] in _UNFINISHED and last_words[-2:] != [":", "no"]):
        return False
    if text[after : after + 1].isdigit():
        return len(last_line) < _FULL_LINE_CHARACTERS
    # A capital starts a new item, except in a report that is all capitals, where only a short line shows the end.
    is_wrapped_capitals = last_line.isupper() and len(last_line) == _FULL_LINE_CHARACTERS
    return text[after : after + 1].isupper() and not is_wrapped_capitals
