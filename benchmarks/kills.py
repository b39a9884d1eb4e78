"""Kills each long command at 20 random moments, and compares what it then finishes with an uninterrupted run."""

import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from dicom_loading import export_of
from harness import Bench, run_parts, show, timed_command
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


def show_kills(title: str, commands: dict[str, list[object]], folder: Path) -> None:
    """In their order, so that a later command can use the model in `folder/train/whole`."""
    rng = np.random.default_rng(0)
    rows = [
        {"Command": name} | killed_and_resumed([*name.split(), *arguments], folder / name, rng)
        for name, arguments in commands.items()
    ]
    show(title, rows)


def of_task(task: str, b: Bench) -> None:
    folder = b.out / task
    tables, options = demo_study(task, folder / "phantoms")
    table, model = tables / "cohort.csv", folder / "train/whole/model"
    show_kills(task, {"train": [table, "--task", task, *options], "predict": [table, "--model", model]}, folder)


def of_other_commands(b: Bench) -> None:
    folder = b.emptied("others")
    tables, options = demo_study("triage", folder / "phantoms")
    cases, others = pd.read_csv(tables / "cohort.csv", dtype=str), tables / "others.csv"
    is_trained_on = cases["patient_id"] < cases["patient_id"].sort_values().iloc[len(cases) // 2]
    cases[is_trained_on].to_csv(table := tables / "half.csv", index=False)
    cases[~is_trained_on].to_csv(others, index=False)
    timed_command("train", table, "--task", "triage", *options, "--no-validate", "-o", model := folder / "model", "-q")
    export_of(40, folder)
    commands = {
        "check": [tables / "cohort.csv"],
        "compare": [table, "--task", "triage", "--method", "size", "--method", "radiomics"],
        "evaluate": [others, "--model", model],
        "similar": [others, "--model", model],
        "import dicom": [folder / "export", "--masks", folder / "masks"],
    }
    show_kills("others", commands, folder)


if __name__ == "__main__":
    run_parts(__doc__, {task: partial(of_task, task) for task in TASKS} | {"others": of_other_commands})
