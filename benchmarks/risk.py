"""The task risk: its statistics beside lifelines, real score maps, semi-synthetic slides, and what the leak is worth.

The part 'statistics' needs lifelines, which is no dependency: see docs/benchmarks.md.
"""

import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Bench, estimate, run_parts, show, timed_command
from PIL import Image
from scipy import ndimage

import lesionary
from lesionary.cohort.folds import assign_folds
from lesionary.engine.workspace import open_workspace
from lesionary.learners.base import FitContext
from lesionary.learners.examples import Examples
from lesionary.learners.three_stage.imputing import Imputer
from lesionary.learners.three_stage.models import MODEL_NAMES, fit_classifier
from lesionary.learners.three_stage.slide_model import passing, t_scores
from lesionary.metrics.concordance import concordance
from lesionary.metrics.cox import RiskSets, fit_cox
from lesionary.metrics.ranking import auc
from lesionary.metrics.survival import KaplanMeier, log_rank
from lesionary.phantoms.slides import write_slide
from lesionary.targets.outcome import OutcomeTruth
from lesionary.tasks.register import task_named
from lesionary.tasks.request import Request

PATIENTS, EVENTS, SIDE, TILE_PX, MPP = 90, 18, 9, 150, 0.495
NULL_DRAWS = {"auto": 40, "three-stage": 8}
PLANTED_DRAWS = {"auto": 8, "three-stage": 5}
LEAK_DRAWS = 8


def statistics(b: Bench) -> None:
    from lifelines import CoxPHFitter, KaplanMeierFitter
    from lifelines.statistics import logrank_test
    from lifelines.utils import concordance_index

    crc = pd.read_excel(b.data / "crc-tissue-scores/TCGA_MEASUREMENTS.xlsx")
    crc = crc.rename(columns={"days_to_event": "time", "vital_status": "event", "years_to_birth": "age"})
    brca = pd.read_csv(b.data / "brca-score-maps/cohort.csv").drop_duplicates("patient_id")
    brca["stage"] = brca["stage"].map({"I": 1, "II": 2, "III": 3, "IV": 4})
    rows = []
    for name, table, columns in (
        ("crc-tissue-scores", crc, ["STR", "LYM", "DEB", "cleanstage", "age"]),
        ("brca-score-maps", brca, ["stage", "age"]),
    ):
        table = table[["time", "event", *columns]].apply(pd.to_numeric, errors="coerce").dropna()
        times, events, matrix = table["time"].to_numpy(float), table["event"].to_numpy() == 1, table[columns].to_numpy()
        score, curve, fit = matrix[:, 0], KaplanMeier.of(times, events), fit_cox(matrix, RiskSets(times, events))
        high = score > np.median(score)
        their_curve = KaplanMeierFitter().fit(times, events)
        their_fit = CoxPHFitter().fit(table, "time", "event", fit_options={"precision": 1e-12, "r_precision": 1e-15})
        their_band = their_curve.confidence_interval_.loc[curve.times[1:]].to_numpy().T
        pairs = {
            "Kaplan-Meier": (curve.survival[1:], their_curve.predict(curve.times[1:]).to_numpy()),
            "its band": ([curve.low[1:], curve.high[1:]], their_band),
            "Log-rank χ²": (
                log_rank(times, events, high) ** 2,
                logrank_test(times[high], times[~high], events[high], events[~high]).test_statistic,
            ),
            "Cox coefficients": (fit.coefficients, their_fit.params_.to_numpy()),
            "their errors": (fit.errors, their_fit.standard_errors_.to_numpy()),
            "C-index": (concordance(times, events, score), concordance_index(times, -score, events)),
        }
        gaps = {what: f"{np.abs(np.subtract(*pair)).max():.0e}" for what, pair in pairs.items()}
        rows.append({"Cohort": name, "Patients": len(table), "Events": events.sum(), **gaps})
    show("Largest difference from lifelines", rows)


def maps(b: Bench, method: str) -> None:
    out, cohort = b.out / f"maps-{method}", b.data / "brca-score-maps/cohort.csv"
    options = ["--method", method, "--covariate", "stage", "--covariate", "age", "--cache", out.with_suffix(".cache")]
    seconds, peak_mb = timed_command("train", cohort, "--task", "risk", "-o", out, *options)
    run = lesionary.open_run(out)
    names = {"Maps alone": f"{method} (images alone)", "Stage and age": "covariates", "Both": method}
    row = {title: estimate(run, name, "c_index") for title, name in names.items()}
    show("brca-score-maps, C-index", [{"Method": method, **row, "Seconds": round(seconds), "MB": round(peak_mb)}])
    print(run.verdict)


def assemble_slides(b: Bench) -> Path:
    """Mosaics of real tiles. In a quarter of the patients, some tumour tiles are magnified 1.5 times: larger nuclei."""
    folder, rng = b.out / "slides", np.random.default_rng(0)
    if (folder / "planted.npy").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    tiles, planted = b.table("kather2016/cohort.csv"), np.zeros((PATIENTS, SIDE, SIDE), bool)
    others = ["lympho", "mucosa", "debris", "adipose"]
    for patient in range(PATIENTS):
        field, share = ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), 2), rng.uniform(0.15, 0.4)
        is_tumour = field > np.quantile(field, rng.uniform(0.3, 0.6))
        planted[patient] = is_tumour & (rng.random((SIDE, SIDE)) < share * (patient % 4 == 0))
        own, mix = tiles["patient_id"].isin(rng.permutation(tiles["patient_id"].unique())[:3]), rng.dirichlet([1] * 4)
        mosaic = Image.new("RGB", (SIDE * TILE_PX,) * 2)
        for row, column in np.ndindex(SIDE, SIDE):
            label = "tumor" if is_tumour[row, column] else "stroma" if rng.random() < 0.6 else rng.choice(others, p=mix)
            pool = tiles["label"] == label
            tile = Image.open(rng.choice(tiles["image"][pool & own if (pool & own).sum() >= 10 else pool].to_numpy()))
            if planted[patient, row, column]:
                tile = tile.resize(tile.size, Image.Resampling.BICUBIC, (25, 25, 125, 125))
            mosaic.paste(tile.rotate(90 * rng.integers(4)), (column * TILE_PX, row * TILE_PX))
        cast = 255 * (np.asarray(mosaic) / 255) ** np.exp(rng.normal(0, 0.15, 3)) * rng.uniform(0.9, 1.05, 3)
        rgb = np.pad(cast.clip(0, 255).astype(np.uint8), [(TILE_PX,) * 2] * 2 + [(0, 0)], constant_values=243)
        write_slide(folder / f"p{patient:02}.tiff", rgb, MPP)
    np.save(folder / "planted.npy", planted)
    return folder


def with_outcomes(folder: Path, seed: int, *, has_signal: bool) -> pd.DataFrame:
    """Planted tiles multiply the hazard by e^3.5. Follow-up ends so that a fifth of the patients have the event."""
    rng, ids = np.random.default_rng([1, seed]), [f"p{patient:02}" for patient in range(PATIENTS)]
    is_planted = np.load(folder / "planted.npy").any(axis=(1, 2))
    times, ends = rng.exponential(1000, PATIENTS) / np.exp(3.5 * is_planted * has_signal), rng.uniform(0.5, 1, PATIENTS)
    ends *= np.sort(times / ends)[EVENTS - 1 : EVENTS + 1].mean()
    images = [str(folder / f"{one}.tiff") for one in ids]
    return pd.DataFrame(
        {"patient_id": ids, "image": images, "time": np.minimum(times, ends), "event": 1 * (times < ends)}
    )


def slide_options(b: Bench, method: str) -> dict:
    options = {"cache": b.out / "slides.cache", "quiet": True, "settings": {"shap": False, "umap": False}}
    if method == "three-stage":
        table, out = b.table("kather2016/cohort.csv"), b.out / "tissue"
        if not (out / "model").exists():
            lesionary.train(table, task="tissue", out=out, validate=False, cache=options["cache"], quiet=True)
        options |= {"tissue_model": out / "model", "compartments": ["tumor", "stroma"]}
    return options


def planted_auc(folder: Path, run_folder: Path) -> float:
    """Held-out tile risks on the planted slides: tiles that are mostly planted against those that are not at all."""
    risks, shares = [], []
    for patient, planted in enumerate(np.load(folder / "planted.npy")):
        if planted.any():
            pixels = np.pad(np.kron(planted, np.ones((TILE_PX, TILE_PX), bool)), (TILE_PX, 2 * TILE_PX))
            tiles = pd.read_parquet(run_folder / f"tiles/p{patient:02}.parquet").dropna(subset="risk")
            shares += [pixels[y : y + size, x : x + size].mean() for x, y, size in tiles[["x", "y", "size"]].to_numpy()]
            risks += list(tiles["risk"])
    is_clear = (np.array(shares) > 0.5) | (np.array(shares) == 0)
    return auc(np.array(shares)[is_clear] > 0.5, np.array(risks)[is_clear], np.ones((1, is_clear.sum())))[0]


def planted(b: Bench, method: str) -> None:
    folder, options, rows = assemble_slides(b), slide_options(b, method), []
    for draw in range(PLANTED_DRAWS[method]):  # The first also embeds the tiles.
        options |= {"permutations": 19} if draw > 1 and method == "auto" else {}  # The second shows the default's time.
        table, out, started = (
            with_outcomes(folder, draw, has_signal=True),
            b.out / f"planted-{method}-{draw}",
            time.time(),
        )
        run = lesionary.train(table, task="risk", method=method, out=out, **options)
        is_planted = np.load(folder / "planted.npy").any(axis=(1, 2))
        ceiling = concordance(table["time"].to_numpy(), table["event"].to_numpy() == 1, 1.0 * is_planted)
        rows.append(
            {
                "Draw": draw + 1,
                "C-index": estimate(run, method, "c_index"),
                "Knowing who is planted": f"{ceiling:.3f}",
                "Tile AUC": f"{planted_auc(folder, out):.3f}",
                "Signal claimed": claims_signal(run),
                "Seconds": round(time.time() - started),
            }
        )
    show(f"Semi-synthetic slides with a planted signal: {method}", rows)


def claims_signal(run: lesionary.Run) -> bool:
    return "predict the outcome" in run.verdict


def null(b: Bench, method: str) -> None:
    """One repeat and 19 permutations: the test has the level of the default's, at a tenth of the time."""
    folder, options = assemble_slides(b), slide_options(b, method) | ({"permutations": 19} if method == "auto" else {})
    runs = [
        lesionary.compare(
            with_outcomes(folder, 100 + draw, has_signal=False),
            task="risk",
            methods=[method],
            out=b.out / f"null-{method}-{draw}",
            repeats=1,
            **options,
        )
        for draw in range(NULL_DRAWS[method])
    ]
    values = [run.metrics[method]["c_index"].value for run in runs]
    row = {"Draws": len(runs), "Mean C-index": f"{np.mean(values):.3f}", "SD": f"{np.std(values, ddof=1):.3f}"}
    show(f"Semi-synthetic slides with random outcomes: {method}", [row | {"Claimed": sum(map(claims_signal, runs))}])


def leak(b: Bench) -> None:
    """The paper's protocol as we read it: stage 2 is cross-validated once, and stage 3 on the table it gives."""
    task, folder, options = task_named("risk"), assemble_slides(b), slide_options(b, "three-stage")
    results: dict[str, list[tuple[float, bool]]] = {}
    with open_workspace(cache=options["cache"], quiet=True) as workspace:
        for draw in range(LEAK_DRAWS):
            cohort = task.read_cohort(with_outcomes(folder, 100 + draw, has_signal=False), {}, needs_patients=True)
            plan = task.plan_study(Request("compare", ["three-stage"], True, "", options), cohort, workspace)
            study, (learner,) = plan.study, plan.methods["three-stage"].learners
            examples = Examples(task.measure(plan.featurisers, study, workspace), study.truth, study.patients)
            folds = assign_folds(study.patients, study.truth.strata, 5, np.random.default_rng(draw))
            features = np.concatenate(learner.cross_fit_tiles(examples, folds, FitContext(draw, workspace.cache))[1])
            for name, risks in leaky_risks(features, study.truth, draw).items():
                times, events = study.truth.times, study.truth.events
                is_claimed = abs(log_rank(times, events, risks >= 0.5)) > 1.96
                results.setdefault(name, []).append((concordance(times, events, risks), is_claimed))
    rows = [
        {
            "Protocol": name,
            "Mean C-index": f"{np.mean(each, axis=0)[0]:.3f}",
            "Usual log-rank p < 0.05": sum(one[1] for one in each),
        }
        for name, each in results.items()
    ]
    show(f"The leak, on {LEAK_DRAWS} draws of random outcomes", rows)


def leaky_risks(features: np.ndarray, truth: OutcomeTruth, seed: int) -> dict[str, np.ndarray]:
    """Ten folds stand in for the paper's leave-one-out."""
    scaled, everything = Imputer.fit(features, seed).apply(features), np.arange(features.shape[1])
    folds = assign_folds(np.arange(len(scaled)), truth.strata, 10, np.random.default_rng([2, seed]))

    def held_out(model: str, group: np.ndarray, *, filters_first: bool) -> np.ndarray:
        risks = np.empty(len(scaled))
        for is_out in (folds == fold for fold in range(10)):
            seen = np.ones_like(is_out) if filters_first else ~is_out
            matrix = scaled[:, group[passing(t_scores(scaled[seen][:, group], truth.events[seen]), 1.2)]]
            fitted = fit_classifier(model, matrix[~is_out], truth.events[~is_out], trees=20, seed=seed)
            risks[is_out] = fitted.probabilities(matrix[is_out])
        return risks

    groups = [*np.split(everything, 2), everything]
    tried = [held_out(model, group, filters_first=True) for group in groups for model in MODEL_NAMES]
    return {
        "Plain: filter and choose on all patients": max(
            tried, key=lambda one: concordance(truth.times, truth.events, one)
        ),
        "Nested stage 3 (random forest), stage 2 once": held_out("random-forest", everything, filters_first=False),
    }


PARTS = {"statistics": statistics, "leak": leak} | {
    f"{part.__name__}-{method}": partial(part, method=method) for part in (maps, planted, null) for method in NULL_DRAWS
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
