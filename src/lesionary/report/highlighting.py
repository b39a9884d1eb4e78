"""A page of reports with their mentions highlighted. Unlike any other page, it holds patients' text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lesionary.report.page import template
from lesionary.text.miner import Findings

MAX_REPORTS = 5_000
GENERATOR = '<meta name="generator" content="lesionary mine">'


@dataclass(frozen=True)
class MinedReport:
    title: str
    text: str
    findings: Findings


@dataclass(frozen=True)
class _Run:
    text: str
    style: str = ""
    label: str = ""


def render_highlighted(table_name: str, reports: Sequence[MinedReport]) -> str:
    return template("highlighted.html").render(
        table_name=table_name,
        reports=reports[:MAX_REPORTS],
        total=len(reports),
        runs=_runs,
        generator=GENERATOR,
    )


def _runs(report: MinedReport) -> Iterator[_Run]:
    """The text in pieces. Mentions that overlap share one highlight, in the colour of the first."""
    findings = report.findings
    marks = [
        (
            mention.start,
            mention.end,
            "ignored" if findings.bookmarks and mention.bookmark not in findings.bookmarks else mention.status,
            f"{mention.term}: {mention.status}"
            + (f" ({mention.cue})" if mention.cue else "")
            + (f", bookmark {mention.bookmark}" if mention.bookmark is not None else ""),
        )
        for mention in findings.mentions
    ] + [(size.start, size.end, "size", f"{size.status} size: {size.written_mm} mm") for size, _ in findings.sizes]
    merged: list[tuple[int, int, str, list[str]]] = []
    for start, end, style, label in sorted(marks, key=lambda mark: (mark[0], mark[2] == "ignored")):
        if merged and start < merged[-1][1]:
            merged[-1][3].append(label)
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]), *merged[-1][2:])
        else:
            merged.append((start, end, style, [label]))
    shown = 0
    for start, end, style, labels in merged:
        yield _Run(report.text[shown:start])
        yield _Run(report.text[start:end], style, "\n".join(dict.fromkeys(labels)))
        shown = end
    yield _Run(report.text[shown:])
