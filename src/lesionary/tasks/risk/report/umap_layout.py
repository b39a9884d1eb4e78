"""A UMAP of the tiles or maps, coloured by outcome and by patient."""

import warnings

import numpy as np
from matplotlib.axes import Axes

from lesionary.engine.workspace import Workspace
from lesionary.features.tile_bags import SlideTiles
from lesionary.learners.design import Scaling
from lesionary.metrics.bootstrap import mean_of_defined
from lesionary.report.blocks import Block, Figure, Figures
from lesionary.report.drawing import COLOURS, draw
from lesionary.store.records import Array, Record, array_digest, digest_of
from lesionary.tasks.risk.findings import RiskFindings

_MOST_POINTS, _FEWEST_POINTS = 1500, 20


class _Layout(Record):
    points: Array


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


def umap_blocks(findings: RiskFindings, workspace: Workspace) -> list[Block]:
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
