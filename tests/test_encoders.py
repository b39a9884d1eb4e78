import json
import os
import socket
import sys

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from builders import QUIET, command, python, quick_train

import lesionary
from lesionary import LesionaryError
from lesionary.engine.workspace import open_workspace
from lesionary.inference.onnx_network import OnnxNetwork
from lesionary.inference.weights import Weights, find_weights
from lesionary.networks.encoders import export_encoder

ARCHITECTURE = "test_resnet.r160_in1k"  # timm's smallest; its weights are made up here, as a user's file.
WITHOUT_NETWORK = """
import socket, sys
def refuse(*_): raise SystemExit("a connection was tried")
socket.socket.connect = socket.getaddrinfo = refuse
from lesionary.cli import main
try:
    main()
finally:
    print("torch" in sys.modules)
"""


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    network = timm.create_model(ARCHITECTURE, zero_init_last=False)
    network(torch.randn(8, 3, 96, 96))
    return network.eval()


@pytest.fixture(scope="module")
def hub_cache(network, tmp_path_factory):
    """A Hugging Face cache into which the weights were fetched beforehand."""
    home = tmp_path_factory.mktemp("hub")
    repository = home / "hub" / f"models--timm--{ARCHITECTURE}"
    snapshot = repository / "snapshots" / ("0" * 40)
    snapshot.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("0" * 40)
    safetensors.torch.save_file(network.state_dict(), snapshot / "model.safetensors")
    (snapshot / "config.json").write_text(
        json.dumps({"architecture": "test_resnet", "pretrained_cfg": network.pretrained_cfg})
    )
    return home, snapshot / "model.safetensors"


def test_the_exported_encoder_pools_what_torch_computes(network, hub_cache):
    pictures = torch.rand(3, 3, 96, 96)
    with torch.no_grad():
        maps = network.forward_intermediates((pictures - 0.5) / 0.5, intermediates_only=True)
    content = export_encoder(Weights(ARCHITECTURE, hub_cache[1], None))
    assert OnnxNetwork(content)(pictures.numpy())[0] == pytest.approx(
        np.hstack([one.mean((2, 3)) for one in maps]), abs=1e-4
    )
    assert b"site-packages" not in content


def test_a_transformers_folder_works_as_an_encoder(tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8, 12], depths=[1, 1], layer_type="basic")
    transformers.ResNetModel(config).save_pretrained(tmp_path)
    encoder = OnnxNetwork(export_encoder(find_weights("own/resnet", tmp_path, print)))
    assert encoder(np.ones((5, 3, 96, 96)))[0].shape == (5, 4 + 8 + 12)


def test_x1_a_transformers_encoder_names_its_missing_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    (tmp_path / "config.json").write_text('{"model_type": "resnet"}')
    safetensors.torch.save_file({"weight": torch.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(LesionaryError, match=r'pip install "\.\[transformers\]"'):
        export_encoder(find_weights("own/resnet", tmp_path, print))


def test_weights_of_another_architecture_are_refused_not_completed_at_random(hub_cache):
    with pytest.raises(LesionaryError, match="cannot be used as the weights of 'resnet18"):
        export_encoder(Weights("resnet18.a1_in1k", hub_cache[1], None))


def test_x3_with_fetched_weights_nothing_connects_and_prediction_needs_neither_them_nor_torch(
    diagnosed, hub_cache, tmp_path
):
    diagnosed.to_csv(tmp_path / "t.csv", index=False)
    options = ("--task", "classify", "--no-validate", "--workers", 1, "--set", f"encoder={ARCHITECTURE}")
    environment = os.environ | {"HF_HOME": str(hub_cache[0])}
    trained = python(WITHOUT_NETWORK, "train", tmp_path / "t.csv", "-o", tmp_path / "run", *options, env=environment)
    assert trained.returncode == 0, trained.stderr
    options = ("--model", tmp_path / "run/model", "--cache", tmp_path / "empty", "--workers", 1)
    environment = os.environ | {"HF_HOME": str(tmp_path / "no-weights")}
    predicted = python(
        WITHOUT_NETWORK, "predict", tmp_path / "t.csv", "-o", tmp_path / "new", *options, env=environment
    )
    assert (predicted.returncode, predicted.stdout.split()[-1]) == (0, "False"), predicted.stderr
    assert len(list((tmp_path / "run/model").glob("*.onnx"))) == 1


def test_x3_a_local_file_replaces_the_download(diagnosed, hub_cache, tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", None)
    run = quick_train(diagnosed, tmp_path / "run", settings={"encoder": ARCHITECTURE, "weights": hub_cache[1]})
    assert ARCHITECTURE in (tmp_path / "run/methods.txt").read_text(encoding="utf-8")
    assert str(hub_cache[0]) not in (run.model_path / "model.json").read_text()
    assert (
        len(lesionary.predict(diagnosed.head(2), model=run.model_path, out=tmp_path / "new", **QUIET).predictions) == 2
    )


def test_x3_without_weights_the_run_stops_at_the_start_and_says_what_to_do(diagnosed, tmp_path):
    diagnosed.to_csv(tmp_path / "t.csv", index=False)
    offline = os.environ | {"HF_HOME": str(tmp_path / "none"), "HF_HUB_OFFLINE": "1"}
    result = command("train", tmp_path / "t.csv", "--task", "classify", "-o", tmp_path / "run", env=offline)
    assert result.returncode == 2
    assert "--set weights=" in result.stderr and "--set encoder=none" in result.stderr
    assert not (tmp_path / "run").exists()


def test_x2_telemetry_is_off_before_the_libraries_load():
    code = """
import os, sys
for name in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"): os.environ.pop(name, None)
if sys.argv[1] == "late": import huggingface_hub
import lesionary
print("onnxruntime" in sys.modules, os.environ["ORT_DISABLE_TELEMETRY"])
from huggingface_hub import constants
print(constants.HF_HUB_DISABLE_TELEMETRY)
"""
    first, late = python(code, "first"), python(code, "late")
    assert (first.stdout.split(), first.stderr) == (["False", "1", "True"], "")
    assert "huggingface_hub was imported before lesionary" in late.stderr


def test_x2_workers_inherit_the_switches():
    with open_workspace(workers=2, quiet=True) as workspace:
        assert workspace.executor.map(os.getenv, ["ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"]) == ["1", "1"]


def test_x2_onnx_runtimes_own_switch_is_used_too(monkeypatch):
    calls = []
    monkeypatch.setattr("onnxruntime.disable_telemetry_events", lambda: calls.append("off"))
    with pytest.raises(LesionaryError, match="cannot load"):
        OnnxNetwork(b"not a network")
    assert calls == ["off"]
