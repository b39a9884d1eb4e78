"""From a request to train or compare to a study of risk that is known to be sound."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lesionary.cohort.cases import Cohort
from lesionary.engine.featurise import distinct
from lesionary.engine.method import Method
from lesionary.engine.protocol import Protocol
from lesionary.engine.workspace import Workspace
from lesionary.errors import LesionaryError, Problem, counted, listed
from lesionary.features.tile_bags import SlideTiles
from lesionary.tasks.plan import Plan, protocol_or_stop
from lesionary.tasks.recipe import Recipe, Setting
from lesionary.tasks.request import Request
from lesionary.tasks.risk.compartments import open_tissue_model
from lesionary.tasks.risk.images import bag_all, image_kind, map_compartments, read_images
from lesionary.tasks.risk.recipes import RISK_RECIPES, ImageRecipe, RiskSetting, images_alone, with_covariates
from lesionary.tasks.risk.study import Intake, cases_of_patients
from lesionary.tasks.slides.bags import slide_tiles_among
from lesionary.tasks.slides.outlines import all_are_outlined
from lesionary.tasks.slides.settings import usual_mpp

_FEWEST_EVENTS = 3
_MOST_PERMUTATIONS = 10_000


def plan_risk_study(request: Request, cohort: Cohort, workspace: Workspace) -> Plan:
    options = request.options
    horizon, permutations = options.get("horizon"), options.get("permutations")
    if horizon is not None and not 0 < horizon < math.inf:
        raise LesionaryError(f"--horizon must be a time above 0, in the unit of the column 'time', not {horizon:g}.")
    if not 0 <= (permutations or 0) <= _MOST_PERMUTATIONS:
        raise LesionaryError(f"--permutations must be from 0 to {_MOST_PERMUTATIONS:,}, not {permutations}.")
    covariates, kind = dict.fromkeys(options.get("covariates", ())), image_kind(cohort)
    if kind is None and not covariates:
        cohort.column("image", "or 'score_map' (name yours with --column image=NAME), and no --covariate was given")
    asked, recipes = request.recipes(RISK_RECIPES, [*["covariates"] * bool(covariates and kind), "chance"])
    kind = kind if any(isinstance(recipe, ImageRecipe) for recipe in recipes.values()) else None
    intake = Intake.read(cohort, options, covariates, options.get("event_values", ()))
    is_cheap = all(recipe.is_cheap for recipe in recipes.values())

    compartments = tuple(dict.fromkeys(filter(None, (name.strip() for name in options.get("compartments") or ()))))
    tissue, tissue_model = None, options.get("tissue_model")
    if tissue_model and kind != "slides":
        raise LesionaryError("--tissue-model is for a cohort of slides, in the column 'image'.")
    if tissue_model:
        tissue, compartments, tissue_seen = open_tissue_model(Path(tissue_model), compartments, workspace.cache)
    if kind == "slides":
        _protocol(request, intake, is_cheap)  # A typo in the table should not wait for gigabytes of slides.
    readings = read_images(cohort, kind, workspace)
    if kind == "score maps":
        compartments = map_compartments(cohort, readings, compartments)
    _protocol(request, intake, is_cheap)

    mpp = usual_mpp([readings[case.row] for case in cohort.cases if kind == "slides"])
    uses_outlines = kind == "slides" and all_are_outlined(cohort, readings)
    known = RiskSetting(kind, mpp, uses_outlines, compartments, tissue, horizon)
    methods = _methods(recipes, Setting(known, tuple(intake.variables.covariates), request.seed, workspace))
    featurisers = distinct(featuriser for method in methods.values() for featuriser in method.featurisers)
    sorted_tiles = [tiles for tiles in slide_tiles_among(featurisers) if tiles.compartments]
    if tissue and not sorted_tiles:
        raise LesionaryError("Only three-stage uses --tissue-model. Add --method three-stage, or drop it.")
    bag_all(featurisers, tissue, cohort, readings, workspace)
    protocol = _protocol(request, intake, is_cheap)
    if tissue:
        _check_compartments(sorted_tiles, cohort, readings, workspace)
        seen = {
            one.patient_id
            for one in cohort.cases
            if tissue_seen.what_of(one.patient_id, readings[one.row].fingerprints)
        }
        text = f"The tissue model, which saw no outcome, was trained on these patients too: {listed(sorted(seen))}."
        cohort.notes += [text] * bool(seen)

    study = replace(
        intake.study(readings, kind, options.get("time_unit"), horizon),
        methods=methods,
        settings={name: method.settings for name, method in methods.items()},
        permutations=permutations,
        tissue=tissue,
    )
    kept = [
        name for name in (images_alone(asked[0]), "covariates") if name in methods and methods[asked[0]].featurisers
    ]
    tissue_hash = {"tissue_model": tissue.key} if tissue else {}
    return Plan(request, study, protocol, methods, asked, kept_baselines=kept, other_inputs=tissue_hash)


def _methods(recipes: Mapping[str, Recipe], setting: Setting[RiskSetting]) -> dict[str, Method]:
    methods = {}
    for name, recipe in recipes.items():
        methods[name] = alone = recipe.method(name, setting)
        if alone.featurisers and setting.covariates:
            methods[name] = with_covariates(alone, setting)
            methods[images_alone(name)] = replace(alone, name=images_alone(name))
    return methods


def _check_compartments(
    sorted_tiles: Sequence[SlideTiles], cohort: Cohort, readings: Mapping[int, Any], workspace: Workspace
) -> None:
    for tiles in sorted_tiles:
        found = [set(tiles.bag(readings[case.row], workspace.cache).compartments) for case in cohort.cases]
        sure = f"with a probability of {tiles.confidence:g}"
        for index, name in enumerate(tiles.compartments):
            lacking = [case.row for case, own in zip(cohort.cases, found, strict=True) if index not in own]
            if len(lacking) == len(found):
                advice = "Lower it, as in --set tile_confidence=0.5, or name other --compartments."
                raise LesionaryError(f"The tissue model calls no tile '{name}' {sure}. {advice}")
            text = f"No tile is '{name}' {sure} in row {listed(sorted(lacking))}, so those features were imputed."
            cohort.notes += [text] * bool(lacking)


def _protocol(request: Request, intake: Intake, is_cheap: bool) -> Protocol:
    """The splits of the patients. Raises with every problem that the cohort has by now."""
    cohort, truth, horizon = intake.cohort, intake.truth, request.options.get("horizon")
    if not cohort.problems and cohort.cases and (request.options.get("skip_bad") or not cohort.failures):
        if (events := truth.events.sum()) < _FEWEST_EVENTS:
            advice = "Check --event-value, or add patients."
            cohort.problems.append(
                Problem(f"the cohort has {counted(events, 'event')}; risk needs {_FEWEST_EVENTS}. {advice}")
            )
        elif horizon and not (first := truth.times[truth.events].min()) <= horizon < truth.times.max():
            span = f"from the first event, at {first:g}, to before the end of follow-up, at {truth.times.max():g}"
            cohort.problems.append(Problem(f"--horizon {horizon:g} must lie {span}, in the unit of the column 'time'."))
        cohort.stop_on_problems(allow_failures=True)
    # Folds are dealt to the cases, so that a 'split' or 'site' that divides a patient is found.
    groups, strata = cases_of_patients(cohort.cases), np.zeros(len(cohort.cases), int)
    for own, stratum in zip(groups, truth.strata, strict=True):
        strata[own] = stratum
    protocol = protocol_or_stop(request, cohort, strata, ["event", "censored"][: 1 + strata.any()], is_cheap=is_cheap)
    protocol = replace(protocol, fold_of_case=[folds[[own[0] for own in groups]] for folds in protocol.fold_of_case])
    for split in protocol.splits:
        if not truth.events[split.train].any():
            advice = "Use other folds, or add patients."
            raise LesionaryError(f"With fold '{split.fold}' held out, no event is left to train on. {advice}")
    return protocol
