"""Finds new cases' neighbours in an index, and shows them side by side."""

import textwrap

import numpy as np
import pandas as pd

from lesionary.engine.workspace import Workspace
from lesionary.errors import counted
from lesionary.metrics.neighbours import nearest
from lesionary.report.accounting import notes_section
from lesionary.report.blocks import Block, Contents, Gallery, Picture, Section, Text, Verdict
from lesionary.report.pictures import thumbnails
from lesionary.store.run_folder import RunFolder
from lesionary.tables.writing import csv_text
from lesionary.tasks.lesions import LesionModel, LesionTask, NewLesions
from lesionary.tasks.similar.index import Entry, Index

_MOST_PICTURES = 360
_MOST_REPORT_CHARACTERS = 400
_COLUMNS = ("case_id", "rank", "similar_case_id", "distance", "similar_patient_id", "similar_label", "similar_report")


def write_similar(
    task: LesionTask,
    model: LesionModel,
    index: Index,
    new: NewLesions,
    folder: RunFolder,
    workspace: Workspace,
    *,
    count: int,
    shows_reports: bool,
) -> Contents:
    cohort, inputs = new.cohort, new.measure(model.predictor.featurisers, workspace)
    embeddings = index.looks.embed(new.readings, workspace) if index.looks else task.embed(model, inputs)
    assert embeddings is not None
    found = [
        [(index.entries[at], distance) for at, distance in zip(*own, strict=True) if np.isfinite(distance)]
        for own in zip(
            *nearest(embeddings, index.embeddings, count, index.own_entries(cohort, new.readings)), strict=True
        )
    ]
    rows = [
        (case.case_id, rank, entry.case_id, distance, entry.patient_id, entry.label, entry.report)
        for case, neighbours in zip(cohort.cases, found, strict=True)
        for rank, (entry, distance) in enumerate(neighbours, start=1)
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS)
    folder.write("similar.csv", csv_text(table if shows_reports else table.drop(columns="similar_report")))

    def picture(entry: Entry, distance: float) -> Picture:
        report = [f"“{textwrap.shorten(entry.report, _MOST_REPORT_CHARACTERS, placeholder=' …')}”"]
        lines = [f"Distance {distance:.2f}", _spaced(entry.label), *report * bool(shows_reports and entry.report)]
        return Picture(index.picture(entry), entry.case_id, lines)

    shown = np.arange(min(len(found), _MOST_PICTURES // (count + 1)))
    cut_short = f" The first {len(shown)} cases are shown; similar.csv has all." * (len(shown) < len(found))
    blocks: list[Block] = [Text(f"Each case is framed, and followed by its neighbours, nearest first.{cut_short}")]
    answers = task.answers_in_words(model, inputs.take(shown))
    for at, jpeg in enumerate(thumbnails(new.readings[: len(shown)], workspace)):
        query = Picture(jpeg, cohort.cases[at].case_id, [f"Predicted: {_spaced(answers[at])}"], is_flagged=True)
        blocks.append(Gallery([query, *(picture(*neighbour) for neighbour in found[at])]))
    verdict = _verdict(index, new, [len(neighbours) for neighbours in found], count, shows_reports)
    return Contents(verdict, [Section("Cases", blocks), *notes_section(cohort)])


def _spaced(label: str) -> str:
    return label.replace("|", ", ") or "no tag"


def _verdict(index: Index, new: NewLesions, found_counts: list[int], count: int, shows_reports: bool) -> Verdict:
    headline = (
        f"The nearest of {counted(len(index.entries), 'training lesion')} for {counted(len(found_counts), 'case')}."
    )
    if new.cohort.failures:
        headline += f" {counted(len(new.cohort.failures), 'case')} failed."
    measure = (
        "Distance is between image features, and uses no label."
        if index.looks
        else "Distance is in the model's own view of a lesion, so agreeing tags illustrate a prediction and do not "
        "confirm it."
    )
    details = [
        f"{measure} It runs from 0 to 2. Lesions of a case's own patient, known by id or by image, are left out.",
        "This folder shows training patients. Share it only with those who may see them.",
    ]
    if short := sum(found < count for found in found_counts):
        details.append(f"For {counted(short, 'case')}, other patients have fewer than {count} lesions.")
    if shows_reports and not any(entry.report for entry in index.entries):
        details.append("There is no text to show: the training table had no column 'report'.")
    return Verdict("Similar lesions", headline, details, "plain")
