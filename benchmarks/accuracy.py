"""Accuracy of `auto` and the baselines on the public cohorts, and on labels with no signal."""

import numpy as np
import pandas as pd
from harness import Bench, estimate, run_parts, show

import lesionary

METHODS = ("auto", "radiomics", "size")
SMALL_COHORTS = ("lidc/diagnosed.csv", "lungx/cohort.csv", "sarcoma-mr/cohort.csv")


def triage(place: Bench) -> None:
    run = lesionary.train(
        place.data / "lidc/cohort.csv", task="triage", out=place.out / "triage", repeats=3, quiet=True
    )
    metrics = ("macro_f1", "quadratic_kappa", "accuracy", "miss_rate")
    show(
        "LIDC triage, 5 folds × 3",
        [{"method": name} | {m: estimate(run, name, m) for m in metrics} for name in METHODS],
    )


def small(place: Bench) -> None:
    rows = []
    for index, name in enumerate(SMALL_COHORTS):
        run = lesionary.train(
            place.data / name, task="classify", out=place.out / f"small-{index}", repeats=10, quiet=True
        )
        rows.append({"cohort": name} | {method: estimate(run, method, "auc") for method in METHODS})
    show("AUC, 5 folds × 10", rows)


def shuffled(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Give each patient the labels and ratings of another, repeated or cut to fit.

    Swapping only among patients with equally many lesions would keep a signal: those with many have small ones.
    """
    rows_of = list(table.groupby("patient_id").indices.values())
    source = np.arange(len(table))
    for rows, donor in zip(rows_of, rng.permutation(len(rows_of)), strict=True):
        source[rows] = np.resize(rows_of[donor], len(rows))
    return table.assign(
        **{column: table[column].to_numpy()[source] for column in ("label", "ratings") if column in table}
    )


def chance(place: Bench) -> None:
    rows = []
    for name, task, draws, repeats in (("lidc/cohort.csv", "triage", 20, 1), ("lungx/cohort.csv", "classify", 20, 3)):
        runs = [
            lesionary.compare(
                shuffled(place.table(name), np.random.default_rng(draw)),
                task=task,
                methods=["auto"],
                out=place.out / f"shuffled-{task}-{draw}",
                repeats=repeats,
                quiet=True,
            )
            for draw in range(draws)
        ]
        aucs = [run.metrics["auto"]["auc"].value for run in runs]
        at_chance = sum("better than chance" in run.verdict for run in runs)
        rows.append(
            {
                "cohort": name,
                "mean AUC": f"{np.mean(aucs):.3f}",
                "verdict claims nothing above chance": f"{at_chance} of {draws}",
            }
        )
    show("Labels shuffled between patients", rows)


if __name__ == "__main__":
    run_parts(__doc__, {"triage": triage, "small": small, "chance": chance})
