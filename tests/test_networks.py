import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from builders import QUIET, lps_affine, quick_train, write_nifti
from PIL import Image

import lesionary
from lesionary.inference.onnx_network import OnnxNetwork
from lesionary.learners.network import class_weights
from lesionary.learners.voting import count_votes
from lesionary.networks import ordinal, training
from lesionary.networks.export import refill_onnx
from lesionary.networks.sample_classifiers import slice_network, voxel_network
from lesionary.networks.schedule import Schedule
from lesionary.store.cache import Cache
from lesionary.targets.classes import ClassTarget
from lesionary.targets.deciding import Threshold
from lesionary.targets.head import ClassHead, Direct

SCHEDULE = Schedule(epochs=6, batch_size=8, learning_rate=0.01, anneals=True)
TINY_DENSENET = {"cube_px": 16, "voxel_mm": 1.5, "steps": 90, "epochs": 30}


def train_tiny(cache, schedule=SCHEDULE, *, validation_is_opposite=False, batches_until_killed=np.inf):
    pictures = np.random.default_rng(0).normal(size=(48, 2, 16, 16)).astype(np.float32)
    labels, calls = np.arange(48) % 2, []
    pictures += labels[:, None, None, None]
    labels[32:] ^= validation_is_opposite

    def batch(samples, rng):
        calls.append(samples)
        if len(calls) > batches_until_killed:
            raise KeyboardInterrupt
        return (
            pictures[samples] * np.float32(rng.uniform(0.9, 1.1) if rng else 1),
            labels[samples],
            np.ones(len(samples), np.float32),
        )

    lesson = training.Lesson(batch, np.arange(32), np.arange(32, 48))
    network, curve = training.train_network(
        lambda: slice_network(2, 2, is_small=True),
        lesson,
        schedule,
        seed=0,
        device="cpu",
        cache=cache,
        key="checkpoint",
    )
    return network, curve, len(calls), batch


def test_a_killed_training_resumes_at_its_epoch_and_ends_the_same(tmp_path):
    whole, whole_curve, all_batches, _ = train_tiny(Cache.open(tmp_path / "a"))
    with pytest.raises(KeyboardInterrupt):
        train_tiny(Cache.open(tmp_path / "b"), batches_until_killed=all_batches // 2 + 1)
    resumed, curve, batches, _ = train_tiny(Cache.open(tmp_path / "b"))
    assert (curve, batches) == (whole_curve, all_batches // 2)
    assert all(torch.equal(tensor, whole.state_dict()[name]) for name, tensor in resumed.state_dict().items())


def test_training_stops_early_and_returns_the_best_epoch(tmp_path):
    patient = SCHEDULE.model_copy(update={"epochs": 40, "patience_epochs": 3})
    network, curve, _, batch = train_tiny(Cache.open(tmp_path), patient, validation_is_opposite=True)
    assert len(curve.training_loss) == curve.kept_epoch + 3 < 40
    loss = network.loss(*map(torch.from_numpy, batch(np.arange(32, 48), None)))
    assert loss.item() == pytest.approx(min(curve.validation_loss), rel=1e-5)


def test_the_step_budget_caps_large_cohorts_only():
    budgeted = Schedule(epochs=30, most_steps=900, batch_size=16, learning_rate=1, anneals=False)
    assert [budgeted.epochs_and_steps(count) for count in (40, 100_000)] == [(30, 3), (30, 30)]


def test_class_weights_by_hand():
    assert class_weights(np.repeat([0, 1], [18, 49]), 2) == pytest.approx([67 / 36, 67 / 98])


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda: slice_network(2, 2, is_small=False), (2, 32, 32)),
        (lambda: voxel_network(1, 49, 3, is_small=False), (1, 1, 49)),
        (lambda: ordinal.UnsureDataModel(2, is_small=False, log_xi=(0, 0)), (2, 16, 16, 16)),
    ],
)
def test_a_refilled_onnx_graph_computes_with_the_new_weights(build, shape):
    batch = np.random.default_rng(0).random((3, *shape), np.float32)
    for _ in range(2):
        network = build()
        network(torch.from_numpy(batch))  # Moves the batch norms' statistics.
        for parameter in network.parameters():
            parameter.data += 0.02 * torch.randn_like(parameter)
        expected = network.eval()(torch.from_numpy(batch))
        expected = expected[0] if isinstance(expected, tuple) else expected
        assert OnnxNetwork(refill_onnx(network, batch[:2], "test"))(batch)[0] == pytest.approx(
            expected.detach().numpy(), abs=1e-5
        )


def test_onnx_runtime_folds_the_batch_norms_of_a_refilled_graph(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    content = refill_onnx(slice_network(1, 2, is_small=True).eval(), np.zeros((2, 1, 16, 16), np.float32), "folded")
    onnxruntime.InferenceSession(content, options)
    assert "BatchNormalization" not in {node.op_type for node in onnx.load(tmp_path / "optimised.onnx").graph.node}


@pytest.mark.parametrize(
    ("kind", "chances", "score", "prediction"),
    [
        ("hard votes", [0.5, 0.6, 0.0], 2 / 3, 1),
        ("soft votes", [0.5, 0.6, 0.1], 0.4, 0),
        ("hard votes", [0.9, 0.4], 0.5, 1),
        ("hard votes", [0.6, 0.1], 0.5, 0),
    ],
)
def test_votes_are_counted_and_a_tie_goes_to_the_mean(kind, chances, score, prediction):
    head = ClassHead(
        target=ClassTarget(classes=("a", "b"), is_ordered=True), link=Direct(kind=kind), rule=Threshold(last_from=0.5)
    )
    answers = head.answer([count_votes(np.column_stack([np.subtract(1, chances), chances]))[None]])
    assert (answers.probabilities[0, 1], answers.predicted[0]) == (pytest.approx(score), prediction)


@pytest.mark.parametrize(
    ("method", "settings", "legend"),
    [
        ("mcms-2d", {"channels": "raw+hog+gradient", "slices": 4, "steps": 120}, "Votes per slice"),
        ("voxel-1d", {"voxels": 100, "steps": 90, "vote": "soft"}, "Voxel scores"),
    ],
)
def test_v2_a_voting_network_learns_from_training_patients_alone_and_shows_why(
    diagnosed, tmp_path, method, settings, legend
):
    diagnosed["split"] = ["train"] * 36 + ["test"] * 24
    flipped = diagnosed.assign(label=[*diagnosed["label"][:36], *diagnosed["label"][:35:-1]])
    run, other = (
        quick_train(table, tmp_path / name, method=method, settings=settings, cache=tmp_path / f"cache-{name}")
        for name, table in (("run", diagnosed), ("flipped", flipped))
    )
    assert run.metrics[method]["auc"].value > 0.8
    assert run.predictions["p_malignant"].equals(other.predictions["p_malignant"])
    assert (run.folder / "figures/training_1.svg").exists()
    new = lesionary.predict(diagnosed.tail(3), model=run.model_path, out=tmp_path / "new", **QUIET)
    assert new.predictions["p_malignant"].to_numpy() == pytest.approx(run.predictions["p_malignant"][-3:].to_numpy())
    assert legend in new.report_path.read_text(encoding="utf-8")
    assert all(Image.open(path).width > 160 for path in new.folder.glob("pictures/*.jpg"))


def test_slices_of_one_lesion_do_not_leak_random_labels(diagnosed, tmp_path):
    aucs = []
    for seed in range(5):
        table = diagnosed.assign(label=np.random.default_rng(seed).permutation(diagnosed["label"]))
        settings = {"slices": 4, "steps": 40, "early_stopping": False, "augment": False, "trees": 1}
        run = lesionary.compare(
            table, task="classify", methods=["mcms-2d"], folds=2, settings=settings, out=tmp_path / str(seed), **QUIET
        )
        aucs.append(run.metrics["mcms-2d"]["auc"].value)
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.1)


def test_the_full_preset_derives_channels_after_turning(diagnosed, tmp_path):
    settings = {"preset": "full", "epochs": 1, "slices": 1, "channels": "raw+lbp+hog+gradient"}
    run = quick_train(diagnosed, tmp_path, method="mcms-2d", settings=settings, validate=False)
    model = json.loads((run.model_path / "model.json").read_text())
    assert (model["recipe"]["preset"], len(model["predictor"]["scorers"][0]["insight"]["curve"]["training_loss"])) == (
        "full",
        1,
    )


def test_variants_that_differ_in_thresholds_share_one_training(rated, tmp_path, monkeypatch):
    trainings, real = [], training.train_network
    monkeypatch.setattr(training, "train_network", lambda *one, **other: (trainings.append(1), real(*one, **other))[1])
    rated["split"] = ["train"] * 42 + ["test"] * 18
    methods = ["udm", "udm-cs", "udm-cs-ca", "udm-cs-ca:offsets_mode=learnt", "softmax", "binary", "regression"]
    methods += ["auto:rule=udm", "auto:rule=udm-cs-ca"]
    settings = TINY_DENSENET | {"encoder": "none", "trees": 10}
    run = lesionary.compare(rated, task="triage", methods=methods, settings=settings, out=tmp_path, **QUIET)
    assert len(trainings) == 5
    rows = {name: each.reset_index() for name, each in run.predictions.groupby("method")}
    for plain, cautious in (("udm", "udm-cs-ca"), ("auto:rule=udm", "auto:rule=udm-cs-ca")):
        assert rows[plain]["p_malignant"].equals(rows[cautious]["p_malignant"])
        assert run.metrics[cautious]["sensitivity"].value >= run.metrics[plain]["sensitivity"].value
    assert "unsure" not in set(rows["binary"]["prediction"])
    aucs = {name: run.metrics[name]["auc"].value for name in methods}
    assert np.mean(list(aucs.values())) > 0.75, aucs  # Eighteen test lesions say little about any single one.


def test_generated_mr_with_two_regions_three_named_classes_and_visits(tmp_path):
    rng, rows, (z, y, x) = np.random.default_rng(0), [], np.ogrid[:20, :24, :44]
    for patient, visit in np.ndindex(24, 2):
        stage = patient % 3
        radius = 6 - 1.3 * stage - 0.2 * visit
        regions = sum(
            label * ((z - 10) ** 2 + (y - 12) ** 2 + (x - at) ** 2 <= radius**2) for label, at in ((17, 11), (53, 33))
        )
        brain = (300 + 200 * (regions > 0) + rng.normal(0, 20, regions.shape)) * rng.uniform(1, 9)
        paths = [
            str(
                write_nifti(
                    tmp_path / f"{patient}-{visit}-{kind}.nii", values.astype(np.float32), lps_affine((1.5,) * 3)
                )
            )
            for kind, values in enumerate([brain, regions])
        ]
        rows.append(
            [patient, *paths, ("NC", "MCI", "AD")[stage], ("m6", "m12")[visit], "test" if patient >= 18 else "train"]
        )
    table = pd.DataFrame(rows, columns=["patient_id", "image", "mask", "label", "visit", "split"]).assign(
        segment="17|53", modality="MR"
    )
    run = quick_train(
        table, tmp_path / "run", "triage", method="udm-cs", classes=["NC", "MCI", "AD"], settings=TINY_DENSENET
    )
    assert run.metrics["udm-cs"]["auc"].value > 0.9
    head = json.loads((run.model_path / "model.json").read_text())["predictor"]["head"]
    assert set(head["unsure_thresholds"]) == {"tau", "log_xi", "gamma", "bare"}
    new = lesionary.predict(table.tail(4), model=run.model_path, out=tmp_path / "new", **QUIET)
    for folder in (run, new):
        assert list(folder.table("tables/visits.csv")["visit"][:2]) == ["m6", "m12"]
        assert (folder.folder / "figures/visits.svg").exists()
    assert "Class activation map: orange is toward AD" in new.report_path.read_text(encoding="utf-8")
