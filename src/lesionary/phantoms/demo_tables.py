"""The two tables that a demo reads."""

from pathlib import Path

import pandas as pd

from lesionary.store.files import write_atomically
from lesionary.tables.writing import csv_text


def write_demo_tables(folder: Path, *, cohort: pd.DataFrame, new: pd.DataFrame) -> None:
    write_atomically(folder / "cohort.csv", csv_text(cohort))
    write_atomically(folder / "new.csv", csv_text(new))
