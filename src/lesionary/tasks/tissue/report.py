"""The report of a validation on tiles."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from lesionary.errors import counted
from lesionary.report.blocks import (
    Cards,
    Contents,
    Figures,
    Gallery,
    Picture,
    Section,
    Table,
    Text,
    Verdict,
    card,
    interval,
    number,
    with_interval,
)
from lesionary.report.pictures import to_jpeg
from lesionary.store.run_folder import RunFolder
from lesionary.tasks.classes.report.figures import confusion_figure
from lesionary.tasks.sections.comparisons import comparison_section
from lesionary.tasks.sections.learning import learning_curve_section, training_section
from lesionary.tasks.sections.paper import flow_section, protocol_sentence, write_closing
from lesionary.tasks.sections.subgroups import subgroup_section
from lesionary.tasks.sections.wording import interval_sentence
from lesionary.tasks.tissue.findings import CLASS_METRICS, TissueFindings, jaccard
from lesionary.tasks.tissue.recipes import BASELINE
from lesionary.version import __version__

_FEWEST_PATIENTS_FOR_INTERVALS = 5
_MOST_SLIDES_LISTED, _ERRORS_SHOWN = 40, 18


def write_findings(findings: TissueFindings, folder: RunFolder) -> Contents:
    findings.write_tables(folder)
    study = findings.study
    sections = [
        _performance_section(findings),
        comparison_section(findings),
        _slides_section(findings),
        *subgroup_section(findings),
        *learning_curve_section(findings),
        *_errors_section(findings),
        *training_section(findings),
        flow_section(findings, f"{counted(len(study.rows), 'tile')}: {findings.counts_text}"),
        *write_closing(findings, _methods_paragraph(findings), folder),
    ]
    return Contents(_verdict(findings), sections, f"tiles of {study.scale}")


def _verdict(findings: TissueFindings) -> Verdict:
    scores, patient_count = findings.scores[findings.main], len(set(findings.patients))
    accuracy, balanced = scores.estimates["accuracy"], scores.estimates["balanced_accuracy"]
    chance = 1 / len(np.unique(findings.labels))
    details = [
        f"The method '{findings.main}' reaches accuracy {number(accuracy.value)} (95% interval {interval(accuracy)}) "
        f"on {counted(len(findings.tested), 'tile')} of {counted(patient_count, 'patient')}, by {findings.protocol}. "
        f"Always answering the commonest class gives {number(scores.estimates['majority_rate'].value)}."
    ]
    headline = f"The model gets {accuracy.value:.0%} of the tiles of unseen patients right."
    verdict = Verdict(findings.badge, headline, details, "good")
    if findings.main != BASELINE and BASELINE in findings.scores:
        gain = scores.minus(findings.scores[BASELINE], "accuracy")
        details.append(
            f"Colour and texture alone reach {number(findings.scores[BASELINE].estimates['accuracy'].value)}; "
            f"the paired difference is {with_interval(gain, '+.3f')}."
        )
    if patient_count < _FEWEST_PATIENTS_FOR_INTERVALS:
        details.append(f"With {counted(patient_count, 'patient')}, the intervals say little about other patients.")
        verdict = Verdict(findings.badge, headline, details, "unclear")
    if balanced.low <= chance:
        details.append(f"Its balanced accuracy is {with_interval(balanced)}, where guessing gives {chance:.2f}.")
        verdict = Verdict(findings.badge, "On this evidence the model is no better than chance.", details, "bad")
    details += findings.cautions
    return verdict


def _performance_section(findings: TissueFindings) -> Section:
    estimates, classes = findings.scores[findings.main].estimates, findings.target.classes
    cards = [card(title, estimates[name]) for name, title in findings.metric_names.items()]
    rows = [
        [
            name,
            f"{(findings.labels == index).sum():,}",
            len(set(findings.patients[findings.labels == index])),
            *(with_interval(estimates[f"{metric}_{name}"]) for metric in CLASS_METRICS),
        ]
        for index, name in enumerate(classes)
    ]
    data = pd.DataFrame(
        {"class": name, "metric": metric, **asdict(estimates[f"{metric}_{name}"])}
        for name in classes
        for metric in CLASS_METRICS
    )
    shown = pd.DataFrame(rows, columns=["Class", "Tiles", "Patients", *CLASS_METRICS.values()])
    caption = (
        "Each class against the others, with 95% intervals from resampling patients. A tile gets its likeliest class."
    )
    return Section(
        "Performance", [Cards(cards), Table(shown, caption, "classes", data), Figures([confusion_figure(findings)])]
    )


def _slides_section(findings: TissueFindings) -> Section:
    """In a table of tiles, a patient stands for a slide."""
    study, classes = findings.study, findings.target.classes
    title, slide_of_row = (
        ("Patient", findings.patients) if study.is_of_single_tiles else ("Slide", study.case_ids[findings.tested])
    )
    predicted, areas = findings.validated[findings.main].rounds[0].answers.predicted, study.areas[findings.tested]
    rows = []
    for name, tiles in pd.Series(slide_of_row).groupby(slide_of_row).indices.items():
        overlaps = jaccard(areas[tiles], predicted[tiles], np.ones((1, len(tiles))))[0]
        overlaps[areas[tiles].sum(axis=0) == 0] = np.nan
        rows.append([name, len(tiles), np.mean(predicted[tiles] == findings.labels[tiles]), *overlaps])
    key = "patient_id" if study.is_of_single_tiles else "case_id"
    data = pd.DataFrame(rows, columns=[key, "tiles", "accuracy", *(f"jaccard_{name}" for name in classes)])
    listed_rows = [
        *data.sort_values("accuracy").head(_MOST_SLIDES_LISTED).itertuples(index=False),
        ("Median", *data.iloc[:, 1:].median()),
    ]
    shown = pd.DataFrame(
        [
            [name, f"{count:,.0f}", *("–" if np.isnan(one) else number(one) for one in rest)]
            for name, count, *rest in listed_rows
        ],
        columns=[title, "Tiles", "Accuracy", *classes],
    )
    caption = (
        "The least accurate first. Under each class stands its Jaccard index: the area that model and annotation both "
        "give it, over the area that either does, inside what is annotated."
    )
    return Section(f"By {title.lower()}", [Table(shown, caption, "slides", data)])


def _errors_section(findings: TissueFindings) -> list[Section]:
    """The surest error of each pair of classes comes before the second of any, so that one muddle does not fill it."""
    classes, labels, probabilities = findings.target.classes, findings.labels, findings.mean_probabilities
    pixels = next((block.values for block in findings.inputs.features.values() if block.values.ndim == 4), None)
    called = probabilities.argmax(axis=1)
    errors = pd.DataFrame({"label": labels, "called": called, "sureness": probabilities.max(axis=1)}).query(
        "label != called"
    )
    if pixels is None or errors.empty:
        return []
    errors = errors.sort_values("sureness", ascending=False, kind="stable")
    errors = errors.iloc[np.argsort(errors.groupby(["label", "called"]).cumcount().to_numpy(), kind="stable")]
    pictures = []
    for tile in errors.index[:_ERRORS_SHOWN]:
        row = findings.tested[tile]
        lines = [f"Label: {classes[labels[tile]]}", f"Called {classes[called[tile]]}, {probabilities[tile].max():.0%}"]
        lines += ["At ({:.0f}, {:.0f})".format(*findings.study.centres_px[row])] * (
            not findings.study.is_of_single_tiles
        )
        pictures.append(Picture(to_jpeg(pixels[row]), findings.study.case_ids[row], lines))
    return [Section("Most confident errors", [Text("Confident errors often reveal a wrong label."), Gallery(pictures)])]


def _methods_paragraph(findings: TissueFindings) -> str:
    study = findings.study
    sentences = [
        f"We analysed {counted(len(study.rows), 'tile')} of {counted(len(set(study.patients)), 'patient')} with "
        f"lesionary {__version__}."
    ]
    if not study.is_of_single_tiles:
        sentences.append(
            f"Tiles of {study.scale.side:.4g} {study.scale.unit} overlapped by half, counted if at least half was "
            "annotated, and took the class that covered most. Where a slide had many, its classes were sampled evenly; "
            "the Jaccard index weights each tile by the area that it stands for."
        )
    sentences += findings.descriptions.values()
    sentences.append(protocol_sentence(findings))
    sentences.append(interval_sentence())
    return " ".join(sentences)
