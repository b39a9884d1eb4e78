"""What can be shown of the GPU path without a GPU.

Any device but "cpu" gets float16 autocast, the loss scaler and the readers, so "cpu:0" runs them all on the CPU.
"""

import numpy as np
import onnxruntime
import pytest
import torch

from lesionary import LesionaryError
from lesionary.inference import onnx_network
from lesionary.inference.weights import Backbone
from lesionary.networks import ordinal
from lesionary.networks.detection.centres import CentreNetwork
from lesionary.networks.detection.faster_rcnn import FasterRcnn
from lesionary.networks.int8_training import limit_to_int8
from lesionary.networks.lesanet import LesaNet, Vgg, tagging_objective
from lesionary.networks.sample_classifiers import slice_network
from lesionary.networks.schedule import Schedule
from lesionary.networks.tile_classifier import TileNetwork
from lesionary.networks.training import Lesson, Trainable, train_network
from lesionary.store.cache import Cache

RNG = np.random.default_rng(0)
RGB, LABELS, ONES = RNG.integers(256, size=(4, 32, 32, 3), dtype=np.uint8), np.array([0, 1, 1, 0]), np.ones(4, "f")
TAGS = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1], [0, 1, 1]], bool)
RESNET = Backbone(name="test_resnet")


def train(build, batch, tmp_path, *, steps=8, optimiser="adam", spared=0, **lesson):
    schedule = Schedule(epochs=1, batch_size=4, learning_rate=1e-3, anneals=False, optimiser=optimiser)
    lesson = Lesson(batch, np.arange(4 * steps), np.arange(spared), **lesson)
    return train_network(build, lesson, schedule, seed=0, device="cpu:0", cache=Cache.open(tmp_path), key="checkpoint")


def lesanet(trunk=None):
    objective = tagging_objective(TAGS, is_weighted=True, propagates=True, mines_hard_examples=True, has_triplets=True)
    return LesaNet(trunk, [2] * 5, views=1, cells=3, tags=3, propagates=True, objective=objective)


def int8_tiles():
    limit_to_int8(network := TileNetwork(None, 2, 32, None, 0).train(), RGB)
    return network


def cells(*shape, dtype="f"):
    return np.ones((4, 4, 4, *shape), dtype)


NETWORKS = {
    "slices": (lambda: slice_network(1, 2, is_small=True), (RNG.random((4, 1, 16, 16), "f"), LABELS, ONES)),
    "udm": (
        lambda: ordinal.UnsureDataModel(1, is_small=True, log_xi=(0, 0), least_gamma=(0.5, 0.5)),
        (RNG.random((4, 1, 8, 8, 8), "f"), LABELS, ONES),
    ),
    "tiles": (int8_tiles, (RGB, np.eye(2, dtype="f")[LABELS])),
    "lesanet": (
        lambda: lesanet(Vgg([[2]] * 5)),
        (RNG.random((4, 1, 3, 32, 32), "f"), np.full((4, 1, 2), 30.0), TAGS, TAGS),
    ),
    "centres": (
        lambda: CentreNetwork(RESNET, RGB, 1, 16),
        (RGB, cells() / 2, cells(dtype=bool), 8 * cells(4), cells(), 0 * cells(dtype=int), cells()),
    ),
    "faster r-cnn": (
        lambda: FasterRcnn(RESNET, RGB, 1, anchor_px=16, proposals=6, least_score=0.05),
        (RGB[:2], np.array([[4, 4, 20, 22]], "f"), np.zeros(1, int), np.zeros(1, int)),
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_each_network_learns_in_mixed_precision_and_comes_back_in_float32(name, tmp_path):
    build, batch = NETWORKS[name]
    torch.manual_seed(0)
    before = build().state_dict()
    network, _ = train(build, lambda *_: batch, tmp_path)
    after = dict(network.named_parameters())
    assert all(one.dtype == torch.float32 and one.isfinite().all() for one in after.values())
    assert np.mean([not torch.equal(one, before[key]) for key, one in after.items() if one.requires_grad]) > 0.5


def test_faster_rcnn_keeps_no_anchors_of_the_last_step(tmp_path):
    build, batch = NETWORKS["faster r-cnn"]
    network, _ = train(build, lambda *_: batch, tmp_path, steps=1)
    assert network.detector.rpn.anchor_generator.cell_anchors[0].dtype == torch.float32


def test_triplets_tell_close_embeddings_apart_under_autocast():
    torch.manual_seed(0)
    network, batch = lesanet().eval(), (1 + torch.randn(4, 1, 10, 9) / 100, torch.zeros(4), *[torch.tensor(TAGS)] * 2)

    def gradient(is_mixed):
        torch.manual_seed(0)
        with torch.autocast("cpu", torch.float16, enabled=is_mixed):
            loss = network.loss(*batch)
        return torch.autograd.grad(loss, network.embedding.weight)[0].flatten()

    assert torch.cosine_similarity(gradient(True), gradient(False), dim=0) > 0.9


class Line(Trainable):
    def __init__(self, then=torch.square):
        super().__init__()
        self.line, self.then = torch.nn.Linear(1, 1, bias=False), then

    def loss(self, values):
        return self.then(self.line(values).float()).mean()


def test_the_number_of_readers_changes_nothing(tmp_path):
    def batch(samples, rng):
        return ((samples / 30 + rng.random(4)).astype("f")[:, None],)

    one, many = (train(Line, batch, tmp_path / str(count), readers=count) for count in (1, 4))
    assert one[1] == many[1] and torch.equal(one[0].line.weight, many[0].line.weight)


def test_validation_does_not_overflow_float16(tmp_path):
    _, curve = train(Line, lambda _, rng: (np.full((4, 1), 1 if rng else 1e6, "f"),), tmp_path, spared=4)
    assert np.isfinite(curve.validation_loss).all()


def test_a_training_whose_every_step_is_skipped_stops(tmp_path):
    with pytest.raises(LesionaryError, match="diverged"):  # The loss is 0, and its gradient NaN.
        train(lambda: Line(torch.sqrt), lambda *_: (np.zeros((4, 1), "f"),), tmp_path, steps=40, optimiser="sgd")


def test_a_full_gpu_gets_a_message(tmp_path):
    def build():
        raise torch.OutOfMemoryError

    with pytest.raises(LesionaryError, match="fewer --workers"):
        train(build, None, tmp_path)


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize(("offered", "message"), [([], "pip install onnxruntime-gpu"), (["CUDA"], "cuDNN")])
def test_cuda_that_is_absent_or_cannot_load_is_passed_over_or_refused(offered, message, monkeypatch):
    if onnx_network.prediction_device("auto") == "cuda":
        pytest.skip("CUDA works here")
    providers = [f"{name}ExecutionProvider" for name in (*offered, "CPU")]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
    assert onnx_network.prediction_device("auto") == "cpu"
    with pytest.raises(LesionaryError, match=message):
        onnx_network.prediction_device("cuda")
