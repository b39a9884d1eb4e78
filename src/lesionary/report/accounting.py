"""Accounts for every row of the table."""

from collections import Counter

import pandas as pd

from lesionary.cohort.cases import Cohort
from lesionary.report.blocks import Block, Bullets, Section, Table

_MOST_SHOWN = 100


def failures_table(cohort: Cohort) -> pd.DataFrame:
    rows = [(entry.case_id, entry.patient_id, entry.row, entry.detail) for entry in cohort.failures]
    return pd.DataFrame(rows, columns=["case_id", "patient_id", "row", "problem"])


def left_out_counts(cohort: Cohort) -> Counter[str]:
    return Counter(entry.reason.value for entry in cohort.left_out)


def notes_section(cohort: Cohort) -> list[Section]:
    blocks: list[Block] = [Bullets(list(dict.fromkeys(cohort.notes)))] if cohort.notes else []
    if cohort.left_out:
        rows = sorted((entry.row, entry.case_id, entry.reason.value, entry.detail) for entry in cohort.left_out)
        table = pd.DataFrame(rows, columns=["Row", "Case", "Left out as", "Detail"])
        caption = (
            "Rows that were left out." if len(rows) <= _MOST_SHOWN else f"The first {_MOST_SHOWN} of {len(rows):,}."
        )
        blocks.append(Table(table.head(_MOST_SHOWN), caption, "left_out", table, is_prose=True))
    return [Section("Notes and exclusions", blocks)] if blocks else []
