"""The comparisons of Zhang et al. 2019 (channels, slice counts, both models), and both models on rated nodules."""

import numpy as np
import pandas as pd
from harness import Bench, estimate, run_parts, show, timed_command
from sklearn.metrics import accuracy_score, recall_score, roc_auc_score

import lesionary

VARIANTS = [
    *(
        f"mcms-2d:channels={channels}"
        for channels in ("raw", "raw+lbp", "raw+hog", "raw+gradient", "raw+lbp+hog+gradient")
    ),
    *(f"mcms-2d:slices={count}" for count in (1, 5, 20)),
    "mcms-2d:vote=soft",
    "voxel-1d",
    "voxel-1d:vote=soft",
    "auto",
]


def scores_of_repeat(repeat: pd.DataFrame) -> pd.Series:
    actual, called = repeat["label"] == "malignant", repeat["prediction"] == "malignant"
    aucs = [roc_auc_score(fold["label"] == "malignant", fold["p_malignant"]) for _, fold in repeat.groupby("fold")]
    rates = {"sensitivity": recall_score(actual, called), "specificity": recall_score(~actual, ~called)}
    return pd.Series({"AUC": np.mean(aucs), "accuracy": accuracy_score(actual, called), **rates})


def two_fold(place: Bench) -> None:
    table = place.data / "lidc/diagnosed.csv"
    run = lesionary.compare(table, task="classify", methods=VARIANTS, folds=2, repeats=10, out=place.out / "two-fold")
    each = run.predictions.groupby(["method", "repeat"], sort=False).apply(scores_of_repeat)
    rows = [
        {"method": method} | {metric: f"{values.mean():.2f} ± {values.std():.2f}" for metric, values in repeats.items()}
        for method, repeats in each.groupby("method", sort=False)
    ]
    show(f"Two-fold × 10, mean ± SD; majority rate {run.metrics['size']['majority_rate'].value:.2f}", rows)


def leave_one_out(place: Bench) -> None:
    methods = ["mcms-2d", "voxel-1d", "auto"]
    run = lesionary.compare(
        place.data / "lidc/diagnosed.csv", task="classify", methods=methods, folds="loo", out=place.out / "loo"
    )
    metrics = ("auc", "accuracy", "sensitivity", "specificity")
    show("Leave-one-out", [{"method": name} | {m: estimate(run, name, m) for m in metrics} for name in run.metrics])


def rated(place: Bench) -> None:
    rows = []
    for method in ("mcms-2d", "voxel-1d", "auto"):
        out = place.out / f"rated-{method}"
        arguments = ("--task", "classify", "--map", "unsure=", "--method", method, "-o", out, "--cache", out / "cache")
        seconds, _ = timed_command("train", place.data / "lidc/cohort.csv", *arguments)
        run = lesionary.open_run(out)
        rows.append({"method": method, "AUC": estimate(run, method, "auc"), "seconds": f"{seconds:.0f}"})
    rows.append({"method": "size", "AUC": estimate(run, "size", "auc"), "seconds": ""})
    show("LIDC, benign against malignant: five folds and the final fit", rows)


if __name__ == "__main__":
    run_parts(__doc__, {"two-fold": two_fold, "loo": leave_one_out, "rated": rated})
