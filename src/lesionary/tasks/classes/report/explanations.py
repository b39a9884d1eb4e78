"""What the model went by, and where it went most wrong."""

import numpy as np
import pandas as pd

from lesionary.engine.workspace import Workspace
from lesionary.report.blocks import Block, Cards, Figures, Gallery, Picture, Section, Table, Text
from lesionary.report.pictures import thumbnails
from lesionary.tasks.classes.findings import ClassFindings
from lesionary.tasks.classes.report.figures import importance_figure

_FEATURES_DRAWN, _FEATURES_LISTED = 15, 8
_ERRORS_SHOWN = 12
_SOURCE_NAMES = {"size": "Size alone", "images": "All image features, size among them", "covariates": "Covariates"}


def features_section(findings: ClassFindings) -> list[Section]:
    blocks: list[Block] = []
    weights = pd.DataFrame(head.source_weights for head in findings.validated[findings.main].heads)
    if weights.shape[1] > 1:
        cards = [
            (
                _SOURCE_NAMES.get(str(name), str(name)),
                f"{each.mean():.0%}",
                f"{each.min():.0%} to {each.max():.0%} over the folds" * (len(each) > 1),
            )
            for name, each in weights.items()
        ]
        blocks += [
            Text("The model weighs its sources by how well they predicted held-out training patients."),
            Cards(cards),
        ]

    for name in dict.fromkeys([findings.main, *findings.validated]):
        each_fold = [insight.importance for insight in findings.validated[name].insights if insight.importance]
        if each_fold:
            importance = pd.DataFrame(each_fold).fillna(0).mean().sort_values(ascending=False, kind="stable")
            caption = (
                f"The features that the trees of '{name}' used most (decrease in impurity). Similar features share "
                "the credit, and use is not cause."
            )
            if (share := weights["images"].mean() if "images" in weights else 1) < 0.5:
                blocks.append(
                    Text(f"Image features carry only {share:.0%} of the weight, so the ranking below says little.")
                )
            drawn = {str(feature): share for feature, share in importance.head(_FEATURES_DRAWN).items()}
            blocks += [Figures([importance_figure(drawn, caption)]), _feature_table(findings, importance)]
            break
    return [Section("What mattered", blocks)] if blocks else []


def named_features(findings: ClassFindings) -> pd.DataFrame:
    blocks = [block for block in findings.inputs.features.values() if block.names]
    return pd.concat([pd.DataFrame(block.values, columns=list(block.names)) for block in blocks], axis=1)


def _feature_table(findings: ClassFindings, importance: pd.Series) -> Table:
    truth = findings.study.truth
    medians = named_features(findings).groupby(truth.labels).median().T
    medians.columns = [f"Median, {truth.target.classes[index]}" for index in np.unique(truth.labels)]
    data = importance.rename("Importance").to_frame().join(medians)
    shown = data.head(_FEATURES_LISTED).map(lambda value: "–" if np.isnan(value) else f"{round(value, 2):,.6g}")
    shown["Importance"] = importance.head(_FEATURES_LISTED).map("{:.1%}".format)
    scale = findings.study.readings[0].facts[0].scale
    intensities = {"CT": "HU", "8-bit": "grey levels"}.get(scale.modality, "z-scores")
    caption = (
        f"Lengths are in {scale.unit} and intensities in {intensities}. tables/features.csv has every lesion's values."
    )
    return Table(shown.reset_index(names="Feature"), caption, "importance", data.reset_index(names="Feature"))


def worst_errors(findings: ClassFindings) -> tuple[np.ndarray, np.ndarray]:
    """Cases that most repeats got wrong, those with the least probability on their label first; and all calls."""
    classes, labels = findings.study.truth.target.classes, findings.labels
    rounds = findings.validated[findings.main].rounds
    probabilities = findings.mean_probabilities
    called = np.sum([np.eye(len(classes) + 1)[one.answers.predicted] for one in rounds], axis=0).argmax(axis=1)
    wrong = np.flatnonzero((called != labels) & (called < len(classes)))
    return wrong[np.argsort(probabilities[wrong, labels[wrong]], kind="stable")[:_ERRORS_SHOWN]], called


def errors_section(findings: ClassFindings, workspace: Workspace) -> list[Section]:
    classes, labels, probabilities = findings.target.classes, findings.labels, findings.mean_probabilities
    worst, called = worst_errors(findings)
    if not worst.size:
        return []
    readings = [findings.study.readings[index] for index in findings.tested[worst]]
    pictures = [
        Picture(
            jpeg,
            findings.study.case_ids[findings.tested[case]],
            [
                f"Label: {classes[labels[case]]}",
                f"Called {classes[called[case]]}, {probabilities[case, called[case]]:.0%}",
                f"Diameter {reading.facts[0].equivalent_diameter:.1f} {reading.facts[0].scale.unit}",
            ],
        )
        for case, reading, jpeg in zip(worst, readings, thumbnails(readings, workspace), strict=True)
    ]
    text = "Each lesion's largest slice, with its outline. Confident errors often reveal a wrong label or mask."
    return [Section("Most confident errors", [Text(text), Gallery(pictures, is_wide=len(readings[0].facts) > 1)])]
