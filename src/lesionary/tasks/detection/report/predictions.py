"""The report of `predict`."""

import numpy as np
import pandas as pd

from lesionary.annotations.colours import class_colours
from lesionary.cohort.cases import Cohort
from lesionary.errors import counted, listed
from lesionary.learners.detection.base import DetectorScorer
from lesionary.report.blocks import Contents, Gallery, Section, Table, Text
from lesionary.store.cache import Cache
from lesionary.tasks.detection.model import BoxModel
from lesionary.tasks.detection.predicting import Counted
from lesionary.tasks.detection.report.pictures import MOST_SLIDES, class_layers, slide_picture
from lesionary.tasks.sections.predictions import framed
from lesionary.tasks.sections.wording import training_sentence

_MOST_ROWS = 200
_NEVER_SUMMED = (
    "Counts are not added up over a patient's slides: other stains and serial sections show the same objects. For "
    "serial sections on one slide, read each piece's own count in pieces.csv."
)


def model_summary(model: BoxModel) -> list[str]:
    head, scale = model.predictor.head, scale_text(model.predictor.scorer, model.unit)
    cuts = listed(f"{cut:g}{f' in {stain}' * bool(stain)}" for stain, cut in head.thresholds.items())
    lines = [
        training_sentence(model, "image", "f1", "F1"),
        f"It finds {listed(head.classes, 50)} from a score of {cuts}, in {scale}.",
    ]
    within = "That was across the regions of one patient, which is not a test on new patients."
    return lines[:1] + [within] * (model.training_patients == 1 and bool(model.validation)) + lines[1:]


def scale_text(scorer: DetectorScorer, unit: str) -> str:
    size = np.median([one.search.pixel_size for one in scorer.detectors.values()])
    return f"pixels of {size:.3g} µm" if unit == "µm" else f"pictures at 1/{size:.3g} of their size"


def prediction_contents(model: BoxModel, cohort: Cohort, counts: Counted, cache: Cache) -> Contents:
    classes, totals = model.predictor.head.classes, counts.predictions["count"]
    headline = (
        f"{counted(totals[0], 'object')} found."
        if len(totals) == 1
        else f"{len(totals):,} images were counted: {totals.min():,} to {counted(totals.max(), 'object')} each."
    )
    pictures = [
        slide_picture(case, reading, class_layers(boxes, classes), counted(len(boxes), "object"), cache)
        for case, reading, boxes in list(zip(counts.cases, counts.readings, counts.found, strict=True))[:MOST_SLIDES]
    ]
    caption = "Each class has a colour, as in QuPath. Correct <case_id>.geojson there, and train on it as it is."
    gallery = Gallery(pictures, is_large=True, legend=list(class_colours(classes).items()))
    sections = [
        Section(
            "Counts",
            [Table(_readable(counts.predictions, classes), "All rows are in predictions.csv."), Text(_NEVER_SUMMED)],
        ),
        Section("Images", [gallery, Text(caption, is_aside=True)]),
    ]
    return framed(cohort, headline, model_summary(model), sections)


def _readable(predictions: pd.DataFrame, classes: tuple[str, ...]) -> pd.DataFrame:
    columns = {
        "case_id": ("Case", ""),
        "stain": ("Stain", ""),
        "count": ("Objects", ","),
        **{f"count_{name}": (f"Class {name}", ",") for name in classes if len(classes) > 1},
        "share_sclerosed": ("Share sclerosed", ".0%"),
        "tissue_mm2": ("Tissue, mm²", ",.1f"),
        "density_per_mm2": ("Per mm²", ",.2f"),
        "density_per_megapixel": ("Per megapixel", ",.2f"),
    }
    return pd.DataFrame(
        {
            title: ["–" if pd.isna(value) else format(value, form) for value in predictions[name].head(_MOST_ROWS)]
            for name, (title, form) in columns.items()
            if name in predictions
        }
    )
