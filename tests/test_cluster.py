"""A real scheduler and two worker processes, on the loopback interface."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import pandas as pd
import pytest
from builders import QUIET, quick_train

import lesionary
from lesionary import LesionaryError
from lesionary.engine.workspace import open_workspace
from lesionary.phantoms.tissue import write_tissue_cohort

distributed = pytest.importorskip("distributed")


@contextmanager
def dask(*arguments, folder):
    line = [sys.executable, "-m", "dask", *map(str, arguments), "--host", "127.0.0.1", "--no-dashboard"]
    process = subprocess.Popen(line, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def worker(address, folder):
    return dask("worker", address, "--nthreads", 1, "--no-nanny", "--dashboard-address", "127.0.0.1:0", folder=folder)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    with (
        dask("scheduler", "--port", port, "--dashboard-address", "127.0.0.1:0", folder=folder),
        worker(address, folder),
        distributed.Client(address, timeout=120, set_as_default=False) as client,
    ):
        client.wait_for_workers(1, timeout=120)
        yield address, client, folder


def test_x5_a_study_equals_the_local_one_although_a_worker_is_killed_midway(cluster, diagnosed, tmp_path):
    address, client, folder = cluster

    class DieAtTheThirdTask(distributed.WorkerPlugin):
        started = 0

        def setup(self, worker):
            self.is_doomed = os.getpid() == doomed_pid

        def transition(self, key, start, finish, **_):
            self.started += finish == "executing"
            if self.is_doomed and self.started == 3:
                os._exit(9)

    with worker(address, folder) as doomed:
        doomed_pid = doomed.pid
        client.wait_for_workers(2, timeout=120)
        client.register_plugin(DieAtTheThirdTask(), name="doom")
        remote = quick_train(diagnosed, tmp_path / "remote", workers=None, scheduler=address, cache=tmp_path / "shared")
        assert doomed.wait(10) == 9
    client.unregister_worker_plugin("doom")
    local = quick_train(diagnosed, tmp_path / "local")
    for name in ("predictions.csv", "metrics.json", "model/weights.safetensors"):
        assert (remote.folder / name).read_bytes() == (local.folder / name).read_bytes()


def test_slides_named_by_relative_paths_give_the_local_maps(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tissue_cohort(tmp_path, 2).to_csv("slides.csv", index=False)
    lesionary.train("slides.csv", task="tissue", method="colour-texture", validate=False, out="run", **QUIET)
    lesionary.predict("slides.csv", model="run/model", out="local", **QUIET)
    lesionary.predict("slides.csv", model="run/model", out="remote", scheduler=cluster[0], cache="shared", quiet=True)
    for name in ("phantom-1", "phantom-2"):
        assert pd.read_parquet(f"remote/tiles/{name}.parquet").equals(pd.read_parquet(f"local/tiles/{name}.parquet"))


def test_a_worker_that_does_not_share_the_cache_is_named(cluster, tmp_path):
    with open_workspace(scheduler=cluster[0], cache=tmp_path, quiet=True) as workspace:
        assert workspace.executor.map(abs, [-1, 2]) == [1, 2]
        next(workspace.cache.folder.glob("cluster-*")).unlink()
        with pytest.raises(LesionaryError, match="Give --cache a folder that all share"):
            workspace.executor.map(abs, [-1])
