"""CSV that a spreadsheet opens without running any cell as a formula."""

import re

import pandas as pd

# Text that already starts with apostrophes gets one more, so that reading always takes exactly one off.
_FORMULA_START = re.compile(r"'*[=+\-@\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-(0|[1-9]\d*)(\.\d+)?", re.ASCII)


def escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_START.match(cell) else cell


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA_START.match(text) else text


def csv_text(frame: pd.DataFrame, *, has_numbers_as_text: bool = False) -> str:
    """Cells copied from a user's table are all text. With `has_numbers_as_text`, '-0.5' among them stays a number."""

    def escape(cell: object) -> object:
        is_number = has_numbers_as_text and isinstance(cell, str) and _NEGATIVE_NUMBER.fullmatch(cell)
        return cell if is_number else escape_formula(cell)

    escaped = pd.DataFrame(
        {
            escape_formula(name): column if pd.api.types.is_numeric_dtype(column) else column.map(escape)
            for name, column in frame.items()
        }
    )
    return escaped.to_csv(index=False, lineterminator="\r\n")
