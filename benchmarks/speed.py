"""Time and peak memory of whole commands, through the command line and the API, at two cohort sizes."""

import pandas as pd
from harness import Bench, run_parts, show, timed, timed_command

from lesionary.phantoms.nodules import write_nodule_cohort

API_TRAIN = (
    "import sys, lesionary; lesionary.train(sys.argv[1], task='triage', out=sys.argv[2], cache=sys.argv[3], quiet=True)"
)


def row(what: str, measured: tuple[float, float]) -> dict[str, object]:
    return {"command": what, "seconds": f"{measured[0]:.1f}", "peak MB": f"{measured[1]:.0f}"}


def lidc(place: Bench) -> None:
    table, out, cache = place.data / "lidc/cohort.csv", place.out, place.out / "cache"
    train = ("train", table, "--task", "triage", "--cache", cache, "-q")
    place.table("lidc/diagnosed.csv").head(1).to_csv(out / "one.csv", index=False)
    predict = ("--model", out / "cold" / "model", "--cache", out / "empty-cache", "-q")
    rows = [
        row("--help", timed_command("--help")),
        row("train, cold cache", timed_command(*train, "-o", out / "cold")),
        row("train, warm cache", timed_command(*train, "-o", out / "warm")),
        row("train, warm cache, another seed", timed_command(*train, "-o", out / "seed", "--seed", 1)),
        row("train through the API, cold cache", timed("-c", API_TRAIN, table, out / "api", out / "api-cache")),
        row("predict one case, empty cache", timed_command("predict", out / "one.csv", *predict, "-o", out / "one")),
        row("predict 752 cases", timed_command("predict", table, *predict, "-o", out / "all")),
        row("demo", timed_command("demo", "-o", out / "demo", "--cache", out / "demo-cache", "-q")),
    ]
    show("LIDC, 752 nodules", rows)


def scaling(place: Bench) -> None:
    folder = place.out / "phantoms"
    if not (folder / "all.csv").exists():
        write_nodule_cohort(folder, 6250).to_csv(folder / "all.csv", index=False)
    table = pd.read_csv(folder / "all.csv")
    rows = []
    for count in (750, 7500):
        path, out = folder / f"{count}.csv", place.out / str(count)
        table.head(count).to_csv(path, index=False)
        train = timed_command("train", path, "--task", "triage", "-o", out / "train", "--cache", out / "b", "-q")
        rows.append(row(f"train, {count:,}", train))
    show("Generated phantoms, cold cache", rows)


if __name__ == "__main__":
    run_parts(__doc__, {"lidc": lidc, "scaling": scaling})
