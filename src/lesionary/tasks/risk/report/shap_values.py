"""Which named features pushed each tested patient's risk up or down."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lesionary.features.score_maps import slide_features
from lesionary.learners.base import Scorer
from lesionary.learners.cox import CoxScorer
from lesionary.learners.examples import Inputs
from lesionary.learners.three_stage.learner import ThreeStageScorer
from lesionary.report.blocks import Block, Figures, Table
from lesionary.report.drawing import GREY, draw, short
from lesionary.tasks.risk.findings import RiskFindings

_MOST_EXPLAINED, _BACKGROUND_ROWS, _COALITIONS, _FEATURES_SHOWN = 50, 5, 500, 12


@dataclass(frozen=True)
class Explained:
    """For each row, `base` plus its `contributions` is its score."""

    names: list[str]
    values: np.ndarray  # (row, feature), standardised.
    contributions: np.ndarray
    base: float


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


def shap_blocks(findings: RiskFindings) -> list[Block]:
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
