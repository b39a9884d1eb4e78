"""Paired comparisons between methods."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from lesionary.report.blocks import Block, Section, Table, with_interval
from lesionary.tasks.findings import Findings


def comparison_section(findings: Findings, more: Sequence[Block] = (), remark: str = "") -> Section:
    metrics, main = list(findings.metric_names), findings.scores[findings.main]
    ranked = sorted(findings.scores, key=lambda name: -np.nan_to_num(findings.scores[name].estimates[metrics[0]].value))
    others = [name for name in ranked if name != findings.main]

    def table(rows: list[list[str]], first: str) -> pd.DataFrame:
        return pd.DataFrame(rows, columns=[first, *(findings.metric_names[metric] for metric in metrics)])

    blocks: list[Block] = [
        Table(
            table(
                [[name, *(with_interval(findings.scores[name].estimates[m]) for m in metrics)] for name in ranked],
                "Method",
            ),
            f"The same patients and folds, with 95% intervals. {remark}".strip(),
            "metrics",
            pd.DataFrame(
                {"method": name, "metric": metric, **asdict(estimate)}
                for name in ranked
                for metric, estimate in findings.scores[name].estimates.items()
            ),
        ),
        Table(
            table(
                [
                    [name, *(with_interval(main.minus(findings.scores[name], m), "+.3f") for m in metrics)]
                    for name in others
                ],
                f"{findings.main} minus",
            ),
            "Paired differences. An interval that includes 0 does not show which is better.",
            "differences",
            pd.DataFrame(
                {
                    "method": name,
                    "minus": other,
                    "metric": metric,
                    **asdict(scores.minus(findings.scores[other], metric)),
                }
                for name, scores in findings.scores.items()
                for other in findings.scores
                for metric in (metrics if other != name else ())
            ),
        ),
    ]
    return Section("Comparisons", [*blocks[: 1 + bool(others)], *more])
