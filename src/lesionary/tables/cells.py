"""What a cell's text means: a name, a list, a number or nothing."""

import math
import re
import unicodedata
from collections.abc import Iterable

_MISSING = frozenset({"", "na", "n/a", "n.a.", "#n/a", "#na", "nan", "null", "<na>", "-", "–", "—", "?", "."})
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_GROUPED = {
    decimal: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{group} '’]\d{{3}})+([{decimal}]\d*)?")
    for decimal, group in {".": ",", ",": "."}.items()
}


def fold(text: str) -> str:
    """The form in which spellings that differ only in case and spacing are equal."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def name_key(name: str) -> str:
    """The form in which `Patient ID`, `PatientID` and `patient_id` are equal."""
    return re.sub(r"[\W_]+", "", fold(name)) or fold(name)


def is_missing(text: str) -> bool:
    return fold(text) in _MISSING


def blank_spellings(column: Iterable[str]) -> set[str]:
    """Those of a column's texts that mean nothing. Beside `+`, a dash is a result."""
    texts = set(column)
    return {text for text in texts if is_missing(text)} - ({"-", "–"} if "+" in texts else set())


def split_list(text: str) -> list[str]:
    return [item.strip() for item in text.split("|") if item.strip()]


def _number_with(text: str, decimal: str) -> float | None:
    text = fold(text).replace("−", "-")
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^\d+{decimal}-]", "", text)
    if decimal == "," and "." in text:
        return None
    text = text.replace(decimal, ".")
    return float(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


class NumberColumn:
    """Reads the numbers of one column, where `3,5` and `3.5` are alike and the other cells settle what `1,234` is."""

    def __init__(self, texts: Iterable[str], *, decimal_mark: str | None = None) -> None:
        """`decimal_mark` is the rest of the table's, for a column that does not show its own."""
        marks = decimal_marks(texts)
        self._decimal_mark = marks.pop() if len(marks) == 1 else None if marks else decimal_mark
        self._mixed = len(marks) > 1

    def read(self, text: str) -> float:
        """Raises ValueError, with a reason that completes a sentence about the cell."""
        with_point, with_comma = _number_with(text, "."), _number_with(text, ",")
        if with_point is None:
            if with_comma is None:
                raise ValueError(f"'{text}' is not a number")
            return with_comma
        if with_comma is None or with_comma == with_point or self._decimal_mark == ".":
            return with_point
        if self._decimal_mark == "," and "," in text:
            return with_comma
        if self._decimal_mark is None and "." in text and not self._mixed:
            return with_point
        raise ValueError(
            f"'{text}' could mean {with_point:g} or {with_comma:g}; write it with another number of digits"
        )


def looks_numeric(text: str) -> bool:
    return _number_with(text, ".") is not None or _number_with(text, ",") is not None


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks that the texts show beyond doubt."""
    marks = set()
    for text in set(texts):
        if len(text) < 40 and ("." in text or "," in text):
            readable = [mark for mark in ".," if _number_with(text, mark) is not None]
            if len(readable) == 1:
                marks.add(readable[0])
    return marks
