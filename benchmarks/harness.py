"""What the benchmarks share: the data's place, timing with memory, and Markdown tables."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import psutil

import lesionary

_DEFAULT_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@dataclass(frozen=True)
class Bench:
    data: Path
    out: Path

    def emptied(self, name: str) -> Path:
        shutil.rmtree(folder := self.out / name, ignore_errors=True)
        folder.mkdir(parents=True)
        return folder

    def table(self, name: str) -> pd.DataFrame:
        """A cohort with absolute paths, so that it can be changed and saved anywhere."""
        path = self.data / name
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
        return table.assign(
            **{column: f"{path.parent}/" + table[column] for column in ("image", "mask") if column in table}
        )


def run_parts(description: str | None, parts: Mapping[str, Callable[[Bench], object]]) -> None:
    """A script's main function. With several parts, --only picks among them."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=_DEFAULT_DATA, help="the folder of public cohorts")
    parser.add_argument("--out", type=Path, help="keep the runs here; running again then resumes")
    if len(parts) > 1:
        parser.add_argument("--only", nargs="+", choices=parts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.data.resolve(), (arguments.out or Path(scratch)).resolve())
        bench.out.mkdir(parents=True, exist_ok=True)
        for name in getattr(arguments, "only", None) or parts:
            parts[name](bench)


def timed(*arguments: object, python: str = sys.executable) -> tuple[float, float]:
    """Run Python with these arguments; return its seconds, and the peak MB of all its processes together."""
    started, peak_bytes = time.perf_counter(), 0
    process = psutil.Popen([python, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while True:
        with suppress(psutil.Error):
            peak_bytes = max(
                peak_bytes, sum(one.memory_info().rss for one in [process, *process.children(recursive=True)])
            )
        with suppress(psutil.TimeoutExpired):
            if status := process.wait(0.1):
                raise SystemExit(f"{arguments} ended with status {status}")
            return time.perf_counter() - started, peak_bytes / 1e6


def timed_command(*arguments: object) -> tuple[float, float]:
    return timed("-m", "lesionary", *arguments)


def estimate(run: lesionary.Run, method: str, metric: str) -> str:
    one = run.metrics[method][metric]
    return f"{one.value:.3f} ({one.low:.3f} to {one.high:.3f})"


def show(title: str, rows: Sequence[dict[str, object]]) -> None:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    print(f"\n{title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n", flush=True)
