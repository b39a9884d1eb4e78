import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
from builders import QUIET, python
from skimage.color import rgb2hsv, rgb2lab

import lesionary
from lesionary.engine.model import read_description
from lesionary.inference.onnx_network import OnnxNetwork, share_network
from lesionary.inference.quantising import quantised
from lesionary.inference.tile_classifier import Audit, TileClassifier
from lesionary.inference.weights import Backbone, Weights
from lesionary.networks.export import to_onnx
from lesionary.networks.int8_training import limit_to_int8, settle_weights
from lesionary.networks.tile_classifier import TileNetwork
from lesionary.sampling.stains import jittered, lab_statistics, lab_sums, reinhard_normalised, restained
from lesionary.store.cache import Cache
from lesionary.tasks.register import open_model


def compared(exact, rough, float_s=2.0, int8_s=1.0):
    return np.hstack([np.tile([float_s, int8_s], (len(exact), 1)), exact, rough])


def test_x6_int8_must_agree_and_be_faster():
    exact = np.tile([5.0, 0], (100, 1))
    assert Audit.of(compared(exact, exact + 0.01)).is_passed
    assert not Audit.of(compared(exact, exact + 0.01, int8_s=1.9)).is_passed
    overflowed = np.vstack([exact[:98], [[0, 5], [0, 5]]])
    audit = Audit.of(compared(exact, overflowed))
    assert (audit.agreement, audit.is_passed) == (0.98, False)


def test_x6_close_calls_go_to_float_and_count_against_the_speed():
    exact = np.array([[0.05, 0]] * 10 + [[5, 0]] * 90)
    audit = Audit.of(compared(exact, exact + np.array([0, 0.1])))  # Ten classes flip, with a lead of 0.05 < 0.1.
    assert (audit.agreement, audit.close_call_logits) == pytest.approx((1, 0.1))
    assert audit.speed_up == pytest.approx(2 / (1 + 0.1 * 2))


@pytest.fixture(scope="module")
def network_run(annotated, tmp_path_factory):
    settings = {"encoder": "none", "steps": 80, "mpp": 1, "input_px": 48, "int8": True, "learning_rate": 0.005}
    out = tmp_path_factory.mktemp("network")
    return lesionary.train(annotated.head(3), task="tissue", settings=settings, validate=False, out=out, **QUIET)


def test_a_network_learns_tissue_of_an_unseen_slide(network_run, annotated, tmp_path):
    run = lesionary.evaluate(annotated, model=network_run.model_path, out=tmp_path, **QUIET)
    assert set(run.predictions["patient_id"]) == {"phantom-4"}
    assert run.metrics["auto"]["accuracy"].value > 0.8
    assert (read_description(network_run.model_path)["input_px"], "colour-texture" in run.metrics) == (48, True)


def test_x6_each_slide_is_audited_and_int8_gives_floats_classes(network_run, annotated, tmp_path):
    code = (
        "import sys, lesionary; lesionary.predict(sys.argv[1], model=sys.argv[2], out=sys.argv[3], quiet=True);"
        "print([name for name in ('torch', 'matplotlib', 'sklearn') if name in sys.modules])"
    )
    assert python(code, annotated["image"][3], network_run.model_path, tmp_path / "auto").stdout.strip() == "[]"
    audited = lesionary.open_run(tmp_path / "auto").predictions.iloc[0]
    exact = lesionary.predict(
        annotated["image"][3], model=network_run.model_path, out=tmp_path / "float", precision="float", **QUIET
    )
    assert audited["precision"] == (
        "int8" if audited["int8_agreement"] >= 0.99 and audited["int8_speed_up"] >= 1.2 else "float"
    )
    assert "int8_agreement" not in exact.predictions
    assert audited["area_mm2_tumour"] == pytest.approx(exact.predictions["area_mm2_tumour"][0], rel=0.03)


def test_x6_no_test_slide_has_a_part_in_the_int8_network(annotated, tmp_path):
    settings, networks = {"encoder": "none", "steps": 2, "mpp": 2, "input_px": 32, "int8": True}, set()
    for tested in (2, 3):
        table = annotated.iloc[[0, 1, tested]].assign(split=["train", "train", "test"])
        run = lesionary.train(table, task="tissue", settings=settings, out=tmp_path / str(tested), **QUIET)
        networks.add(open_model(run.model_path, Cache.open(tmp_path))[1].predictor.scorers[0].int8_onnx.tobytes())
    assert len(networks) == 1


def test_x6_a_close_call_gets_floats_probabilities(network_run, tmp_path):
    cache = Cache.open(tmp_path)
    (scorer,) = open_model(network_run.model_path, cache)[1].predictor.scorers
    hashes = [share_network(one.tobytes(), cache) for one in (scorer.onnx, scorer.int8_onnx)]
    rgb = np.random.default_rng(0).integers(100, 200, (4, 48, 48, 3), dtype=np.uint8)
    exact = torch.from_numpy(OnnxNetwork(scorer.onnx.tobytes())(rgb)[0]).softmax(1).numpy()
    never, always = (TileClassifier(*hashes, "cpu", Audit(32, 1, 2, logits))(rgb, cache) for logits in (0, 1e9))
    assert always == pytest.approx(exact, abs=1e-6)
    assert never != pytest.approx(exact, abs=1e-6)


def test_x6_a_resnet_that_was_limited_for_int8_computes_the_same_in_it():
    torch.manual_seed(0)
    rgb = np.random.default_rng(0).integers(256, size=(32, 64, 64, 3), dtype=np.uint8)
    network = TileNetwork(Backbone(name="resnet10t"), 4, 64, None, 0).train()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.ones_(layer.weight)
    limit_to_int8(network, rgb)
    settle_weights(network)
    exported = to_onnx(network, rgb[:2])
    exact, rough = (OnnxNetwork(one)(rgb)[0] for one in (exported, quantised(exported, rgb)))
    assert 0 < np.abs(rough - exact).mean() < 0.15 * exact.std(axis=0).mean()
    steps = [
        one.weight / one.weight.abs().amax((1, 2, 3), keepdim=True) * 64
        for one in network.modules()
        if isinstance(one, torch.nn.Conv2d)
    ]
    assert all(torch.allclose(one, one.round(), atol=1e-3) for one in steps)


def test_googlenet_loads_from_a_local_file_and_computes_what_torchvision_does(tmp_path):
    torch.manual_seed(0)
    theirs = torchvision.models.googlenet(aux_logits=True, init_weights=False, transform_input=True).eval()
    safetensors.torch.save_file(theirs.state_dict(), tmp_path / "g.safetensors")
    backbone = Backbone(name="googlenet", weights=Weights("googlenet", tmp_path / "g.safetensors", None))
    ours, theirs.fc = TileNetwork(backbone, 5, 64, None, 0).eval(), torch.nn.Identity()
    rgb = torch.randint(256, (1, 64, 64, 3), dtype=torch.uint8)
    standardised = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    assert torch.allclose(ours._features(rgb), theirs(standardised(rgb.permute(0, 3, 1, 2) / 255)), atol=1e-5)
    assert ours(rgb).shape == (1, 5)


@pytest.mark.parametrize(("name", "channels"), [("mobilenetv3_large_100", 112), ("resnet18", 256)])
def test_auto_cuts_a_backbone_after_its_last_stage_of_stride_16(name, channels):
    network = TileNetwork(Backbone(name=name), 3, 96, 16, 0)
    assert network._features(torch.zeros(2, 96, 96, 3, dtype=torch.uint8)).shape == (2, channels, 6, 6)


def test_reinhard_brings_a_slides_colours_to_the_reference():
    rgb = np.random.default_rng(0).normal((170, 90, 150), 12, (4, 64, 64, 3)).astype(np.uint8)
    reference = np.array([60, 20, -10, 5, 6, 6])
    lab = rgb2lab(reinhard_normalised(rgb, lab_statistics(lab_sums(rgb)), reference)).reshape(-1, 3)
    assert [*lab.mean(axis=0), *lab.std(axis=0)] == pytest.approx(reference, abs=0.5)


def test_augmentation_stays_within_the_papers_ranges_and_keeps_glass_pale():
    rng, flat = np.random.default_rng(0), np.full((200, 8, 8, 3), (180, 90, 170), np.uint8)
    turns = rgb2hsv(jittered(flat, rng).mean(axis=(1, 2)) / 255)[:, 0] - rgb2hsv(flat[0, 0])[0, 0]
    assert 0.04 < np.abs(turns).max() < 0.065
    assert restained(flat, rng)[:, 0, 0].std(axis=0).min() > 10
    assert restained(np.full_like(flat, 250), rng).min() > 200
