"""Installs lesionary as a stranger would, outside the checkout, and checks that other systems have its wheels."""

import os
import subprocess
import sys
import time
import venv
from pathlib import Path

from harness import Bench, run_parts, show

from lesionary.tasks.register import TASKS

ROOT = Path(__file__).resolve().parents[1]
PINNED = "--constraint", ROOT / "constraints.txt"
PLATFORMS = {"Windows": ["win_amd64"], "macOS on Apple silicon": ["macosx_15_0_arm64"]}


def pip(python: Path | str, *arguments: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([python, "-m", "pip", *map(str, arguments)], capture_output=True, text=True, check=False)


def installed(b: Bench) -> None:
    """The environment is made once; the second way replaces lesionary in it."""
    environment, rows = b.out / "environment", []
    venv.create(environment, with_pip=True, clear=True)
    python = environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    pip(python, "wheel", "--no-deps", "-w", b.out / "wheel", f"git+{ROOT.as_uri()}").check_returncode()
    ways = {"a wheel": ["--only-binary", ":all:", *(b.out / "wheel").glob("*.whl")], "git": [f"git+{ROOT.as_uri()}"]}
    for way, arguments in ways.items():
        pip(python, "uninstall", "-y", "lesionary")
        pip(python, "install", *PINNED, *arguments).check_returncode()
        for task in TASKS:
            (folder := b.out / f"{way}-{task}").mkdir()
            started = time.perf_counter()
            line = [python.with_stem("lesionary"), "demo", "--task", task, "--cache", "cache", "-q"]
            subprocess.run(
                line, cwd=folder, check=True, stdout=subprocess.DEVNULL, env={**os.environ, "PYTHONPATH": ""}
            )
            rows.append({"Installed from": way, "Demo": task, "Seconds": f"{time.perf_counter() - started:.0f}"})
    show("Demos in a new environment, with no extras", rows)


def wheels(b: Bench) -> None:
    """pip judges markers by this system, so each pinned package is looked up on its own."""
    pins = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if "==" in line]
    rows = []
    for system, tags in PLATFORMS.items():
        wanted = [part for tag in tags for part in ("--platform", tag)]
        lacking = []
        for name, version in (pin.split("==") for pin in pins):
            listing = pip(sys.executable, "index", "versions", name, "--only-binary", ":all:", *wanted).stdout
            lacking += [f"{name} {version}"] * (version not in listing.replace(",", " ").split())
        rows.append({"System": system, "Pinned packages": len(pins), "Without a wheel": ", ".join(lacking) or "none"})
    show("Wheels for this Python", rows)


if __name__ == "__main__":
    run_parts(__doc__, {"install": installed, "wheels": wheels})
