import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from PIL import Image

import lesionary
from lesionary.annotations.qupath import Drawn, to_geojson
from lesionary.annotations.reading import read_annotations
from lesionary.boxes.overlap import Boxes
from lesionary.engine.workspace import open_workspace
from lesionary.errors import LesionaryError
from lesionary.learners.base import Insight
from lesionary.learners.detection import base, centres
from lesionary.phantoms.glomeruli import write_biopsy_cohort
from lesionary.targets.boxes import Candidates
from lesionary.tasks.register import task_named
from lesionary.tasks.request import Request

QUICK = {"encoder": "none", "steps": 70, "learning_rate": 0.01, "object_px": 24, "views": 1}
RUN = {"workers": 1, "quiet": True}


@pytest.fixture(scope="module")
def biopsies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("biopsies")
    table = write_biopsy_cohort(folder, 10)
    return table.assign(**{column: f"{folder}/" + table[column] for column in ("image", "annotations")})


@pytest.fixture(scope="module")
def trained(biopsies, tmp_path_factory):
    table = biopsies.head(8).assign(split=["train"] * 4 + ["validation", "test", "test", "train"])
    table.loc[7, "annotations"] = ""
    return lesionary.train(table, task="detect", out=tmp_path_factory.mktemp("detector"), settings=QUICK, **RUN)


@pytest.fixture
def oracle(monkeypatch):
    """Stands in for the network, and finds every drawn shape and a false box. Returns what each fit saw."""
    fits = []

    def train(self, examples, context):
        fits.append(SimpleNamespace(patients=set(examples.patients), truth=examples.truth, searched=set()))
        search = centres.CentreSearch(
            pixel_size=3, object_size=200, classes=examples.truth.classes, margin_px=48, views=1
        )
        return base.Detector(search=search, onnx=np.zeros(1, np.uint8)), Insight()

    def find(self, fields, stain, trained_on):
        fits[-1].searched |= {field.reading.source.image.stem for field in fields}
        found = []
        for field in fields:
            shapes = [shape.geometry.bounds for shape in field.reading.annotations().shapes]
            boxes = Boxes.of([*shapes, (50, 50, 60, 60)], [0.9] * len(shapes) + [0.35])
            found.append(
                Candidates(boxes=boxes.take(field.holds(boxes.centres)), classes=self.search.classes, stain=stain)
            )
        return found

    monkeypatch.setattr(base.DetectorLearner, "_train", train)
    monkeypatch.setattr(base.Detector, "find", find)
    return fits


def plan(table, **options):
    task, options = task_named("detect"), {"settings": QUICK} | options
    with open_workspace(**RUN) as workspace:
        cohort = task.read_cohort(table, options, needs_patients=True)
        return task.plan_study(Request("train", [], True, "", options), cohort, workspace)


def redrawn(table, folder, change):
    """`change(shapes)` gives the arguments of to_geojson."""
    paths = [folder / f"{case_id}.geojson" for case_id in table["case_id"]]
    for source, path in zip(table["annotations"], paths, strict=True):
        shapes = [Drawn(shape.geometry, shape.name) for shape in read_annotations(Path(source)).shapes]
        path.write_text(to_geojson(**change(shapes)))
    return table.assign(annotations=list(map(str, paths)))


def test_a_trained_detector_finds_the_phantoms_and_counts_the_row_without_annotations(trained):
    assert trained.metrics["auto"]["f1"].value > 0.8
    predictions, detections = trained.predictions.set_index("case_id"), trained.table("detections.csv")
    assert predictions["fold"].fillna("").to_dict() == {"phantom-006": "test", "phantom-007": "test", "phantom-008": ""}
    assert detections.groupby("case_id").size().to_dict() == predictions["count"].to_dict()
    assert list(detections)[:7] == ["case_id", "class", "score", "x_min", "y_min", "x_max", "y_max"]
    description = (trained.model_path / "model.json").read_text(encoding="utf-8")
    assert detections["score"].min() >= json.loads(description)["thresholds"]["score"]
    stored = description.encode() + (trained.model_path / "weights.safetensors").read_bytes()
    assert [word for word in (b"phantom", b"/tmp", b"site-packages") if word in stored] == []


def test_predict_counts_each_piece_and_its_corrected_file_trains_as_it_is(trained, biopsies, tmp_path):
    run = lesionary.predict(biopsies.tail(3).drop(columns="annotations"), model=trained.folder, out=tmp_path, **RUN)
    predictions, pieces, detections = run.predictions, run.table("pieces.csv"), run.table("detections.csv")
    assert predictions["tissue_mm2"].tolist() == pytest.approx([(1020 + 880) * 250 * 9e-6] * 3, rel=0.05)
    assert predictions["share_sclerosed"].tolist() == pytest.approx(
        predictions.eval("count_sclerosed / count"), abs=1e-4
    )
    in_upper_core = detections.query("y_max + y_min < 640").groupby("case_id").size()
    assert pieces.query("piece == 1")["count"].tolist() == in_upper_core.tolist()
    assert (len(pieces), pieces["count"].sum()) == (6, len(detections))
    assert "</i>sclerosed" in run.report_path.read_text(encoding="utf-8")  # The colours' legend.

    again = plan(biopsies.tail(3).assign(annotations=f"{tmp_path}/" + biopsies["case_id"] + ".geojson"))
    corners = detections[["x_min", "y_min", "x_max", "y_max"]].to_numpy()
    assert sorted(Boxes.joined(again.study.truth.objects).corners.tolist()) == sorted(corners.tolist())


def test_predict_says_at_once_that_a_slide_was_trained_on(trained, biopsies, tmp_path, capsys):
    run = lesionary.predict(biopsies.head(1), model=trained.folder, out=tmp_path, **RUN | {"quiet": False})
    assert run.predictions["seen_in_training"].tolist() == [True]
    assert "that the model was trained on" in capsys.readouterr().err


def test_a_slide_scores_the_same_in_validation_and_from_the_saved_model_without_torch(trained, biopsies, tmp_path):
    script = "import sys, lesionary; lesionary.predict([sys.argv[1]], model=sys.argv[2], out=sys.argv[3]); "
    script += "assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, biopsies["image"][5], trained.model_path, tmp_path], check=True)
    held_out = trained.table("detections.csv").query("case_id == 'phantom-006'")
    alone = lesionary.open_run(tmp_path).table("detections.csv")
    assert np.sort(alone["x_min"]) == pytest.approx(np.sort(held_out["x_min"]), abs=6)


def test_evaluate_leaves_out_seen_patients_and_never_overwrites_annotations(trained, biopsies, tmp_path):
    table = redrawn(biopsies.iloc[[0, 8, 9]], tmp_path, lambda shapes: {"drawn": shapes})
    options = {"model": trained.folder, "fully_annotated": True, **RUN}
    with pytest.raises(LesionaryError, match=r"already holds phantom-009\.geojson"):
        lesionary.evaluate(table, out=tmp_path, **options)
    run = lesionary.evaluate(table, out=tmp_path / "out", **options)
    assert (run.predictions["case_id"].tolist(), run.metrics["auto"]["recall"].value > 0.7) == (
        ["phantom-009", "phantom-010"],
        True,
    )


def test_a_model_in_micrometres_refuses_a_picture_without_a_scale(trained, tmp_path):
    Image.new("RGB", (300, 200), (214, 150, 196)).save(tmp_path / "stroma.png")
    table = pd.DataFrame({"case_id": ["bare", "scaled"], "image": str(tmp_path / "stroma.png"), "mpp": ["", "3"]})
    run = lesionary.predict(table, model=trained.folder, out=tmp_path / "out", **RUN)
    assert "works in micrometres" in run.failures["problem"].item()
    assert run.predictions[["case_id", "count"]].to_numpy().tolist() == [["scaled", 0]]


def test_a3_annotations_of_a_smaller_copy_are_refused_until_declared_and_come_back_in_their_frame(
    oracle, biopsies, tmp_path
):
    table = redrawn(biopsies.head(3), tmp_path, lambda shapes: {"drawn": shapes, "scale": 32})
    with pytest.raises(LesionaryError, match="annotation_scale"):
        plan(table, fully_annotated=True)
    options = {"fully_annotated": True, "settings": QUICK, "cache": tmp_path, **RUN}
    run = lesionary.train(table.assign(annotation_scale=32), task="detect", out=tmp_path / "out", **options)
    given, written = (
        sorted(shape.geometry.bounds for shape in read_annotations(folder / "phantom-001.geojson").shapes)
        for folder in (tmp_path, run.folder)
    )
    assert np.array(written) == pytest.approx(np.array(given), abs=0.01)
    assert run.table("detections.csv").query("case_id == 'phantom-001'")["x_min"].min() == pytest.approx(
        32 * given[0][0]
    )


def test_the_ds8_factor_of_the_papers_files_is_applied(biopsies, tmp_path):
    box = "<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>30</xmax><ymax>40</ymax></bndbox>"
    (path := tmp_path / "a_pw40_ds8.xml").write_text(
        f"<annotation><object><name>glomerulus-kana</name>{box}</object></annotation>"
    )
    truth = plan(biopsies.head(3).assign(annotations=str(path)), fully_annotated=True).study.truth
    assert (truth.classes, truth.objects[0].corners.tolist()) == (("glomerulus",), [[80, 160, 240, 320]])


def test_a6_a_whole_slide_needs_a_region_or_the_flag_but_an_empty_file_says_nothing_is_there(biopsies, tmp_path):
    table = redrawn(biopsies.head(5), tmp_path, lambda shapes: {"drawn": shapes})
    with pytest.raises(LesionaryError, match=r"5 whole slides .* --fully-annotated"):
        plan(table)
    assert len(plan(table, fully_annotated=True).study.rows) == 5
    (tmp_path / "empty.geojson").write_text(to_geojson([]))
    table = biopsies.head(5).assign(annotations=[*biopsies["annotations"][:3], str(tmp_path / "empty.geojson"), ""])
    assert [len(boxes) > 0 for boxes in plan(table).study.truth.objects] == [True, True, True, False]


def test_a6_nothing_outside_a_region_or_in_an_ignored_area_is_scored(oracle, biopsies, tmp_path):
    areas = {"regions": [shapely.box(0, 0, 1100, 320)], "ignored": [shapely.box(0, 0, 400, 320)]}
    table = redrawn(biopsies.head(3), tmp_path, lambda shapes: {"drawn": shapes, **areas})
    run = lesionary.train(table, task="detect", out=tmp_path / "out", settings=QUICK, cache=tmp_path, **RUN)
    centres_px = [
        shape.geometry.centroid for path in tmp_path.glob("*.geojson") for shape in read_annotations(path).shapes
    ]
    inside = sum(centre.x > 400 and centre.y < 320 for centre in centres_px)
    assert run.predictions["annotated_count"].sum() == len(run.table("detections.csv")) == inside < len(centres_px)


@pytest.mark.parametrize(
    ("names", "options", "classes", "counts"),
    [
        ([None, None], {}, ("object",), [2, 0]),
        (["object", None], {}, ("object",), [2, 0]),
        (["Glomerulus", "glomerulus", "glomerulus", None, "Tubule"], {}, ("glomerulus",), [3, 1]),
        (["tubule"], {}, ("tubule",), [1, 0]),
        (["a", "b", "c"], {"classes": ["b"]}, ("b",), [1, 2]),
        (["a", "b", "c"], {"label_map": {"b": "a", "c": ""}}, ("a",), [2, 0]),
    ],
)
def test_shapes_are_objects_look_alikes_or_neither(names, options, classes, counts, biopsies, tmp_path):
    def change(shapes):
        return {"drawn": [Drawn(shape.geometry, name) for shape, name in zip(shapes, names, strict=False)]}

    truth = plan(redrawn(biopsies.head(3), tmp_path, change), fully_annotated=True, **options).study.truth
    assert (truth.classes, np.bincount(truth.drawn[0].classes, minlength=2).tolist()) == (classes, counts)


def test_fold_k_tests_the_next_validates_and_mining_reads_training_slides_only(oracle, biopsies, tmp_path):
    settings = QUICK | {"hard_negatives": True}
    run = lesionary.train(biopsies, task="detect", out=tmp_path / "out", settings=settings, cache=tmp_path, **RUN)
    fold_of = run.table("splits.csv").set_index("patient_id")["fold"]
    for fold, (first, second) in enumerate(zip(oracle[0:10:2], oracle[1:10:2], strict=True), start=1):
        assert set(fold_of[list(first.patients)]) == {1, 2, 3, 4, 5} - {fold, fold % 5 + 1}
        assert first.searched == first.patients == second.patients
        assert [(boxes.classes == 2).sum() for boxes in second.truth.drawn] == [1] * 6
    assert (len(oracle[-1].patients), run.metrics["auto"]["f1"].value) == (10, 1)


def test_v2_a_test_patients_annotations_move_no_threshold(oracle, biopsies, tmp_path):
    table = biopsies.head(5).assign(split=["train", "train", "train", "validation", "test"])

    def threshold(name, row):
        changed = table.copy()
        if row is not None:
            changed.loc[[row]] = redrawn(table.loc[[row]], tmp_path, lambda _: {"drawn": []})
        options = {"settings": QUICK, "cache": tmp_path / f"{name}-cache", **RUN}
        return lesionary.train(changed, task="detect", out=tmp_path / name, **options).record["chosen"]["thresholds"]

    assert threshold("plain", None) == threshold("test", 4) != threshold("validation", 3)


def test_a_single_slide_is_validated_across_its_regions_and_says_so(oracle, biopsies, tmp_path):
    regions = [shapely.box(x, y, x + 340, y + 300) for y in (10, 330) for x in (10, 370, 730)]
    table = redrawn(biopsies.head(1), tmp_path, lambda shapes: {"drawn": shapes, "regions": regions})
    run = lesionary.train(
        table, task="detect", out=tmp_path / "out", settings=QUICK, learning_curve=True, cache=tmp_path, **RUN
    )
    assert "not a test on new patients" in run.verdict and "by the regions of one patient" in run.verdict
    assert run.predictions["region"].tolist() == [1, 2, 3, 4, 5, 6]
    assert "Would more regions help?" in run.report_path.read_text(encoding="utf-8")


def test_the_tables_row_order_does_not_reach_the_fit(biopsies):
    backward = plan(biopsies.iloc[::-1]).study
    assert backward.case_ids.tolist() == sorted(biopsies["case_id"])
    assert backward.truth.digest() == plan(biopsies).study.truth.digest()


def test_two_patients_are_never_on_both_sides(biopsies):
    planned = plan(biopsies.head(2))
    patients = planned.study.patients
    assert [
        (set(patients[split.test]), set(patients[split.train]), set(patients[split.validation]))
        for split in planned.protocol.splits
    ] == [({"phantom-001"}, {"phantom-002"}, {"phantom-002"}), ({"phantom-002"}, {"phantom-001"}, {"phantom-001"})]


def test_the_review_lists_false_positives_and_per_stain_trains_each_apart(oracle, biopsies, tmp_path):
    methods = ["auto:threshold=0.2:per_stain=true", "auto:threshold=0.95"]
    run = lesionary.compare(
        biopsies, task="detect", methods=methods, out=tmp_path / "out", settings=QUICK, cache=tmp_path, **RUN
    )
    stain_of = biopsies.set_index("patient_id")["stain"]
    assert sorted(stain_of[list(fit.patients)].nunique() for fit in oracle) == [1] * 10 + [2] * 5
    assert run.table("review.csv")["error"].tolist() == ["false positive"] * 10
    (shape,) = read_annotations(run.folder / "review" / "phantom-001.geojson").shapes
    assert (shape.name, shape.geometry.bounds) == ("false positive", (50, 50, 60, 60))
    with pytest.raises(LesionaryError, match="too few patients have the stain azan"):
        plan(biopsies.assign(stain=["Azan"] + ["PAS"] * 9), settings=QUICK | {"per_stain": True})


def test_faster_rcnn_trains_and_its_saved_model_searches_any_size(biopsies, tmp_path):
    settings = {"encoder": "none", "steps": 2, "threshold": 0.05}
    options = {"method": "faster-rcnn", "validate": False, "settings": settings, **RUN}
    run = lesionary.train(biopsies.head(3), task="detect", out=tmp_path / "run", **options)
    found = lesionary.predict([biopsies["image"][9]], model=run.folder, out=tmp_path / "new", **RUN).table(
        "detections.csv"
    )
    assert len(found)
    assert found.eval("0 <= x_min < x_max <= 1100 and 0 <= y_min < y_max <= 640").all()


def test_the_papers_network_has_twelve_anchors_at_a_stride_of_eight():
    import torch

    from lesionary.inference.weights import Backbone
    from lesionary.networks.detection.faster_rcnn import FasterRcnn

    with torch.device("meta"):
        settings = {"anchor_px": 256, "proposals": 300, "least_score": 0.05}
        detector = FasterRcnn(Backbone(name="inception_resnet_v2"), np.empty(0), 1, **settings).eval().detector
        assert detector.backbone(torch.zeros(1, 3, 600, 600)).shape == (1, 1088, 75, 75)
        assert detector.roi_heads.box_head(torch.zeros(2, 1088, 17, 17)).shape == (2, 1536)
    anchors = detector.rpn.anchor_generator
    assert (anchors.sizes, anchors.num_anchors_per_location()) == (((64, 128, 256, 512),), [12])


def test_a_mask_says_what_counts_and_corrupt_or_far_too_coarse_slides_fail_alone(trained, biopsies, tmp_path):
    Image.fromarray(np.repeat([[255], [0]], 32, axis=0).repeat(110, axis=1).astype(np.uint8)).save(tmp_path / "top.png")
    content = bytearray(Path(biopsies["image"][9]).read_bytes())
    with tifffile.TiffFile(biopsies["image"][9]) as tiff:
        for start in tiff.pages.first.dataoffsets[:4]:
            content[start : start + 2000] = bytes(2000)
    (tmp_path / "corrupt.tiff").write_bytes(content)
    Image.new("RGB", (300, 200), (214, 150, 196)).save(tmp_path / "coarse.png")
    rows = [
        ("whole", biopsies["image"][9], "", ""),
        ("top", biopsies["image"][9], str(tmp_path / "top.png"), ""),
        ("corrupt", str(tmp_path / "corrupt.tiff"), "", ""),
        ("coarse", str(tmp_path / "coarse.png"), "", "400"),
    ]
    table = pd.DataFrame(rows, columns=["case_id", "image", "mask", "mpp"])
    run = lesionary.predict(table, model=trained.folder, out=tmp_path / "out", **RUN)
    assert run.failures["case_id"].tolist() == ["corrupt", "coarse"]
    in_upper_core = len(run.table("detections.csv").query("case_id == 'whole' and y_min + y_max < 640"))
    assert run.predictions["count"][0] > run.predictions["count"][1] == in_upper_core


def test_v2_a_class_that_only_a_test_patient_has_reaches_neither_the_fit_nor_the_model(oracle, biopsies, tmp_path):
    table = redrawn(biopsies.head(5), tmp_path, lambda shapes: {"drawn": [Drawn(one.geometry, None) for one in shapes]})
    table.loc[[4]] = redrawn(table.loc[[4]], tmp_path, lambda shapes: {"drawn": [Drawn(shapes[0].geometry, "artery")]})
    options = {"fully_annotated": True, "settings": QUICK, "cache": tmp_path, **RUN}
    run = lesionary.train(table.assign(split=["train"] * 4 + ["test"]), task="detect", out=tmp_path / "out", **options)
    assert (oracle[0].truth.classes, run.record["chosen"]["classes"]) == (("object",), ["object"])
    assert set(run.table("detections.csv")["class"]) == {"object"}


def test_unclassified_shapes_score_a_model_of_several_classes_on_merged_metrics_only(trained, biopsies, tmp_path):
    table = redrawn(biopsies.tail(2), tmp_path, lambda shapes: {"drawn": [Drawn(one.geometry, None) for one in shapes]})
    run = lesionary.evaluate(table, model=trained.folder, out=tmp_path / "out", fully_annotated=True, **RUN)
    assert run.metrics["auto"]["recall"].value > 0.7
    assert [name for name in run.metrics["auto"] if "sclerosed" in name or "glomerulus" in name] == []


def test_separate_parts_of_a_shape_are_objects_but_touching_lobes_and_crumbs_are_not(biopsies, tmp_path):
    parts = [(100, 100, 130, 130), (130, 130, 160, 160), (400, 100, 450, 150), (700, 100, 702, 102)]
    drawn = [Drawn(shapely.MultiPolygon([shapely.box(*part) for part in parts]), "glomerulus")]
    study = plan(redrawn(biopsies.head(3), tmp_path, lambda _: {"drawn": drawn}), fully_annotated=True, folds=2).study
    assert study.truth.objects[0].corners.tolist() == [[100, 100, 160, 160], [400, 100, 450, 150]]
    assert [any(words in note for note in study.cohort.notes) for words in ("separate parts", "--folds")] == [True] * 2
