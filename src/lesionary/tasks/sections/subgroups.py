"""Results by site and by the user's subgroups."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from lesionary.cohort.variables import Variable
from lesionary.report.blocks import Section, Table, with_interval
from lesionary.targets.base import Round
from lesionary.tasks.findings import Findings

_MOST_NUMERIC_LEVELS = 6
_MOST_GROUPS = 30


def subgroup_section(findings: Findings) -> list[Section]:
    metrics, rounds = findings.metric_names, findings.validated[findings.main].rounds
    shown, data = [], []
    for variable in findings.study.variables.subgroups:
        for level, cases in groups_of(variable, variable.values(findings.study.rows)[findings.tested]).items():
            # A group's share of one fold is too small to rank within.
            within = (
                [Round(one.answers.take(cases), None) for one in rounds]
                if findings.is_cross_validated
                else [rounds[0].take(cases)]
            )
            estimates = findings.score(within, findings.tested[cases], is_brief=True).estimates
            sizes = findings.sizes(cases)
            shown.append(
                [f"{variable.name}: {level}", *sizes.values(), *(with_interval(estimates[m]) for m in metrics)]
            )
            data += [
                {"column": variable.name, "group": level, **sizes, "metric": m, **asdict(estimates[m])} for m in metrics
            ]
    if not shown:
        return []
    table = pd.DataFrame(shown, columns=["Group", *map(str.capitalize, sizes), *metrics.values()])
    caption = "Held-out predictions by group, ranked across folds. Among many small groups, some differ by luck alone."
    return [Section("Sites and subgroups", [Table(table, caption, "subgroups", pd.DataFrame(data))])]


def groups_of(variable: Variable, values: np.ndarray) -> dict[str, np.ndarray]:
    """A measurement is cut at its median. Past the largest groups, the rest are taken together."""
    blank = np.isnan(values) if variable.is_numeric else values == ""
    levels, counts = np.unique(values[~blank], return_counts=True)
    if variable.is_numeric and len(levels) > _MOST_NUMERIC_LEVELS:
        median = np.median(values[~blank])
        groups = {f"up to {median:g}": values <= median, f"above {median:g}": values > median}
    else:
        largest = np.sort(levels[np.argsort(-counts, kind="stable")[:_MOST_GROUPS]])
        groups = {
            f"{level:.15g}" if variable.is_numeric else variable.spelling[level]: values == level for level in largest
        }
        groups["(all others)"] = ~blank & ~np.isin(values, largest)
    groups["(blank)"] = blank
    return {name: np.flatnonzero(members) for name, members in groups.items() if members.any()}
