"""Found boxes against annotated ones."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lesionary.boxes.matching import match
from lesionary.boxes.overlap import Boxes
from lesionary.metrics.bootstrap import Scores, ratio, resample_patients
from lesionary.metrics.detection import average_precision, hit_rates, limits_of_agreement
from lesionary.targets.boxes import UNNAMED, BoxAnswers, BoxTruth

_NEGATED = re.compile(r"(non|not|un)[-_ ]?sclero")


def sclerosed_class(classes: Sequence[str]) -> int | None:
    """The class whose share of all objects is reported."""
    found = [index for index, name in enumerate(classes) if "sclero" in _NEGATED.sub("", name.casefold())]
    return found[0] if len(found) == 1 < len(classes) and UNNAMED not in classes else None


@dataclass(frozen=True)
class Tally:
    """Counts are (row, class). The other arrays have an entry for each box, whether it reaches the threshold or not."""

    annotated: np.ndarray
    found: np.ndarray
    located: np.ndarray  # Annotated objects that a box hits, whichever class it names.
    named: np.ndarray  # Those of them whose box names their class.
    is_hit: np.ndarray
    scores: np.ndarray
    owners: np.ndarray

    @classmethod
    def of(cls, truth: BoxTruth, answers: BoxAnswers) -> Self:
        counts, each_box = [], []
        for row, (objects, found, doubted) in enumerate(
            zip(truth.objects, answers.found, answers.doubted, strict=True)
        ):
            boxes = Boxes.joined([found, doubted])
            hit = match(boxes, objects)
            is_located = hit[: len(found)] >= 0
            located = objects.classes[hit[: len(found)][is_located]]
            kinds = objects.classes, found.classes, located, located[located == found.classes[is_located]]
            counts.append([np.bincount(kind, minlength=len(truth.classes)) for kind in kinds])
            each_box.append((hit >= 0, boxes.scores, np.full(len(boxes), row)))
        return cls(*np.swapaxes(counts, 0, 1), *map(np.concatenate, zip(*each_box, strict=True)))

    def shares(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Of one class among each row's annotated objects, and among its found ones."""
        annotated, found = (ratio(counts[:, index], counts.sum(axis=1)) for counts in (self.annotated, self.found))
        return annotated, found


def score_boxes(
    truth: BoxTruth, patients: np.ndarray, repeats: Sequence[BoxAnswers], *, seed: int, is_brief: bool = False
) -> Scores:
    """The main metrics merge the classes. Those of one class need the box to name it, except for `located`."""
    tallies, sclerosed = [Tally.of(truth, answers) for answers in repeats], sclerosed_class(truth.classes)

    def measure_one(tally: Tally, weights: np.ndarray) -> dict[str, np.ndarray]:
        annotated, found = tally.annotated.sum(axis=1), tally.found.sum(axis=1)
        metrics = hit_rates(tally.located.sum(axis=1), found, annotated, weights)
        metrics["average_precision"] = average_precision(tally.is_hit, tally.scores, tally.owners, annotated, weights)
        if is_brief:
            return metrics
        groups = {"count_{}": limits_of_agreement(found - annotated, weights)}
        if sclerosed is not None:
            true_share, found_share = tally.shares(sclerosed)
            groups["share_sclerosed_{}"] = limits_of_agreement(found_share - true_share, weights)
        metrics |= {form.format(part): value for form, group in groups.items() for part, value in group.items()}
        for index, name in enumerate(truth.scored_classes):
            own = hit_rates(tally.named[:, index], tally.found[:, index], tally.annotated[:, index], weights)
            own["located"] = ratio(weights @ tally.located[:, index], weights @ tally.annotated[:, index])
            metrics |= {f"{metric}_{name}": value for metric, value in own.items()}
        return metrics

    return Scores.from_draws(resample_patients(patients, tallies, measure_one, seed=seed))
