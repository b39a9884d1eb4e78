"""What goes wrong around a command: a full disk, a second copy of it, a damaged cache, a signal, a stranger's model."""

import errno
import itertools
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from builders import QUIET, quick_train
from filelock import FileLock
from onnx import helper

import lesionary
from lesionary import LesionaryError
from lesionary.inference.onnx_network import OnnxNetwork
from lesionary.phantoms.tissue import write_tissue_cohort
from lesionary.store.files import PARTIAL_SUFFIX

VERBS = ["check", "train", "compare", "evaluate", "predict", "map"]
HOLD_THE_DATE = ("run.json", "report.html")


@pytest.fixture(scope="module")
def verbs(trained, phantom_table, tmp_path_factory):
    """Each takes the output folder and the cache."""
    table = phantom_table.drop(columns="ratings").rename(columns={"diagnosis": "label"})
    new, small, folder = table.tail(12), table.head(24), tmp_path_factory.mktemp("slides")
    write_tissue_cohort(folder, 2).to_csv(slides := folder / "slides.csv", index=False)
    tissue = lesionary.train(
        slides, task="tissue", method="colour-texture", validate=False, out=folder / "run", **QUIET
    )
    quick = {"folds": 2, "repeats": 1, "settings": {"trees": 3}, "task": "classify"}
    return {
        "check": lambda **places: lesionary.check(new, **places, **QUIET),
        "train": lambda **places: lesionary.train(small, method="size", **quick, **places, **QUIET),
        "compare": lambda **places: lesionary.compare(small, methods=["size", "radiomics"], **quick, **places, **QUIET),
        "evaluate": lambda **places: lesionary.evaluate(new, model=trained.model_path, **places, **QUIET),
        "predict": lambda **places: lesionary.predict(new, model=trained.model_path, **places, **QUIET),
        "map": lambda **places: lesionary.predict(slides, model=tissue.model_path, **places, **QUIET),
    }


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name not in HOLD_THE_DATE)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files if path.suffix != ".lock"}


def with_room_for(file_count, patch):
    """From then on, every file gets its first bytes and no more."""
    real_open, written = Path.open, itertools.count(1)

    def failing_open(path, mode="r", *arguments, **keywords):
        if mode == "wb" and next(written) > file_count:
            with real_open(path, mode) as file:
                file.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        return real_open(path, mode, *arguments, **keywords)

    patch.setattr(Path, "open", failing_open)
    return written


@pytest.mark.parametrize("verb", VERBS)
def test_x4_x5_after_each_fault_running_again_gives_the_uninterrupted_result(verbs, verb, tmp_path, monkeypatch):
    run, out, cache = verbs[verb], tmp_path / "out", tmp_path / "cache"
    with monkeypatch.context() as patch:
        written = with_room_for(np.inf, patch)
        run(out=tmp_path / "whole", cache=tmp_path / "own-cache")
    file_count, expected = next(written) - 1, contents(tmp_path / "whole")

    for room in (file_count // 2, 3):  # First in the middle of the work, then among the outputs or nearer to them.
        with monkeypatch.context() as patch, pytest.raises(LesionaryError, match="No space left"):
            with_room_for(room, patch)
            run(out=out, cache=cache)
        with pytest.raises(LesionaryError, match=r"has not finished|has no run\.json"):
            lesionary.open_run(out)
        assert not list(tmp_path.rglob(f"*{PARTIAL_SUFFIX}"))
        assert contents(out).items() <= expected.items()

    out.mkdir(exist_ok=True)
    with FileLock(out / ".lesionary.lock"), pytest.raises(LesionaryError, match="Another lesionary command"):
        run(out=out, cache=cache)

    for number, entry in enumerate(sorted(path for path in cache.rglob("*") if path.is_file())):
        stored = entry.read_bytes()
        entry.write_bytes([b"", stored[: len(stored) // 2], stored[:-1] + bytes([stored[-1] ^ 1])][number % 3])
    run(out=out, cache=cache)
    assert contents(out) == expected


def test_a_full_disk_leaves_no_half_table_of_tags(tmp_path, monkeypatch):
    with pytest.raises(LesionaryError, match="No space left"):
        with_room_for(1, monkeypatch)
        lesionary.mine(pd.DataFrame({"report": ["A nodule in the liver."]}), out=tmp_path / "tags.csv", quiet=True)
    assert not (tmp_path / "tags.csv").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")
def test_x4_sigterm_stops_a_run_that_then_resumes(diagnosed, tmp_path):
    diagnosed.to_csv(tmp_path / "cohort.csv", index=False)
    options = [
        "--task",
        "classify",
        "--method",
        "size",
        "--repeats",
        "1",
        "--set",
        "trees=10",
        "-o",
        "run",
        "--workers",
        "2",
    ]
    line = [sys.executable, "-m", "lesionary", "train", "cohort.csv", "--cache", "cache", *options]
    process = subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    while not (tmp_path / "run/run.json").exists() and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGTERM)
    said = process.communicate()[1]
    assert (process.returncode, "same command to resume" in said, "Traceback" in said) == (143, True, False)
    assert subprocess.run(line, cwd=tmp_path, capture_output=True, check=False).returncode == 0
    whole = quick_train(diagnosed, tmp_path / "whole", method="size")
    assert lesionary.open_run(tmp_path / "run").predictions.equals(whole.predictions)


@pytest.mark.parametrize("location", ["own.bin", "../{folder}/own.bin", "{path}/own.bin"])
def test_a_network_cannot_take_its_weights_from_a_file_of_the_user(tmp_path, monkeypatch, location):
    monkeypatch.chdir(tmp_path)
    np.ones(1024, np.float32).tofile("own.bin")
    weights = onnx.TensorProto(
        name="w", dims=[1024], data_type=onnx.TensorProto.FLOAT, data_location=onnx.TensorProto.EXTERNAL
    )
    weights.external_data.add(key="location", value=location.format(folder=tmp_path.name, path=tmp_path))
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1024]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Add", ["x", "w"], ["y"])], "adds", [x], [y], [weights])
    network = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    with pytest.raises(LesionaryError, match=r"(?i)external"):
        OnnxNetwork(network.SerializeToString())
