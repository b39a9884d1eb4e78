"""Kaplan-Meier curves, log-rank tests and Cox models, for all patients and for each subgroup."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtr

from lesionary.errors import counted, listed
from lesionary.metrics.survival import Z_95, KaplanMeier, risk_table
from lesionary.report.blocks import Block, Figure, Figures, Section, Table, Text
from lesionary.report.drawing import COLOURS, GREY, draw, short
from lesionary.targets.outcome import OutcomeTruth, RiskAnswers
from lesionary.tasks.risk.associations import EVERYONE, Group, Term
from lesionary.tasks.risk.findings import RiskFindings
from lesionary.tasks.risk.report.verdict import p_text
from lesionary.tasks.risk.significance import Significance
from lesionary.tasks.risk.study import time_text

_EVENTS_A_COLUMN = 10
_MODELS = ("univariate", "multivariate")


def survival_sections(findings: RiskFindings, groups: Sequence[Group], significance: Significance) -> list[Section]:
    if significance.permutations is None:
        remark = "The model was fixed before it met these patients, so the usual two-sided tests hold."
    else:
        source = (
            f"Those shown are one-sided, from {counted(significance.permutations, 'permutation')} with refitting."
            if significance.permutations
            else "None is shown; --permutations 99 gives valid ones."
        )
        remark = (
            f"The usual p-values do not hold for scores from cross-validation. {source} The intervals are the usual "
            "ones, and so too narrow." + " The scores are those of the first repeat." * (len(findings.fold_of_row) > 1)
        )
    alone = "The score is that of the images alone, which never saw the covariates. " * (
        findings.focus != findings.main
    )
    blocks = [_group_blocks(findings, group, significance, number) for number, group in enumerate(groups)]
    sections = [Section("Survival by risk group", [Text(alone + remark), *blocks[0]])]
    if within := [block for each in blocks[1:] for block in each]:
        remark = "The same held-out scores and risk groups; nothing is refitted. Of many tests, some pass by luck."
        sections.append(Section("Survival within subgroups", [Text(remark), *within]))
    return sections


def _group_blocks(findings: RiskFindings, group: Group, significance: Significance, number: int) -> list[Block]:
    answers, suffix = findings.validated[findings.focus].rounds[0].answers, f"_{number}" * bool(number)
    is_high, truth, time_label = answers.is_high[group.rows], group.truth, findings.study.time_label
    log_rank_p = significance.of_test[group.name, "log-rank"]
    caption = f"{group.name}, by '{findings.focus}'." + f" Log-rank p: {p_text(log_rank_p)}." * bool(log_rank_p >= 0)
    figures = [_kaplan_meier_figure(f"kaplan_meier{suffix}", caption, truth, is_high, time_label)]
    if group.name == EVERYONE and findings.focus != findings.main:
        joint = findings.validated[findings.main].rounds[0].answers.is_high
        caption = "The groups of images and covariates together, as in predictions.csv."
        figures.append(_kaplan_meier_figure("kaplan_meier_joint", caption, truth, joint, time_label))
    sides = pd.DataFrame(
        {
            "Risk group": name,
            "Patients": len(side.times),
            "Events": side.events.sum(),
            "Median time to the event": time_text(KaplanMeier.of(side.times, side.events).median),
            "Log-rank p": p_text(log_rank_p),
        }
        for name, side in _sides(truth, is_high).items()
    )
    score_name = "Image score" if findings.has_images else "Risk score"
    ratios, notes = _hazard_ratios(group, answers, score_name, significance)
    if np.isfinite(ratios["hazard_ratio"]).any():
        figures.append(_forest_figure(f"forest{suffix}", group.name, ratios))
    caption = " ".join([f"{group.name}: Cox models.", *notes])
    return [
        *[Text(f"{group.name}: {counted(len(group.rows), 'patient')}.")] * bool(number),
        Figures(figures),
        Table(sides, f"{group.name}.", f"risk_groups{suffix}"),
        Table(_shown(ratios), caption, f"cox{suffix}", ratios),
    ]


def _sides(truth: OutcomeTruth, is_high: np.ndarray) -> dict[str, OutcomeTruth]:
    return {name: truth.take(side) for name, side in {"low": ~is_high, "high": is_high}.items() if side.any()}


def _kaplan_meier_figure(name: str, caption: str, truth: OutcomeTruth, is_high: np.ndarray, time_label: str) -> Figure:
    def plot(axes: Axes) -> None:
        end = truth.times.max() or 1
        ticks = np.array([tick for tick in MaxNLocator(5).tick_values(0, end) if 0 <= tick <= end])
        below = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points", "annotation_clip": False}
        axes.annotate("At risk", (0, 0), (-18, -36), ha="right", **below)  # type: ignore[arg-type]
        for line, (label, side) in enumerate(_sides(truth, is_high).items()):
            curve, colour = KaplanMeier.of(side.times, side.events), COLOURS[label == "high"]
            times = np.append(curve.times, side.times.max())
            free, low, high = (np.append(one, one[-1]) for one in (curve.survival, curve.low, curve.high))
            axes.step(times, free, where="post", color=colour, label=f"{label} risk")
            axes.fill_between(times, low, high, step="post", color=colour, alpha=0.12, linewidth=0)
            censored = np.unique(side.times[~side.events])
            censored = censored[:: 1 + len(censored) // 300]
            axes.plot(censored, free[np.searchsorted(curve.times, censored, "right") - 1], "|", color=colour, ms=4)
            axes.annotate(label, (0, 0), (-18, -48 - 12 * line), ha="right", color=colour, **below)  # type: ignore[arg-type]
            for tick, count in zip(ticks, risk_table(side.times, side.events, ticks)[0], strict=True):
                axes.annotate(str(count), (tick, 0), (0, -48 - 12 * line), ha="center", color=colour, **below)  # type: ignore[arg-type]
        axes.set(xlabel=time_label, ylabel="Share free of the event", xticks=ticks, xlim=(0, end), ylim=(0, 1.02))
        axes.legend(loc="lower left")

    return draw(name, caption, plot, (4.8, 4.2))


def _hazard_ratios(
    group: Group, answers: RiskAnswers, score_name: str, significance: Significance
) -> tuple[pd.DataFrame, list[str]]:
    """A fit that failed has no ratio, and says why."""
    score = Term([f"{score_name}, per SD"], group.score(answers)[:, None])
    split = Term(["High against low risk"], answers.is_high[group.rows, None].astype(float))
    models = [("univariate", [term]) for term in (score, split, *group.terms)]
    rows, notes, drifting = [], [], []
    for model, terms in models + [("multivariate", [score, *group.terms])] * bool(group.terms):
        fit, truth = group.cox([term.columns for term in terms])
        labels, events = [label for term in terms for label in term.labels], truth.events.sum()
        for label, log_ratio, error, drift in zip(labels, fit.coefficients, fit.errors, fit.drift, strict=True):
            failure = "not estimable" if np.isnan(error) else "unbounded" if np.isinf(error) else ""
            low, ratio, high = np.exp(log_ratio + Z_95 * error * np.array([-1, 0, 1])) if not failure else [np.nan] * 3
            p_value = 2 * ndtr(-abs(log_ratio / error)) if significance.permutations is None and not failure else np.nan
            p_value = significance.of_test[group.name, model] if label in score.labels else p_value
            rows.append((model, label, len(truth.times), events, ratio, low, high, p_value, failure))
            drifting += [label] * bool(abs(drift) > Z_95 and not failure)
        if model == "multivariate":
            notes.append(f"The multivariate model has {len(truth.times):,} complete patients.")
        if (terms is models[0][1] and not group.terms) or model == "multivariate":
            few = (
                f"With {counted(events, 'event')} for {counted(len(labels), 'column')}, under 10 each, it is unstable."
            )
            notes += [few] * bool(events < _EVENTS_A_COLUMN * len(labels))
    table = pd.DataFrame(
        rows, columns=["model", "term", "patients", "events", "hazard_ratio", "low", "high", "p", "failure"]
    )
    if names := listed(map(repr, dict.fromkeys(drifting))):
        notes.append(f"The proportional-hazards check fails for {names}: read it as an average over time.")
    if (table["failure"] == "unbounded").any():
        notes.append("A ratio is unbounded when one side has no events, or has all of its events first.")
    if (table["failure"] == "not estimable").any():
        notes.append("A term is not estimable without events, or if it is constant or follows from the others.")
    return table, notes


def _shown(ratios: pd.DataFrame) -> pd.DataFrame:
    shown = pd.DataFrame({"Term": ratios["term"].unique()})
    for model, rows in ratios.groupby("model", sort=False):
        texts = {
            row["term"]: row["failure"] or f"{row['hazard_ratio']:.3g} ({row['low']:.3g} to {row['high']:.3g})"
            for _, row in rows.iterrows()
        }
        shown[f"Hazard ratio, {model}"] = shown["Term"].map(texts).fillna("–")
        shown[f"p, {model}"] = shown["Term"].map(dict(zip(rows["term"], rows["p"], strict=True))).map(p_text)
    return shown


def _forest_figure(name: str, group_name: str, ratios: pd.DataFrame) -> Figure:
    terms = list(ratios["term"].unique())

    def plot(axes: Axes) -> None:
        axes.axvline(1, color=GREY, linestyle=":")
        for model, shift in zip(_MODELS, (-0.14, 0.14), strict=True):
            if len(rows := ratios[ratios["model"] == model].dropna(subset="hazard_ratio")):
                bars = [rows["hazard_ratio"] - rows["low"], rows["high"] - rows["hazard_ratio"]]
                heights = rows["term"].map(terms.index) + shift
                axes.errorbar(rows["hazard_ratio"], heights, xerr=bars, fmt="s", markersize=4, label=model)
        limits = np.clip([ratios["low"].min() / 1.2, ratios["high"].max() * 1.2], (0.01, 2), (0.5, 100))
        ticks = [tick for tick in (0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 100) if limits[0] <= tick <= limits[1]]
        axes.set(xscale="log", xlabel="Hazard ratio", xlim=limits, ylim=(len(terms) - 0.5, -0.5))
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.minorticks_off()
        axes.set_yticks(range(len(terms)), [short(term, 32) for term in terms])
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)

    return draw(name, f"{group_name}: hazard ratios with 95% intervals.", plot, (5.6, 1.3 + 0.38 * len(terms)))
