"""Time and peak memory of every task on its demo's cohort and on ten times that, by the command line and the API."""

import json
import shutil
from functools import partial

from harness import Bench, run_parts, show, timed, timed_command
from studies import demo_study

from lesionary.tasks.register import TASKS, task_named

API = "import json, sys, lesionary; getattr(lesionary, sys.argv[1])(sys.argv[2], **json.loads(sys.argv[3]), quiet=True)"


def time_task(task: str, b: Bench) -> None:
    cells: dict[str, dict[str, object]] = {}
    for times in (1, 10):
        tables, options = demo_study(task, b.out / f"{task}-{times}", times)
        table, out = tables / "cohort.csv", b.out / "runs"
        shutil.rmtree(out, ignore_errors=True)
        model = str(out / "train/model")
        verbs = {
            "train": (["--task", task, *options], {"task": task, **task_named(task).demo().options}),
            "predict": (["--model", model], {"model": model}),
        }
        for verb, (arguments, keywords) in verbs.items():  # Each has an empty cache.
            places = {"out": str(out / f"api-{verb}"), "cache": str(out / f"api-{verb}-cache")}
            costs = {
                "command": timed_command(
                    verb, table, *arguments, "-o", out / verb, "--cache", out / f"{verb}-cache", "-q"
                ),
                "API": timed("-c", API, verb, table, json.dumps(keywords | places)),
            }
            for way, (seconds, peak_mb) in costs.items():
                cells.setdefault(verb, {})[f"{way}, {times}×"] = f"{seconds:.1f} s, {peak_mb:,.0f} MB"
    show(task, [{"Task": task, "Verb": verb} | row for verb, row in cells.items()])


def time_check(b: Bench) -> None:
    lines = (demo_study("triage", b.out / "checked", 70)[0] / "cohort.csv").read_text().splitlines()
    rows = []
    for count in (1000, 10_000):
        (table := b.out / f"checked/{count}.csv").write_text("\n".join(lines[: count + 1]))
        shutil.rmtree(out := b.out / "runs", ignore_errors=True)
        seconds, peak_mb = timed_command("check", table, "-o", out / "check", "--cache", out / "cache", "-q")
        rows.append({"Cases": f"{count:,}", "Seconds": f"{seconds:.1f}", "Peak MB": f"{peak_mb:,.0f}"})
    show("check", rows)


if __name__ == "__main__":
    run_parts(__doc__, {task: partial(time_task, task) for task in TASKS} | {"check": time_check})
