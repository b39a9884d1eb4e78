"""Altered copies of the stored models: they reach nothing outside their folder, and a newer format says so."""

import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import safetensors.numpy
from builders import QUIET, quick_train
from onnx import helper

import lesionary
from lesionary import LesionaryError
from lesionary.inference.onnx_network import OnnxNetwork
from lesionary.store.cache import Cache
from lesionary.tasks.register import open_model
from lesionary.tasks.similar.index import Index
from lesionary.text.relations import RelationModel

STORED = Path(__file__).parent / "stored" / "format-1"
MODELS = sorted(path.parent.relative_to(STORED).as_posix() for path in STORED.rglob("model.json"))
NEW_CASES = {
    "detect": {"cases": STORED / "detect/new.png", "cells": {"mpp": "3"}},
    "slides": {"cases": STORED / "slides/new.tiff"},
    "risk": {"cases": STORED / "risk/new.csv"},
}
MARK = "not-in-the-model"
NEVER = ("socket.connect", "socket.getaddrinfo", "pickle.find_class")
needs_links = pytest.mark.skipif(sys.platform == "win32", reason="links and pipes are not for everyone on Windows")
watching = []


def refuse_reaching_out(event, arguments):
    takes_a_name = event.startswith(("open", "os.", "shutil.", "import", "subprocess.", "ctypes.dlopen"))
    if watching and (event in NEVER or (takes_a_name and MARK in str(arguments))):
        pytest.fail(f"The model led to {event}{arguments}.")


@pytest.fixture(scope="module")
def hooked():
    sys.addaudithook(refuse_reaching_out)  # A hook cannot be removed, only silenced.


@pytest.fixture
def watched(hooked):
    watching.append(True)
    yield
    watching.clear()


def texts_by_field(fields, name=""):
    if isinstance(fields, dict | list):
        for key, value in fields.items() if isinstance(fields, dict) else ((name, value) for value in fields):
            yield from texts_by_field(value, key)
    elif isinstance(fields, str) and name not in ("hashes", "synonyms"):
        yield name, fields


def with_paths(fields, texts, prefix):
    if isinstance(fields, dict):
        return {with_paths(key, texts, prefix): with_paths(value, texts, prefix) for key, value in fields.items()}
    if isinstance(fields, list):
        return [with_paths(value, texts, prefix) for value in fields]
    return f"{prefix}/{fields}" if isinstance(fields, str) and fields in texts else fields


@pytest.mark.parametrize("name", MODELS)
def test_no_name_in_a_model_is_taken_for_a_path_or_a_download(watched, name, tmp_path, monkeypatch):
    """Each field that the model still opens with becomes a path, and the model then predicts."""
    copy, cache = shutil.copytree(STORED / name, tmp_path / "a/b/model"), Cache.open(tmp_path / "cache")
    monkeypatch.chdir(copy)
    fields = json.loads((copy / "model.json").read_bytes())
    fields["recipe"] |= {"encoder": "stranger/encoder", "weights": "model.safetensors"}
    kinds = pd.DataFrame(texts_by_field(fields), columns=["field", "text"]).drop_duplicates("text")
    needed = ["", *fields["covariates"], *(text for _, text in texts_by_field(fields["covariates"]))]
    kinds = kinds[~kinds["text"].isin(needed)]  # The new cases must have those names too.
    for prefix in (f"../../{MARK}/<script>", f"{tmp_path.as_posix()}/{MARK}"):
        opening = fields
        for _, texts in kinds.groupby("field")["text"]:
            (copy / "model.json").write_text(json.dumps(altered := with_paths(opening, set(texts), prefix)))
            with suppress(LesionaryError):
                open_model(copy, cache)
                opening = altered
        (copy / "model.json").write_text(json.dumps(opening))
        assert MARK in opening["recipe"]["encoder"]
        new = NEW_CASES.get(name.split("/")[0], {"cases": STORED / "new.csv"})
        run = lesionary.predict(
            **new, model=copy, out=tmp_path / "a" / str(len(prefix)), cache=tmp_path / "cache", **QUIET
        )
        assert b"<script>" not in run.report_path.read_bytes()


@needs_links
@pytest.mark.parametrize(
    "pattern", ["model", "model/*.json", "model/*.safetensors", "model/*.onnx", "index/i*", "index/l*"]
)
def test_a_link_that_leaves_a_model_or_an_index_is_not_followed(pattern, tmp_path):
    run = shutil.copytree(STORED / "tag-auto", tmp_path / "run")
    (path,) = run.glob(pattern)
    path.symlink_to(path.rename(tmp_path / "own"))
    with pytest.raises(LesionaryError, match="leads out of its folder"):
        lesionary.similar(STORED / "new.csv", model=run, out=tmp_path / "out", **QUIET)


@needs_links
def test_a_model_opens_through_the_users_own_link_and_a_pipe_is_not_waited_for(tmp_path):
    run = shutil.copytree(STORED / "tag-auto", tmp_path / "run")
    (tmp_path / "latest").symlink_to(run / "model")
    assert Index.load(tmp_path / "latest", None).entries
    (run / "index/lesions.safetensors").unlink()
    os.mkfifo(run / "index/lesions.safetensors")
    with pytest.raises(LesionaryError, match="damaged"):
        Index.load(tmp_path / "latest", None)


def adding(weights, holder):
    x, y, w = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1024]) for name in "xyw")
    add, yes = helper.make_node("Add", ["x", "w"], ["y"]), onnx.numpy_helper.from_array(np.array(True), "yes")
    weights.name = "w" if holder == "graph" else "inner"
    branch = helper.make_graph([helper.make_node("Neg", ["inner"], ["w"])], "branch", [], [w], [weights])
    nodes, initialisers = {
        "graph": ([], [weights]),
        "constant": ([helper.make_node("Constant", [], ["w"], value=weights)], []),
        "branch": ([helper.make_node("If", ["yes"], ["w"], then_branch=branch, else_branch=branch)], [yes]),
    }[holder]
    graph = helper.make_graph([*nodes, add], "adds", [x], [y], initialisers)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()


@pytest.mark.parametrize("holder", ["graph", "constant", "branch"])
@pytest.mark.parametrize("location", ["own.bin", "../{folder}/own.bin", "{path}/own.bin"])
def test_a_network_cannot_take_its_weights_from_a_file_of_the_user(tmp_path, monkeypatch, location, holder):
    monkeypatch.chdir(tmp_path)
    np.ones(1024, np.float32).tofile("own.bin")
    weights = onnx.TensorProto(dims=[1024], data_type=onnx.TensorProto.FLOAT, data_location=onnx.TensorProto.EXTERNAL)
    weights.external_data.add(key="location", value=location.format(folder=tmp_path.name, path=tmp_path))
    with pytest.raises(LesionaryError, match=r"(?i)external|own\.bin"):
        OnnxNetwork(content := adding(weights, holder))
    Path("relations.model").write_bytes(RelationModel(onnx=np.frombuffer(content, np.uint8)).to_bytes())
    with pytest.raises(LesionaryError, match=r"(?i)external|own\.bin"):
        lesionary.mine(pd.DataFrame({"report": ["Liver cyst BOOKMARK."]}), relations="relations.model", quiet=True)


def from_the_future(path):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"format_version": 99}))


def test_a_newer_run_index_or_relation_model_asks_for_an_upgrade(diagnosed, tmp_path):
    run, tagger = (shutil.copytree(STORED / name, tmp_path / name) for name in ("auto", "tag-auto"))
    from_the_future(run / "run.json")
    from_the_future(tagger / "index/index.json")
    fields = np.frombuffer(b'{"format": "lesionary relations 2", "network": "array_0"}', np.uint8)
    safetensors.numpy.save_file({"fields.json": fields}, tmp_path / "relations.model")
    for opening in (
        lambda: lesionary.open_run(run),
        lambda: quick_train(diagnosed.head(24), run, method="size"),
        lambda: lesionary.similar(STORED / "new.csv", model=tagger, out=tmp_path / "out", **QUIET),
        lambda: lesionary.mine(pd.DataFrame({"report": ["Cyst."]}), relations=tmp_path / "relations.model"),
    ):
        with pytest.raises(LesionaryError, match="Upgrade lesionary"):
            opening()
