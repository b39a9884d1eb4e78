import os
import subprocess
import sys

import pytest

from lesionary import LesionaryError
from lesionary.executor import Executor
from lesionary.progress import Progress


@pytest.fixture
def executor():
    with Executor(2, Progress(quiet=True)) as two_workers:
        yield two_workers


def test_workers_have_one_thread_and_no_telemetry_and_keep_the_order(executor):
    def describe(number):
        import numpy  # noqa: F401
        from threadpoolctl import threadpool_info

        switches = os.environ["ORT_DISABLE_TELEMETRY"], os.environ["HF_HUB_DISABLE_TELEMETRY"]  # X2
        return number, {pool["num_threads"] for pool in threadpool_info()}, switches

    assert executor.map(describe, range(9), batch_size=2) == [(number, {1}, ("1", "1")) for number in range(9)]


def test_x5_an_item_that_kills_its_worker_is_named_and_the_rest_finish(executor):
    def square(number):
        return os._exit(1) if number == 3 else number**2

    assert executor.map(square, range(7), batch_size=2, if_worker_dies=str) == [0, 1, 4, "3", 16, 25, 36]
    with pytest.raises(LesionaryError, match="fewer --workers"):
        executor.map(square, [2, 3])


def test_workers_end_when_their_parent_is_killed():
    code = """
import os, time
from lesionary.executor import Executor
from lesionary.progress import Progress
Executor(2, Progress(quiet=True)).map(lambda _: (os.write(1, b"%d\\n" % os.getpid()), time.sleep(600)), [1, 2])
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        workers = [int(parent.stdout.readline()) for _ in range(2)]
        parent.kill()
        rest_of_output, _ = parent.communicate(timeout=120)  # Returns only once no worker holds the pipe open.
    assert (len(set(workers)), rest_of_output) == (2, b"")


def test_only_a_long_wait_is_announced(capsys):
    for seconds in (29, 600):
        Progress().warn_of_wait("Searching 3 images", seconds)
    assert capsys.readouterr().err == "Searching 3 images: about 10 min, less if cached.\n"
