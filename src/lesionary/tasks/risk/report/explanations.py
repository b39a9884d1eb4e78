"""SHAP values of the named features, and a UMAP of the tiles."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lesionary.engine.workspace import Workspace
from lesionary.features.score_maps import slide_features
from lesionary.features.tile_bags import SlideTiles
from lesionary.learners.base import Scorer
from lesionary.learners.cox import CoxScorer
from lesionary.learners.design import Scaling
from lesionary.learners.examples import Inputs
from lesionary.learners.three_stage.learner import ThreeStageScorer
from lesionary.metrics.bootstrap import mean_of_defined
from lesionary.report.blocks import Block, Figure, Figures, Section, Table, Text
from lesionary.report.drawing import COLOURS, GREY, draw, short
from lesionary.store.records import Array, Record, array_digest, digest_of
from lesionary.tasks.risk.findings import RiskFindings

_MOST_EXPLAINED, _BACKGROUND_ROWS, _COALITIONS, _FEATURES_SHOWN = 50, 5, 500, 12
_MOST_POINTS, _FEWEST_POINTS = 1500, 20
_MISSING_EXTRA = "The {} figure needs the extra 'explain': pip install 'lesionary[explain]'."


@dataclass(frozen=True)
class Explained:
    """For each row, `base` plus its `contributions` is its score."""

    names: list[str]
    values: np.ndarray  # (row, feature), standardised.
    contributions: np.ndarray
    base: float


class _Layout(Record):
    points: Array


def explanation_section(findings: RiskFindings, workspace: Workspace) -> list[Section]:
    if not findings.has_images:
        return []
    settings = findings.study.settings[findings.main]
    blocks: list[Block] = []
    is_linear = isinstance(findings.validated[findings.focus].scorers[0], CoxScorer)  # Its SHAP values have a formula.
    if settings["shap"]:
        blocks += _shap_blocks(findings) if is_linear or find_spec("shap") else [Text(_MISSING_EXTRA.format("SHAP"))]
    if settings["umap"]:
        blocks += _umap_blocks(findings, workspace) if find_spec("umap") else [Text(_MISSING_EXTRA.format("UMAP"))]
    return [Section("Explanations", blocks)] if blocks else []


def explain(scorer: Scorer, rows: Inputs, background: Inputs, seed: int) -> Explained | None:
    """The score of each patient, or for `three-stage` of the worst slide. None if the features have no names."""
    rng = np.random.default_rng(seed)
    if isinstance(scorer, CoxScorer):
        if not (names := scorer.design.names(scorer, rows)):
            return None
        values, usual = (scorer.scaling.apply(scorer.design.matrix(scorer, one)) for one in (rows, background))
        contributions, base = (
            (values - usual.mean(axis=0)) * scorer.coefficients,
            usual.mean(axis=0) @ scorer.coefficients,
        )
        return Explained(names, values, contributions, float(base))

    assert isinstance(scorer, ThreeStageScorer)
    model, chosen = scorer.slide_model, rng.permutation(background.case_count)[:_BACKGROUND_ROWS]
    worst = [slides[model.probabilities(slides).argmax()] for slides in scorer.slide_rows(rows)]
    values = model.imputer.apply(np.array(worst))
    usual = model.imputer.apply(np.array([slides[0] for slides in scorer.slide_rows(background.take(chosen))]))
    unused = np.setdiff1d(np.arange(values.shape[1]), np.concatenate([member.columns for member in model.members]))
    masked = values.copy()
    masked[:, unused] = usual[:, unused] = 0  # SHAP passes over columns that are the same everywhere.
    contributions, base = _kernel_shap(model.of_imputed, masked, usual, seed)
    names = list(slide_features(dict.fromkeys(scorer.featurisers[0].compartments, np.zeros((1, 1))), 1))
    return Explained(names, values, contributions, base)


def _kernel_shap(
    function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, background: np.ndarray, seed: int
) -> tuple[np.ndarray, float]:
    import shap

    state = np.random.get_state()  # noqa: NPY002 (shap draws from the global generator)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    try:
        with warnings.catch_warnings(action="ignore"):
            explainer = shap.KernelExplainer(function, background)
            contributions = explainer.shap_values(rows, nsamples=_COALITIONS, l1_reg=False, silent=True)
    finally:
        np.random.set_state(state)  # noqa: NPY002
    return contributions, float(explainer.expected_value)


def _shap_blocks(findings: RiskFindings) -> list[Block]:
    inputs, rng = findings.inputs, np.random.default_rng(findings.seed)
    chosen, parts = rng.permutation(findings.tested)[:_MOST_EXPLAINED], []
    for split, scorer in zip(findings.first_splits, findings.validated[findings.focus].scorers, strict=False):
        if scorer and (rows := np.intersect1d(split.test, chosen)).size:
            parts.append(explain(scorer, inputs.take(rows), inputs.take(split.train), findings.seed))
    if not (explained := [part for part in parts if part]):
        return []
    names, values = explained[0].names, np.vstack([part.values for part in explained])
    contributions = np.vstack([part.contributions for part in explained])
    weights = np.abs(contributions).mean(axis=0)
    order = np.argsort(-weights, kind="stable")
    top = order[:_FEATURES_SHOWN]

    def plot(axes: Axes) -> None:
        heights = np.arange(len(top)) + rng.uniform(-0.25, 0.25, (len(values), len(top)))
        axes.axvline(0, color=GREY, linestyle=":")
        dots = axes.scatter(contributions[:, top], heights, 9, values[:, top], cmap="coolwarm", vmin=-2, vmax=2)
        axes.set_yticks(range(len(top)), [short(names[index], 48) for index in top])
        axes.set(xlabel="SHAP value; above 0 pushes towards high risk", ylim=(len(top) - 0.5, -0.5))
        axes.figure.colorbar(dots, label="Feature, in SD", shrink=0.6)

    caption = f"{len(values)} tested patients, each explained by the model that tested them."
    data = pd.DataFrame({"feature": np.array(names)[order], "mean_absolute_shap": weights[order]})
    shown = data.head(3).round(3).set_axis(["Strongest features", "Mean absolute SHAP value"], axis=1)
    remark = "Features that go together share the credit. Without a signal, this shows only what noise was fitted."
    return [Figures([draw("shap", caption, plot, (7.2, 4.0))]), Table(shown, remark, "shap", data)]


def umap_points(findings: RiskFindings, workspace: Workspace) -> tuple[np.ndarray, np.ndarray]:
    """Features that no outcome shaped, so that all folds share one space, and each point's patient."""
    cases, rng = findings.held_out_cases, np.random.default_rng(findings.seed)
    (source,), points, patients = cases[0].scorer.featurisers, [], []
    for index in np.sort(rng.permutation(len(cases))[:_MOST_POINTS]):
        if isinstance(source, SlideTiles):
            tiles = source.bag(cases[index].reading, workspace.cache).embeddings
            points.append(tiles[rng.permutation(len(tiles))[: max(1, _MOST_POINTS // len(cases))]])
        else:
            points.append(source.measure(cases[index].reading, workspace.cache).values[None])
        patients += [cases[index].patient] * len(points[-1])
    matrix = np.concatenate(points, dtype=float)
    return np.where(np.isnan(matrix), np.nan_to_num(mean_of_defined(matrix)), matrix), np.array(patients)


def _umap(matrix: np.ndarray, seed: int) -> _Layout:
    from scipy.spatial.distance import pdist, squareform

    with warnings.catch_warnings(action="ignore"):
        from umap import UMAP

        reducer = UMAP(n_neighbors=15, min_dist=0.1, metric="precomputed", n_epochs=200, random_state=seed % 2**32)
        return _Layout(points=reducer.fit_transform(squareform(pdist(Scaling.fit(matrix).apply(matrix)))))


def _umap_blocks(findings: RiskFindings, workspace: Workspace) -> list[Block]:
    matrix, patients = umap_points(findings, workspace)
    if len(matrix) < _FEWEST_POINTS:
        return []
    skipping = " --set umap=false skips this." * (findings.command != "evaluate")
    workspace.progress.say(f"Drawing the UMAP: about 20 s, and a minute more the first time.{skipping}")
    key = digest_of("umap", array_digest(matrix), findings.seed)
    points = workspace.cache.remember(key, _Layout, lambda: _umap(matrix, findings.seed)).points
    events = findings.truth.events[patients]
    if findings.study.image_kind == "score maps":
        return [Figures([_density_figure(points, events, "maps")])]
    return [Figures([_density_figure(points, events, "tiles"), _patient_figure(points, patients)])]


def _density_figure(points: np.ndarray, events: np.ndarray, what: str) -> Figure:
    from scipy.stats import gaussian_kde

    def plot(axes: Axes) -> None:
        grid = np.meshgrid(*np.linspace(points.min(axis=0) - 1, points.max(axis=0) + 1, 60).T)
        for colour, (label, side) in zip(COLOURS, {"censored": ~events, "event": events}.items(), strict=False):
            axes.scatter(
                points[side, 0],
                points[side, 1],
                s=4,
                color=colour,
                alpha=0.5,
                label=label,
                linewidths=0,
                rasterized=True,
            )
            if side.sum() > 3 and np.linalg.matrix_rank(np.cov(points[side].T)) == 2:
                density = gaussian_kde(points[side].T)(np.reshape(grid, (2, -1))).reshape(grid[0].shape)
                axes.contour(*grid, density, 4, colors=colour, linewidths=0.9)
        axes.set(xticks=[], yticks=[], xlabel="UMAP 1", ylabel="UMAP 2")
        axes.legend(markerscale=3)

    caption = f"UMAP of {len(points):,} {what}, with a density for each outcome. No outcome shaped these features."
    return draw("umap", caption, plot)


def _patient_figure(points: np.ndarray, patients: np.ndarray) -> Figure:
    def plot(axes: Axes) -> None:
        axes.scatter(points[:, 0], points[:, 1], s=6, c=patients % 20, cmap="tab20", linewidths=0, rasterized=True)
        axes.set(xticks=[], yticks=[], xlabel="UMAP 1", ylabel="UMAP 2")

    return draw("umap_patients", "The same by patient. An island of one colour is a patient, not an outcome.", plot)
