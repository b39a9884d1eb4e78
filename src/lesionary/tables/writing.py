"""CSV that a spreadsheet opens without running any cell as a formula."""

import re

import pandas as pd

# Text that already starts with apostrophes gets one more, so that reading always takes exactly one off.
_FORMULA_START = re.compile(r"'*[=+\-@\t\r]")


def escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_START.match(cell) else cell


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA_START.match(text) else text


def csv_text(frame: pd.DataFrame) -> str:
    escaped = pd.DataFrame(
        {
            escape_formula(name): column if pd.api.types.is_numeric_dtype(column) else column.map(escape_formula)
            for name, column in frame.items()
        }
    )
    return escaped.to_csv(index=False, lineterminator="\r\n")
