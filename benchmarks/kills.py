"""Kills each long command at 20 random moments, and compares what it then finishes with an uninterrupted run."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from harness import Bench, bench, show
from studies import demo_study

import lesionary
from lesionary.tasks.register import TASKS

KILLS = 20
HOLD_THE_DATE = ("run.json", "report.html")


def results(folder: Path) -> dict[str, str]:
    return {
        name: sha256 for name, sha256 in lesionary.open_run(folder).record["files"].items() if name not in HOLD_THE_DATE
    }


def entries(cache: Path) -> set[Path]:
    return set(cache.glob("*/??/[!.]*"))


def killed_and_resumed(arguments: list[object], folder: Path, rng: np.random.Generator) -> dict[str, object]:
    def start(name: str) -> subprocess.Popen[bytes]:
        line = [
            sys.executable,
            "-m",
            "lesionary",
            *arguments,
            "-o",
            folder / name,
            "--cache",
            folder / f"{name}-cache",
            "-q",
        ]
        return subprocess.Popen(list(map(str, line)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    shutil.rmtree(folder, ignore_errors=True)
    started = time.perf_counter()
    assert start("whole").wait() == 0
    whole_s, expected = time.perf_counter() - started, results(folder / "whole")
    kills = finished = different = lost = 0
    while not finished or kills < KILLS or (folder / "killed-cache").exists():
        saved, process = entries(folder / "killed-cache"), start("killed")
        try:
            assert process.wait(rng.uniform(0.1, 0.7) * whole_s if kills < KILLS else None) == 0
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            kills += 1
            lost += len(saved - entries(folder / "killed-cache"))
        else:
            finished += 1
            different += results(folder / "killed") != expected
            shutil.rmtree(folder / "killed")
            shutil.rmtree(folder / "killed-cache", ignore_errors=True)
    return {"Kills": kills, "Runs finished": finished, "With another result": different, "Saved pieces lost": lost}


def task_rows(b: Bench, task: str) -> list[dict[str, object]]:
    folder, rng = b.out / task, np.random.default_rng(0)
    tables, options = demo_study(task, folder / "phantoms")
    training = killed_and_resumed(["train", tables / "cohort.csv", "--task", task, *options], folder / "train", rng)
    predicting = ["predict", tables / "cohort.csv", "--model", folder / "train/whole/model"]
    return [
        {"Command": f"train --task {task}"} | training,
        {"Command": f"predict, {task}"} | killed_and_resumed(predicting, folder / "predict", rng),
    ]


if __name__ == "__main__":
    with bench(__doc__, list(TASKS)) as b:
        for task in b.parts:
            show(task, task_rows(b, task))
