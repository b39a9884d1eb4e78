"""Each patient's score from visit to visit."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from lesionary.cohort.cases import Case
from lesionary.report.blocks import Figures, Section, Table
from lesionary.tables.cells import fold, is_missing, looks_numeric
from lesionary.targets.classes import ClassTarget

_MOST_PATIENTS_DRAWN, _MOST_TICKS = 300, 12
_YEAR_LAST = re.compile(r"(\d\d?)[./-](\d\d?)[./-](\d{4})")
_FIRST_VISITS = {"sc": -2, "screening": -2, "bl": -1, "baseline": -1}


def visit_section(
    cases: Sequence[Case],
    target: ClassTarget,
    probabilities: np.ndarray,
    groups: Sequence[str] | np.ndarray,
    grouped_by: str,
) -> list[Section]:
    """`groups` colours a patient's line by their first visit's entry, and `grouped_by` says what those are."""
    table = pd.DataFrame(
        {
            "patient_id": [case.patient_id for case in cases],
            "visit": [fold(case.cells.get("visit", "")) for case in cases],
            "score": probabilities[:, -1],
            "group": groups,
        }
    )
    table = table[~table["visit"].map(is_missing)]
    if not (table.groupby("patient_id")["visit"].nunique() > 1).any():
        return []
    # Loaded here, because predictions without visits need no matplotlib and should start quickly.
    from matplotlib.axes import Axes

    from lesionary.report.drawing import COLOURS, draw, short

    visits = in_order(set(table["visit"]))
    is_numeric = all(map(looks_numeric, visits))
    table["at"] = table["visit"].map(
        {one: _visit_order(one)[1][0] if is_numeric else rank for rank, one in enumerate(visits)}
    )
    table = table.sort_values(["patient_id", "at", "score"]).drop_duplicates(["patient_id", "at"], keep="last")

    def plot(axes: Axes) -> None:
        colours = {
            group: COLOURS[rank % len(COLOURS)] for rank, group in enumerate(dict.fromkeys([*target.classes, *groups]))
        }
        for _, one in list(table.groupby("patient_id"))[:_MOST_PATIENTS_DRAWN]:
            axes.plot(one["at"], one["score"], ".-", color=colours[one["group"].iloc[0]], alpha=0.5, linewidth=0.9)
        for group in filter(set(groups).__contains__, colours):
            axes.plot([], [], color=colours[group], label=short(group))
        if not is_numeric:
            step = 1 + (len(visits) - 1) // _MOST_TICKS
            axes.set_xticks(
                range(len(visits))[::step], [short(one, 12) for one in visits[::step]], rotation=30 * (len(visits) > 6)
            )
        axes.set(xlabel="Visit", ylabel=f"Probability of {short(target.classes[-1])}", ylim=(-0.02, 1.02))
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), title=f"First {grouped_by}")

    caption = "A line for each patient. Of several lesions at one visit, the highest score counts."
    means = table.groupby(["at", "visit"])["score"].agg(["size", "median"]).reset_index().head(_MOST_TICKS)
    shown = pd.DataFrame(
        {"Visit": means["visit"], "Patients": means["size"], "Median score": means["median"].map("{:.2f}".format)}
    )
    data = table[["patient_id", "visit", "score"]]
    return [
        Section(
            "Scores by visit", [Figures([draw("visits", caption, plot, (6.8, 3.6))]), Table(shown, "", "visits", data)]
        )
    ]


def in_order(visits: Collection[str]) -> list[str]:
    """Dates that end in the year start with the day, unless one of them cannot."""
    dates = {visit: found for visit in visits if (found := _YEAR_LAST.fullmatch(visit))}
    as_iso = r"\3-\1-\2" if any(int(date[2]) > 12 for date in dates.values()) else r"\3-\2-\1"
    return sorted(visits, key=lambda one: (_visit_order(dates[one].expand(as_iso) if one in dates else one), one))


def _visit_order(visit: str) -> tuple[int, list[float], str]:
    """Screening and baseline first; then by the numbers in the name, so that m6 precedes m12 and ISO dates sort."""
    numbers = re.findall(r"(?:^-)?\d+(?:[.,]\d+)?", visit)
    return _FIRST_VISITS.get(visit, 0), [float(number.replace(",", ".")) for number in numbers], visit
