"""Reads a cohort's slides or score maps, and measures them patient by patient."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from lesionary.cohort.cases import Case, Cohort, Reason
from lesionary.cohort.consistency import check_copies
from lesionary.cohort.map_survey import MapReading, survey_maps
from lesionary.cohort.readings import NoImage
from lesionary.cohort.slide_reading import SlideReading
from lesionary.engine.workspace import Workspace
from lesionary.errors import Problem, listed
from lesionary.features.base import Features, Featuriser
from lesionary.features.score_maps import MapFeatures
from lesionary.features.tile_bags import SlideTiles, StoredBags
from lesionary.learners.examples import Inputs
from lesionary.metrics.bootstrap import mean_of_defined
from lesionary.store.cache import Cache
from lesionary.tasks.risk.compartments import TissueSorter
from lesionary.tasks.risk.model import ImageKind, RiskModel
from lesionary.tasks.risk.study import cases_of_patients
from lesionary.tasks.seen import leave_out_seen
from lesionary.tasks.slides.bags import bag_slides, slide_tiles_among
from lesionary.tasks.slides.reading import read_slides


def image_kind(cohort: Cohort) -> ImageKind | None:
    return "score maps" if "score_map" in cohort.roles else "slides" if "image" in cohort.roles else None


def read_images(
    cohort: Cohort,
    kind: ImageKind | None,
    workspace: Workspace,
    *,
    has_scale: bool | None = None,
    is_for_prediction: bool = False,
) -> dict[int, Any]:
    """Cases that fail are left out. Returns the others' readings by row."""
    if kind is None:
        return {case.row: NoImage() for case in cohort.cases}
    if kind == "score maps":
        maps = survey_maps(cohort, workspace.cache, workspace.executor)
        if not is_for_prediction:
            check_copies(cohort, maps, "map")
        return maps
    return read_slides(cohort, workspace, has_scale=has_scale, is_for_prediction=is_for_prediction)


def map_compartments(cohort: Cohort, readings: Mapping[int, MapReading], asked: Sequence[str]) -> tuple[str, ...]:
    """Those asked for, or those that most maps have. A map that lacks one fails."""
    counts = Counter(readings[case.row].facts.compartments for case in cohort.cases)
    compartments = tuple(asked) or max(sorted(counts), key=counts.__getitem__, default=())
    unlike = [
        (case, f"the map has the scores {listed(own)}, not {listed(compartments)}. Give maps of one kind.")
        for case in cohort.cases
        if not set(compartments) <= set(own := readings[case.row].facts.compartments)
    ]
    if unlike and len(unlike) == len(cohort.cases):
        found = listed(readings[cohort.cases[0].row].facts.compartments)
        cohort.problems.append(Problem(f"the maps have the scores {found}, and lack some of {listed(compartments)}."))
    else:
        cohort.leave_out(unlike, Reason.FAILED)
    return compartments


def bag_all(
    featurisers: Sequence[Featuriser],
    tissue: TissueSorter | None,
    cohort: Cohort,
    readings: dict[int, SlideReading],
    workspace: Workspace,
) -> None:
    for tiles in slide_tiles_among(featurisers):
        bag_slides(tiles, cohort, readings, workspace, tissue.sort if tissue and tiles.compartments else None)


def read_for_model(
    model: RiskModel, cohort: Cohort, workspace: Workspace, *, is_for_prediction: bool
) -> dict[int, Any]:
    """Leaves out the cases that are not of the kind that the model knows and, for `evaluate`, those it has seen."""
    kind, found = model.image_kind, image_kind(cohort)
    if kind == "score maps" and found == "slides" and cohort.table.find("score_map"):
        cohort.problems.append(Problem("the model reads score maps. Pass over the slides with --column image=."))
    elif kind and found not in (kind, "slides"):  # Files named on the command line come in the column 'image'.
        column = "score_map" if kind == "score maps" else "image"
        cohort.problems.append(Problem(f"the model reads {kind}. Add a column '{column}', or --column {column}=NAME."))
    cohort.stop_on_problems(allow_failures=True)
    featurisers = model.predictor.featurisers
    tiles = slide_tiles_among(featurisers)
    has_scale = tiles[0].tile.scale.unit == "µm" if tiles else None
    readings = read_images(cohort, kind, workspace, has_scale=has_scale, is_for_prediction=is_for_prediction)
    if featurisers and isinstance(featurisers[0], MapFeatures):
        map_compartments(cohort, readings, featurisers[0].compartments)
    if not is_for_prediction:
        leave_out_seen(model, cohort, readings)
    cohort.stop_unless_cases_remain()  # Before the slides are embedded.
    bag_all(featurisers, model.tissue, cohort, readings, workspace)
    cohort.stop_unless_cases_remain()
    return readings


def measure_patients(
    featurisers: Sequence[Featuriser],
    cases: Sequence[Case],
    readings: Sequence[Any],
    covariates: dict[str, np.ndarray],
    workspace: Workspace,
) -> Inputs:
    """`readings` follows `cases`, and `covariates` their patients."""
    slides_of, blocks = [[readings[index] for index in own] for own in cases_of_patients(cases)], {}
    for source in featurisers:
        if isinstance(source, SlideTiles) and source.compartments:
            folder = str(workspace.cache.folder)
            bags = [StoredBags(cache_folder=folder, keys=tuple(map(source.bag_key, own))) for own in slides_of]
            blocks[source.key] = Features(values=np.fromiter(bags, object))
            continue
        measure = partial(_measure_slides, source, workspace.cache)
        measured = workspace.executor.map(measure, slides_of, label="Measuring patients", batch_size=32)
        rows = [one.values for one in measured]
        keeps_slides = isinstance(source, MapFeatures) and source.keeps_slides
        values = np.fromiter(rows, object) if keeps_slides else np.array(list(map(mean_of_defined, rows)))
        blocks[source.key] = Features(values=values, names=measured[0].names)
    return Inputs(len(slides_of), blocks, covariates)


def _measure_slides(featuriser: Featuriser, cache: Cache, readings: Sequence[Any]) -> Features:
    each = [featuriser.measure(reading, cache) for reading in readings]
    return Features(values=np.array([one.values for one in each]), names=each[0].names)
