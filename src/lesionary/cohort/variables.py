"""Other columns of the table, as numbers or categories: covariates, subgroups and reference scores."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from lesionary.cohort.cases import Case, Cohort, Reason
from lesionary.errors import Problem
from lesionary.tables.cells import blank_spellings, fold, looks_numeric

_FEW_VALUES = 6  # Up to this many digits beside text are stages such as 1, 2, 4a; more are a measurement with typos.


@dataclass(frozen=True)
class Variable:
    name: str
    is_numeric: bool
    value_of_row: dict[int, float | str]  # Blank cells are absent; categories are folded.
    spelling: dict[str, str]  # A category as the table mostly writes it.

    def values(self, cases: list[Case]) -> np.ndarray:
        """Floats with NaN for blanks, or strings with '' for blanks."""
        blank, kind = (np.nan, float) if self.is_numeric else ("", str)
        return np.array([self.value_of_row.get(case.row, blank) for case in cases], dtype=kind)


def read_variable(
    cohort: Cohort, name: str, wanted_for: str, *, is_numeric: bool | None = None, is_lenient: bool = False
) -> Variable | None:
    """Read a column; None if it is missing.

    A case with text in a numeric column is left out as failed. With `is_lenient`, for a column that is only
    described, that cell counts as blank.
    """
    column = cohort.column(name, wanted_for)
    if column is None:
        return None
    rows = {case.row for case in cohort.cases}
    cells = {row.number: row.cells[column] for row in cohort.table.rows if row.number in rows}
    blanks = blank_spellings(cells.values())
    texts = {row: text for row, text in cells.items() if text not in blanks}
    if is_numeric is None:
        numeric = [text for text in texts.values() if looks_numeric(text)]
        is_measurement = len(set(numeric)) > _FEW_VALUES or any(len(text) > 1 for text in numeric)
        is_numeric = len(numeric) == len(texts) or (is_measurement and len(numeric) > len(texts) / 2)
        if cohort.cases and not texts and not is_lenient:
            cohort.problems.append(Problem(f"the column '{column}' {wanted_for} is empty."))
    if not is_numeric:
        folded = set(map(fold, texts.values()))  # A stray full stop makes no category of its own.
        texts |= {row: text[:-1] for row, text in texts.items() if text.endswith(".") and fold(text[:-1]) in folded}
        counts = Counter(texts.values())
        spelling = {fold(text): text for text in sorted(counts, key=lambda text: (counts[text], text))}
        return Variable(column, False, {row: fold(text) for row, text in texts.items()}, spelling)

    numbers = cohort.table.numbers(texts.values())
    values: dict[int, float | str] = {}
    faulty = []
    for case in cohort.cases:
        try:
            if case.row in texts:
                values[case.row] = numbers.read(texts[case.row])
        except ValueError as error:
            faulty.append((case, f"in '{column}', {error}. Enter a number, or leave it blank."))
    cohort.leave_out([] if is_lenient else faulty, Reason.FAILED)
    return Variable(column, True, values, {})
