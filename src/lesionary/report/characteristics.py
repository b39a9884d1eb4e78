"""The table of patient and lesion characteristics."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from lesionary.cohort.cases import Case
from lesionary.cohort.survey import Reading
from lesionary.cohort.variables import Variable
from lesionary.report.blocks import Table

_MOST_CATEGORIES = 12


def characteristics_table(
    cases: list[Case], readings: Sequence[Reading], variables: Sequence[Variable], groups: Mapping[str, np.ndarray]
) -> Table:
    """`groups` gives, for each column of the table after "All", which cases belong to it.

    Without `readings`, no lesions are described.
    """
    members = [np.ones(len(cases), bool), *groups.values()]
    patients = np.array([case.patient_id for case in cases])
    rows = [["Patients", *(f"{len(set(patients[chosen])):,}" for chosen in members)]]
    rows += _lesion_rows(readings, members) if readings else []
    for variable in variables:
        pairs = pd.DataFrame({"patient": patients, "value": variable.values(cases)})
        per_patient = [pairs[chosen].drop_duplicates()["value"].to_numpy() for chosen in members]
        if variable.is_numeric:
            rows.append([variable.name, *(_quartiles(values[~np.isnan(values)]) for values in per_patient)])
            blanks = [np.isnan(values) for values in per_patient]
        else:
            common = pd.Series(per_patient[0]).value_counts().drop("", errors="ignore").index[:_MOST_CATEGORIES]
            for level in sorted(common):
                name = f"{variable.name}: {variable.spelling[level]}"
                rows.append([name, *(_share(values == level) for values in per_patient)])
            blanks = [values == "" for values in per_patient]
        if blanks[0].any():
            rows.append([f"{variable.name}: missing", *map(_share, blanks)])
    caption = "Median (quartiles) or count (share)." + bool(readings) * (
        " Image measures count lesions; the table's own columns count a patient "
        "once for each value. A patient with lesions of several classes is in each of those columns."
    )
    return Table(pd.DataFrame(rows, columns=["Characteristic", "All cases", *groups]), caption, "characteristics")


def _lesion_rows(readings: Sequence[Reading], members: Sequence[np.ndarray]) -> list[list[str]]:
    facts = [reading.facts[0] for reading in readings]
    scale = facts[0].scale
    measures = {f"Equivalent diameter, {scale.unit}": [one.equivalent_diameter for one in facts]}
    if scale.unit == "mm":
        measures["Pixel size, mm"] = [one.spacing_xyz[0] for one in facts]
    if not scale.is_flat:
        measures["Slice spacing, mm"] = [one.spacing_xyz[2] for one in facts]
    return [
        ["Lesions", *(f"{chosen.sum():,}" for chosen in members)],
        *([name, *(_quartiles(np.array(values)[chosen]) for chosen in members)] for name, values in measures.items()),
    ]


def _quartiles(values: np.ndarray) -> str:
    if not values.size:
        return "–"
    low, median, high = (
        np.format_float_positional(q, 3, fractional=False, trim="-") for q in np.percentile(values, [25, 50, 75])
    )
    return f"{median} ({low} to {high})"


def _share(is_so: np.ndarray) -> str:
    return f"{is_so.sum():,} ({is_so.mean():.0%})" if is_so.size else "–"
