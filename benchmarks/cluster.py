"""Throughput of one and of two one-thread Dask workers, mapping a cohort of slides with the default model."""

import shutil

import pandas as pd
from distributed import LocalCluster
from harness import Bench, run_parts, show, timed_command
from slide_speed import peers_slide, trained

import lesionary

SLIDES = 6


def measure(b: Bench) -> None:
    model, table, rows, seconds_of = trained(b, "auto"), b.out / "slides.csv", [], {}
    # The scales differ a little, so that no slide's work is found in the cache of another.
    scales = [0.5 + 0.001 * number for number in range(SLIDES)]
    pd.DataFrame({"case_id": range(SLIDES), "image": peers_slide(b).name, "mpp": scales}).to_csv(table, index=False)
    for workers in (1, 2):
        out, cache = b.out / "on-cluster", b.out / "cluster-cache"
        for folder in (out, cache):
            shutil.rmtree(folder, ignore_errors=True)
        with LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
            where = "--scheduler", cluster.scheduler_address, "--cache", cache
            seconds_of[workers] = timed_command("predict", table, "--model", model, "-o", out, *where, "-q")[0]
        rate = lesionary.open_run(out).predictions["tiles"].sum() / seconds_of[workers]
        gain = seconds_of[1] / seconds_of[workers]
        rows.append(
            {
                "Workers": workers,
                "Seconds": f"{seconds_of[workers]:.1f}",
                "Tiles a second": f"{rate:.0f}",
                "Against one": f"{gain:.2f}×",
            }
        )
    show(f"{SLIDES} slides, whole process", rows)


if __name__ == "__main__":
    run_parts(__doc__, {"all": measure})
