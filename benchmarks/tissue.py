"""Accuracy of the task tissue on Kather's colorectal tiles, leaving one slide out."""

import time

from harness import Bench, estimate, run_parts, show

import lesionary


def measure(b: Bench) -> None:
    started = time.perf_counter()
    run = lesionary.train(b.data / "kather2016/cohort.csv", task="tissue", folds="loo", out=b.out / "kather")
    metrics = ("accuracy", "balanced_accuracy", "macro_f1", "jaccard")
    rows = [{"Method": name} | {one: estimate(run, name, one) for one in metrics} for name in run.metrics]
    show(f"Seven folds and the final fit: {(time.perf_counter() - started) / 60:.1f} min", rows)
    show("By slide", run.table("tables/slides.csv")[["patient_id", "tiles", "accuracy"]].round(3).to_dict("records"))


if __name__ == "__main__":
    run_parts(__doc__, {"all": measure})
