"""What goes wrong around a command: a kill, a full disk, a second copy of it, a damaged cache, a signal."""

import errno
import hashlib
import itertools
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from builders import QUIET, quick_train
from dicom_builders import Scan, l_shape, noise, save
from PIL import Image

import lesionary
from lesionary import LesionaryError
from lesionary.phantoms.tissue import write_tissue_cohort
from lesionary.store.files import PARTIAL_SUFFIX
from lesionary.tasks.classes.task import Classify
from lesionary.tasks.task import Demo
from lesionary.text import relation_training

SINGLE_FILES = ["mine", "train-relations"]
# These are killed at every write; the others in the middle and at the last, and the demo amid its phantoms.
QUICK = ["import dicom", "import pseudonymised", "import lidc", "import deeplesion", "mine"]
VERBS = ["check", "train", "compare", "evaluate", "predict", "map", "similar", "demo", "train-relations", *QUICK]
HOLD_THE_DATE = ("run.json", "report.html")


def write_sources(folder):
    """Two lesions each in a DICOM export, in LIDC's layout and in DeepLesion's."""
    rows = ["File_name,Bounding_boxes,Spacing_mm_px_"]
    edges = "".join(
        f"<edgeMap><xCoord>{x}</xCoord><yCoord>{y}</yCoord></edgeMap>" for x, y in [(2, 2), (8, 2), (8, 9), (2, 9)]
    )
    for number in (1, 2):
        scan = Scan(noise(seed=number), patient_id=f"P{number}")
        save(scan.seg({"gtv": l_shape()}), scan.write(folder / "dicom" / scan.patient_id) / "seg")
        (scan.write(folder / "lidc" / scan.patient_id) / "read.xml").write_text(
            f"<LidcReadMessage><ResponseHeader><SeriesInstanceUid>{scan.series_uid}</SeriesInstanceUid>"
            "</ResponseHeader><readingSession><unblindedReadNodule><characteristics><malignancy>4</malignancy>"
            "</characteristics><roi><imageZposition>-194</imageZposition><inclusion>TRUE</inclusion>"
            f"{edges}</roi></unblindedReadNodule></readingSession></LidcReadMessage>"
        )
        (slices := folder / "Images_png" / f"00000{number}_01_01").mkdir(parents=True)
        Image.fromarray(np.full((40, 50), 32768 + number, np.uint16)).save(slices / "010.png")
        rows.append(f'{slices.name}_010.png,"11, 11, 31, 21","0.8, 0.8, 5"')
    (folder / "DL_info.csv").write_text("\n".join(rows))


@pytest.fixture(scope="module")
def verbs(trained, phantom_table, tmp_path_factory):
    """Each takes the output folder and the cache."""
    table = phantom_table.drop(columns="ratings").rename(columns={"diagnosis": "label"})
    new, small, folder = table.tail(6), table.head(24), tmp_path_factory.mktemp("sources")
    write_sources(folder)
    write_tissue_cohort(folder, 2).to_csv(slides := folder / "slides.csv", index=False)
    tissue = lesionary.train(
        slides, task="tissue", method="colour-texture", validate=False, out=folder / "run", **QUIET
    )
    quick = {"folds": 2, "repeats": 1, "settings": {"trees": 3}, "task": "classify"}
    sentences = pd.DataFrame(
        [
            (f"{word} cyst BOOKMARK of {size} mm.", "cyst", relation)
            for size in range(20)
            for word, relation in [("A", "relevant"), ("Possible", "uncertain")]
        ],
        columns=["sentence", "term", "relation"],
    )

    def write_demo(phantoms, _):
        for name, cases in {"cohort.csv": small, "new.csv": new}.items():
            (phantoms / name).write_bytes(cases.to_csv(index=False).encode())

    def mine(out, cache):
        lesionary.mine(sentences, columns={"report": "sentence"}, out=out / "tags.csv", html=out / "t.html", quiet=True)

    def train_relations(out, cache):
        lesionary.train_relations(sentences, out=out / "relations.model", cache=cache, quiet=True)

    def pseudonymised(**places):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(secrets, "token_hex", partial(lambda numbers, _: f"{next(numbers):08}", itertools.count()))
            lesionary.import_dicom(folder / "dicom", pseudonymise=True, **places, **QUIET)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Classify, "demo", lambda _: Demo(write_demo, {"method": "size", "validate": False}))
        patch.setattr(relation_training, "_SCHEDULE", relation_training._SCHEDULE.with_settings(3, None, None, None))
        yield {
            "check": partial(lesionary.check, new, **QUIET),
            "train": partial(lesionary.train, small, method="size", **quick, **QUIET),
            "compare": partial(lesionary.compare, small, methods=["size", "radiomics"], **quick, **QUIET),
            "evaluate": partial(lesionary.evaluate, new, model=trained.model_path, **QUIET),
            "predict": partial(lesionary.predict, new, model=trained.model_path, **QUIET),
            "map": partial(lesionary.predict, slides, model=tissue.model_path, **QUIET),
            "similar": partial(lesionary.similar, new, model=trained.model_path, **QUIET),
            "demo": partial(lesionary.demo, task="classify", **QUIET),
            "import dicom": partial(lesionary.import_dicom, folder / "dicom", **QUIET),
            "import pseudonymised": pseudonymised,
            "import lidc": partial(lesionary.import_lidc, folder / "lidc", **QUIET),
            "import deeplesion": partial(lesionary.import_deeplesion, folder, **QUIET),
            "mine": mine,
            "train-relations": train_relations,
        }


def contents(place):
    """The outputs of a command that ran in `place`, with an import's key."""
    files = (path for path in place.rglob("*") if path.is_file() and path.name not in HOLD_THE_DATE)
    named = {
        path.relative_to(place): path for path in files if path.suffix != ".lock" and PARTIAL_SUFFIX not in str(path)
    }
    return {name: path.read_bytes() for name, path in named.items() if name.parts[0] != "cache"}


@contextmanager
def amid_writes(event):
    """Calls `event` with the number of each write, from 0, when the file has got its first bytes."""
    real_open, numbers = Path.open, itertools.count()

    def eventful_open(path, mode="r", *arguments, **keywords):
        if mode == "wb":
            with real_open(path, mode) as file:
                file.write(b"half")
            with pytest.MonkeyPatch.context() as undisturbed:
                undisturbed.setattr(Path, "open", real_open)
                event(next(numbers))
        return real_open(path, mode, *arguments, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "open", eventful_open)
        yield


def with_room_for(file_count):
    def fail(number):
        if number >= file_count:
            raise OSError(errno.ENOSPC, "No space left on device")

    return amid_writes(fail)


def run_in(place, verb):
    verb(out=place / "out", cache=place / "cache")
    return contents(place)


@pytest.fixture(scope="module", params=VERBS)
def command(request, verbs, tmp_path_factory):
    """A verb, its uninterrupted outputs, and by number of write, copies of what a kill would have left then."""
    name, whole, killed = request.param, tmp_path_factory.mktemp("whole"), {}

    def copy(number):
        killed[number] = shutil.copytree(whole, f"{whole}-{number}", copy_function=os.link)

    with amid_writes(copy):
        expected = run_in(whole, verbs[name])
    numbers = killed if name in QUICK else {*[0] * (name == "demo"), len(killed) // 2, len(killed) - 1}
    return name, verbs[name], expected, {number: Path(killed[number]) for number in numbers}


def assert_unfinished(name, place, expected):
    assert contents(place).items() <= expected.items()
    if name in SINGLE_FILES:
        assert not {"tags.csv", "relations.model"} & {path.name for path in contents(place)}
    else:
        with pytest.raises(LesionaryError, match=r"has not finished|has no run\.json"):
            lesionary.open_run(place / "out" / ("new-cases" if name == "demo" else ""))


def test_x4_after_a_kill_running_again_gives_the_uninterrupted_result(command):
    name, verb, expected, killed = command
    for place in killed.values():
        assert_unfinished(name, place, expected)
        assert run_in(place, verb) == expected
        assert name in SINGLE_FILES or not list(place.glob(f"out/**/*{PARTIAL_SUFFIX}"))


def test_x4_so_it_does_after_a_full_disk_and_with_a_damaged_cache(command, tmp_path):
    name, verb, expected, killed = command
    for room in (0, max(killed) // 2, 1):
        with with_room_for(room), pytest.raises(LesionaryError, match="No space left"):
            run_in(tmp_path, verb)
        assert_unfinished(name, tmp_path, expected)
        assert not list(tmp_path.rglob(f"*{PARTIAL_SUFFIX}"))
    for number, entry in enumerate(sorted(path for path in tmp_path.glob("cache/**/*") if path.is_file())):
        stored = entry.read_bytes()
        entry.write_bytes([b"", stored[: len(stored) // 2], stored[:-1] + bytes([stored[-1] ^ 1])][number % 3])
    assert run_in(tmp_path, verb) == expected


def test_x5_a_second_start_on_one_output_spoils_nothing(command, tmp_path):
    name, verb, expected, killed = command
    started = []

    def start_again(number):
        if number == max(killed) or (number == 0 and number in killed):
            started.append(number)
            # One file needs no lock: each start writes a whole one.
            with (
                nullcontext() if name == "train-relations" else pytest.raises(LesionaryError, match="Another lesionary")
            ):
                run_in(tmp_path, verb)

    with amid_writes(start_again):
        assert run_in(tmp_path, verb) == expected
    assert max(killed) in started


def test_earlier_tags_do_not_stay_beside_the_mentions_of_an_interrupted_mine(tmp_path):
    lesionary.mine(pd.DataFrame({"report": ["A cyst."]}), out=tmp_path / "tags.csv", quiet=True)
    with with_room_for(1), pytest.raises(LesionaryError, match="No space left"):
        lesionary.mine(pd.DataFrame({"report": ["A nodule."]}), out=tmp_path / "tags.csv", quiet=True)
    assert not (tmp_path / "tags.csv").exists()


def test_two_imports_that_share_a_key_lose_no_pseudonym(tmp_path):
    write_sources(tmp_path)

    def run(patient):
        options = {"pseudonymise": True, "key": tmp_path / "key.csv", **QUIET}
        return lesionary.import_dicom(tmp_path / "dicom" / patient, out=tmp_path / patient, **options).cohort

    with amid_writes(lambda number: number or run("P2")), pytest.raises(LesionaryError, match="Run this one again"):
        run("P1")
    cohorts = pd.concat([pd.read_csv(tmp_path / "P2/cohort.csv"), run("P1")])
    assert set(cohorts["patient_id"]) < set(pd.read_csv(tmp_path / "key.csv")["pseudonym"])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")
def test_x4_sigterm_stops_a_run_that_then_resumes(diagnosed, tmp_path):
    diagnosed.to_csv(tmp_path / "cohort.csv", index=False)
    options = shlex.split("--task classify --method size --repeats 1 --set trees=10 -o run --workers 2")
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


class Hub(BaseHTTPRequestHandler):
    """Serves one encoder. It waits halfway through the weights until it `may_go_on`."""

    def do_HEAD(self):
        content = self.server.weights if self.path.endswith(".safetensors") else b"{}"
        self.send_response(200)
        headers = {"X-Repo-Commit": "0" * 40, "ETag": hashlib.sha256(content).hexdigest()}
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        return content

    def do_GET(self):
        content = self.do_HEAD()
        self.wfile.write(content[: len(content) // 2])
        if content is self.server.weights:
            self.server.is_halfway.set()
            self.server.may_go_on.wait()
        with suppress(ConnectionError):
            self.wfile.write(content[len(content) // 2 :])

    def log_message(self, *_):
        pass


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on file size, and few may make links")
def test_x3_fetch_ends_with_whole_weights_after_each_fault(tmp_path):
    hub = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    hub.weights, hub.is_halfway, hub.may_go_on = (
        np.random.default_rng(0).bytes(1 << 20),
        threading.Event(),
        threading.Event(),
    )
    threading.Thread(target=hub.serve_forever, daemon=True).start()
    own_hub = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_CACHE": str(tmp_path / "hub")}
    own_hub |= {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", "no_proxy": "*"}
    weights = tmp_path / "hub/models--own--encoder/snapshots" / ("0" * 40) / "model.safetensors"

    def start(first="pass"):
        line = [sys.executable, "-B", "-c", f"{first}; import lesionary.cli as c; c.main()", "fetch", "own/encoder"]
        return subprocess.Popen(line, env=os.environ | own_hub, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)

    with start() as killed:
        assert hub.is_halfway.wait(120)
        killed.kill()
    hub.may_go_on.set()
    with start("import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (9999, 9999))") as without_room:
        assert b"(File too large)" in without_room.stderr.read()
    assert (without_room.returncode, weights.exists()) == (2, False)
    with start() as first, start() as second:
        assert (first.wait(), second.wait(), weights.read_bytes()) == (0, 0, hub.weights)
    weights.write_bytes(hub.weights[::-1])
    with start() as repairing:
        assert (repairing.wait(), weights.read_bytes()) == (0, hub.weights)
    hub.shutdown()
    hub.server_close()
