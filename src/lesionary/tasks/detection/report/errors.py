"""False positives and misses: galleries, and files in which to check the annotations."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lesionary.boxes.matching import LEAST_IOU, match
from lesionary.boxes.overlap import Boxes, overlaps
from lesionary.errors import counted
from lesionary.report.blocks import Block, Gallery, Picture, Section, Text
from lesionary.report.slide_pictures import Layer
from lesionary.store.cache import Cache
from lesionary.store.run_folder import RunFolder
from lesionary.tables.writing import csv_text
from lesionary.tasks.detection.counting import boxes_geojson, detections_table, geojson_name
from lesionary.tasks.detection.findings import BoxFindings
from lesionary.tasks.detection.report.pictures import MOST_SLIDES, PICTURE_PX, close_up, outlines, slide_picture

_FALSE, _MISSED = 0, 1
_COLOURS = {"false positive": "#ff2a00", "missed": "#ffe600"}
_HIT_COLOUR, _AREA_COLOUR = "#00e05a", "#000000"
_KEY = "Green is a hit, red a false positive and yellow a miss; black bounds what was scored."
_MOST_CLOSE_UPS, _CLOSE_UP_PX = 18, 192


@dataclass(frozen=True)
class Outcome:
    """Of one tested row. A miss has the best score of the boxes that fit it, or 0."""

    row: int
    hits: Boxes
    errors: Boxes  # Their classes are `_FALSE` and `_MISSED`.

    @property
    def layers(self) -> list[Layer]:
        wrong = [
            (outlines(self.errors.take(self.errors.classes == kind)), colour)
            for kind, colour in enumerate(_COLOURS.values())
        ]
        return [(outlines(self.hits), _HIT_COLOUR), *wrong]


def outcomes_of(findings: BoxFindings) -> Iterator[Outcome]:
    answers = findings.answers
    for row, objects, found, doubted in zip(
        findings.tested, findings.truth.objects, answers.found, answers.doubted, strict=True
    ):
        hit = match(found, objects)
        missed = objects.take(~np.isin(np.arange(len(objects)), hit))
        ones, others, shared = overlaps(missed, doubted)
        fits = shared >= LEAST_IOU * (missed.areas[ones] + doubted.areas[others] - shared)
        scores = np.zeros(len(missed))
        np.maximum.at(scores, ones[fits], doubted.scores[others[fits]])
        errors = (
            Boxes.of(found.corners[hit < 0], found.scores[hit < 0], _FALSE),
            Boxes.of(missed.corners, scores, _MISSED),
        )
        yield Outcome(row, found.take(hit >= 0), Boxes.joined(errors))


def write_review(findings: BoxFindings, outcomes: list[Outcome], folder: RunFolder) -> None:
    study, kinds = findings.study, list(_COLOURS)
    table = detections_table([study.rows[one.row] for one in outcomes], [one.errors for one in outcomes], kinds)
    sureness = table["score"].where(table["class"] == kinds[_FALSE], 1 - table["score"])
    ranked = table.iloc[np.argsort(-sureness.to_numpy(), kind="stable")]
    folder.write("review.csv", csv_text(ranked.rename(columns={"class": "error"})))
    for case, reading, places in findings.tested_cases():
        if len(errors := Boxes.joined(outcomes[place].errors for place in places)):
            folder.write(f"review/{geojson_name(case)}", boxes_geojson(reading, errors, kinds, colours=_COLOURS))


def images_section(findings: BoxFindings, outcomes: list[Outcome], cache: Cache) -> Section:
    study, pictures = findings.study, []
    for one in sorted(outcomes, key=lambda one: (-len(one.errors), -len(one.hits)))[:MOST_SLIDES]:
        case, field, (false, missed) = (
            study.rows[one.row],
            study.fields[one.row],
            np.bincount(one.errors.classes, minlength=2),
        )
        line = f"{counted(len(one.hits), 'hit')}, {counted(false, 'false positive')}, {missed:,} missed"
        layers = [([field.area], _AREA_COLOUR), *one.layers]
        if study.marks.annotations[case.row].regions or study.regions:
            around = Boxes.of(field.area.bounds)
            jpeg = close_up(field.reading, around.centres[0], 1.08 * around.sides[0], layers, PICTURE_PX)
            pictures.append(
                Picture(jpeg, case.case_id + (f", region {study.regions[one.row]}" if study.regions else ""), [line])
            )
        else:
            pictures.append(slide_picture(case, field.reading, layers, line, cache))
    return Section(
        f"{findings.noun.capitalize()}s", [Text(f"Those with the most errors. {_KEY}"), Gallery(pictures, is_wide=True)]
    )


def errors_section(findings: BoxFindings, outcomes: list[Outcome]) -> list[Section]:
    blocks: list[Block] = []
    for kind, sign, title in (
        (_FALSE, -1, "False positives, the surest first"),
        (_MISSED, 1, "Misses, the least seen first"),
    ):
        errors = sorted(
            (sign * one.errors.scores[index], place, index)
            for place, one in enumerate(outcomes)
            for index in np.flatnonzero(one.errors.classes == kind)
        )
        pictures = []
        for _, place, index in errors[:_MOST_CLOSE_UPS]:
            one = outcomes[place]
            centre, extent = one.errors.centres[index], np.full(2, 2 * one.errors.sides[index].max())
            jpeg = close_up(findings.study.fields[one.row].reading, centre, extent, one.layers, _CLOSE_UP_PX)
            lines = [f"Score {one.errors.scores[index]:.2f}", "At ({:.0f}, {:.0f})".format(*centre)]
            pictures.append(Picture(jpeg, findings.study.case_ids[one.row], lines))
        blocks += [Text(f"{title} ({len(pictures)} of {len(errors):,})."), Gallery(pictures)] if pictures else []
    advice = Text(
        "Confident errors are often errors of the annotations. review.csv lists them all, and review/<case_id>.geojson "
        "shows them in QuPath. Figures measured after mending only these are optimistic."
    )
    return [Section("Errors to review", [advice, *blocks])] if blocks else []
