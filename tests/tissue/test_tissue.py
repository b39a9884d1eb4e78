import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from builders import QUIET, command
from PIL import Image
from sklearn import metrics

import lesionary
from lesionary import LesionaryError
from lesionary.annotations.qupath import Drawn, to_geojson
from lesionary.annotations.reading import read_annotations
from lesionary.cohort.slide_reading import SlideReading
from lesionary.engine.workspace import open_workspace
from lesionary.phantoms.slides import write_slide
from lesionary.tasks.register import task_named
from lesionary.tasks.request import Request
from lesionary.tasks.tissue.findings import jaccard


def train(table, out, **options):
    return lesionary.train(table, task="tissue", method="colour-texture", out=out, **QUIET | options)


def predict(cases, run, out):
    return lesionary.predict(cases, model=run.model_path, out=out, **QUIET)


def planned(table, cache, method, options):
    task = task_named("tissue")
    with open_workspace(cache=cache, **QUIET) as workspace:
        cohort = task.read_cohort(table, options, needs_patients=True)
        return task.plan_study(Request("train", [method], True, "", options), cohort, workspace)


def redrawn(table, folder, change):
    """The table with each row's annotations replaced by `change(shapes by class, row number)`."""
    paths = []
    for number, path in enumerate(table["annotations"]):
        shapes = {shape.name: shape.geometry for shape in read_annotations(Path(path)).shapes}
        paths.append(folder / f"{number}.geojson")
        paths[-1].write_text(to_geojson(Drawn(area, name) for name, area in change(shapes, number).items()))
    return table.assign(annotations=list(map(str, paths)))


def test_the_tables_row_order_does_not_reach_the_fit(annotated, tmp_path):
    forward, backward = (planned(annotated.iloc[::step], tmp_path, "colour-texture", {}).study for step in (1, -1))
    assert backward.case_ids.tolist() == sorted(forward.case_ids)
    assert backward.truth.digest() == forward.truth.digest()


def test_metrics_agree_with_scikit_learn(textured):
    label, called, found = (
        textured.predictions["label"],
        textured.predictions["prediction"],
        textured.metrics["colour-texture"],
    )
    assert found["accuracy"].value == pytest.approx(metrics.accuracy_score(label, called))
    assert found["macro_f1"].value == pytest.approx(metrics.f1_score(label, called, average="macro"))
    assert found["f1_tumour"].value == pytest.approx(metrics.f1_score(label == "tumour", called == "tumour"))
    assert found["sensitivity_stroma"].value == pytest.approx(
        metrics.recall_score(label == "stroma", called == "stroma")
    )
    assert found["specificity_stroma"].value == pytest.approx(
        metrics.recall_score(label != "stroma", called != "stroma")
    )
    assert found["accuracy"].value > 0.85
    assert textured.predictions.groupby("patient_id")["fold"].nunique().tolist() == [1, 1, 1]


def test_jaccard_counts_annotated_area_only():
    # Three tiles, called A, A and B. A is drawn on 1 + 0.25 + 0.5 and called on 1 + 0.75; both on 1.25.
    areas = np.array([[1, 0], [0.25, 0.5], [0.5, 0.5]])
    assert jaccard(areas, np.array([0, 0, 1]), np.ones((1, 3)))[0] == pytest.approx([1.25 / 2.25, 0.5 / 1.5])


def test_a_shape_inside_another_class_counts_as_its_own(textured, annotated):
    tumour = next(
        one.geometry for one in read_annotations(Path(annotated["annotations"][0])).shapes if one.name == "tumour"
    )
    tiles = textured.predictions.query("case_id == 'phantom-1'")
    squares = shapely.box(tiles["x"], tiles["y"], tiles["x"] + tiles["size"], tiles["y"] + tiles["size"])
    assert set(tiles["label"][shapely.contains(tumour, squares)]) == {"tumour"}


def test_v2_a_test_slides_annotations_change_none_of_its_predictions(textured, annotated, tmp_path):
    def swapped(shapes, number):
        return shapes | {"tumour": shapes["lymphocytes"], "lymphocytes": shapes["tumour"]} if number == 0 else shapes

    other = train(redrawn(annotated.head(3), tmp_path, swapped), tmp_path / "run")
    before, after = (one.predictions.query("case_id == 'phantom-1'") for one in (textured, other))
    assert before["label"].tolist() != after["label"].tolist()
    assert before["p_tumour"].tolist() == after["p_tumour"].tolist()


def test_a6_nothing_outside_a_region_is_trained_on_and_one_class_gets_the_rest_as_another(annotated, tmp_path):
    table = redrawn(
        annotated.head(3),
        tmp_path,
        lambda shapes, _: {"Tumour": shapes["tumour"], "Region*": shapely.box(0, 0, 624, 900)},
    )
    run = train(pd.concat([table, annotated.tail(1).assign(annotations="")]), tmp_path / "run")
    assert set(run.predictions["label"]) == {"Tumour", "other"}
    assert (run.predictions["x"] + run.predictions["size"] / 2).max() <= 624
    assert "Left out 1 row with no label" in " ".join(run.notes)


def test_one_annotated_slide_gives_a_model_that_says_it_is_not_validated(annotated, tmp_path):
    run = train(annotated.head(1), tmp_path)
    assert run.verdict.startswith("Not validated") and run.model_path.is_dir()


def test_annotations_smaller_than_a_tile_are_explained(annotated, tmp_path):
    table = redrawn(annotated.head(2), tmp_path, lambda shapes, _: shapes | {"vessel": shapely.box(640, 440, 660, 460)})
    with pytest.raises(LesionaryError, match=r"'vessel' covers most of no tile of 96 µm.*--map 'vessel='"):
        train(table, tmp_path / "run")
    assert "p_vessel" not in train(table, tmp_path / "run", label_map={"vessel": ""}).predictions


def test_a4_predict_writes_tiles_areas_and_regions_that_agree_with_the_drawing(textured, annotated, tmp_path):
    run = predict(annotated.tail(1), textured, tmp_path)
    row, tiles = run.predictions.iloc[0], pd.read_parquet(tmp_path / "tiles/phantom-4.parquet")
    assert list(tiles)[:6] == ["x", "y", "size", "p_lymphocytes", "p_stroma", "p_tumour"]
    assert row["tissue_mm2"] == pytest.approx(np.pi * 0.46 * 1.3 * 0.44 * 0.9, rel=0.05)
    assert row["area_mm2_tumour"] == pytest.approx(np.pi * 0.17 * 1.3 * 0.24 * 0.9, rel=0.25)
    drawn, found = (
        shapely.union_all([one.geometry for one in read_annotations(path).shapes if one.name == "tumour"])
        for path in (Path(annotated["annotations"][3]), tmp_path / "phantom-4.geojson")
    )
    assert drawn.intersection(found).area / drawn.union(found).area > 0.65
    assert found.area == (tiles.filter(like="p_").idxmax(axis=1) == "p_tumour").sum() * 96**2
    assert 'class="overlay"' in run.report_path.read_text(encoding="utf-8")


def test_s2_the_same_tissue_at_twice_the_magnification_gives_the_same_grid_and_areas(textured, annotated, tmp_path):
    rgb = tifffile.imread(annotated["image"][3], key=0)
    write_slide(tmp_path / "fine.tiff", rgb.repeat(2, axis=0).repeat(2, axis=1), 0.5)
    table = pd.DataFrame({"case_id": ["coarse", "fine"], "image": [annotated["image"][3], str(tmp_path / "fine.tiff")]})
    areas = predict(table, textured, tmp_path / "run").predictions["tissue_mm2"]
    coarse, fine = (pd.read_parquet(tmp_path / f"run/tiles/{name}.parquet") for name in table["case_id"])
    assert areas[1] == pytest.approx(areas[0], rel=0.02)
    assert len((2 * coarse[["x", "y", "size"]]).merge(fine[["x", "y", "size"]])) >= 0.97 * len(coarse)


def corrupted(source, path, stored_tiles):
    shutil.copy(source, path)
    with tifffile.TiffFile(path) as tiff:
        spans = [(tiff.pages[0].dataoffsets[index], tiff.pages[0].databytecounts[index]) for index in stored_tiles]
    with path.open("r+b") as file:
        for offset, length in spans:
            file.seek(offset)
            file.write(bytes(length))
    return path


def test_s3_a_corrupt_tile_is_missing_from_the_map_and_the_rest_is_unchanged(textured, annotated, tmp_path):
    write_slide(tmp_path / "intact.tiff", np.tile(tifffile.imread(annotated["image"][3], key=0), (2, 2, 1)), 1.0)
    images = [
        tmp_path / "intact.tiff",
        corrupted(tmp_path / "intact.tiff", tmp_path / "one.tiff", [13]),
    ]  # x 512, y 256
    images.append(corrupted(images[0], tmp_path / "many.tiff", range(11, 33)))
    run = predict(
        pd.DataFrame({"case_id": ["intact", "one", "many"], "image": map(str, images)}), textured, tmp_path / "run"
    )
    intact, one = (pd.read_parquet(tmp_path / f"run/tiles/{name}.parquet") for name in ("intact", "one"))
    touches = one["x"].between(512 - 95, 767) & one["y"].between(256 - 95, 511)
    assert one["p_stroma"].isna().equals(touches)
    assert one[~touches].equals(intact[~touches])
    assert f"one: {touches.sum()} tiles could not be read, at (480, 192)" in " ".join(run.notes)
    assert len(read_annotations(tmp_path / "run/one.geojson").ignored) == 1
    assert (run.failures["case_id"].tolist(), "is corrupt" in run.failures["problem"][0]) == (["many"], True)


def test_s3_training_leaves_out_corrupt_tiles_and_says_where_they_are(annotated, tmp_path):
    write_slide(tmp_path / "intact.tiff", np.tile(tifffile.imread(annotated["image"][3], key=0), (2, 2, 1)), 1.0)
    torn = corrupted(tmp_path / "intact.tiff", tmp_path / "torn.tiff", [13])  # x 512, y 256
    table = annotated.head(2).assign(image=[str(torn), annotated["image"][1]], annotations="", label=["a", "b"])
    study = planned(table, tmp_path, "colour-texture", {}).study
    x, y = study.centres_px[study.image_of_row == 0].T
    assert not ((abs(x - 640) < 128 + 48) & (abs(y - 384) < 128 + 48)).any()
    assert re.search(r"Row 2: left out \d+ corrupt tiles, at \(x, y\) \(432, 192\)", " ".join(study.cohort.notes))


def test_large_tiles_are_sampled_within_the_limit_on_pixels(annotated, tmp_path, monkeypatch):
    monkeypatch.setattr("lesionary.tasks.tissue.study._MOST_PIXELS", 40 * 96**2)
    assert len(planned(annotated, tmp_path, "colour-texture", {}).study.rows) == 40


def test_the_check_for_damage_spares_the_first_method_a_second_reading(annotated, tmp_path, monkeypatch):
    plan = planned(annotated.head(2), tmp_path, "colour-texture", {})
    monkeypatch.setattr(SlideReading, "open", None)
    with open_workspace(cache=tmp_path, **QUIET) as workspace:
        assert task_named("tissue").measure(plan.featurisers, plan.study, workspace).case_count == len(plan.study.rows)


def test_v8_evaluate_scores_only_the_slides_that_the_model_has_not_seen(textured, annotated, tmp_path):
    table = annotated.tail(2).assign(patient_id=["renamed", "new"])
    run = lesionary.evaluate(table, model=textured.model_path, out=tmp_path, **QUIET)
    assert set(run.predictions["patient_id"]) == {"new"}
    assert run.metrics["colour-texture"]["accuracy"].value > 0.8


def test_s1_x5_slides_with_no_scale_or_no_tissue_fail_alone_with_distinct_exit_codes(textured, annotated, tmp_path):
    rgb = tifffile.imread(annotated["image"][3], key=0)
    write_slide(tmp_path / "unscaled.tiff", rgb, None)
    write_slide(tmp_path / "blank.tiff", np.full_like(rgb, 244), 1.0)
    Image.fromarray(rgb).save(tmp_path / "unscaled.png")
    bad = [tmp_path / name for name in ("unscaled.tiff", "unscaled.png", "blank.tiff")]
    arguments = "--model", textured.model_path, "--workers", 1, "-o"
    assert command("predict", annotated["image"][3], *bad, *arguments, tmp_path / "some").returncode == 3
    problems = lesionary.open_run(tmp_path / "some").failures["problem"]
    assert ["'mpp'" in problems[0], "'mpp'" in problems[1], "no tissue" in problems[2]] == [True] * 3
    assert command("predict", *bad, *arguments, tmp_path / "all").returncode == 2


def test_x4_a_users_own_geojson_is_never_overwritten(textured, annotated, tmp_path):
    (tmp_path / "phantom-4.geojson").write_text("mine")
    with pytest.raises(LesionaryError, match=r"already holds phantom-4\.geojson"):
        predict(annotated.tail(1), textured, tmp_path)
    assert (tmp_path / "phantom-4.geojson").read_text() == "mine"


def test_x4_a_users_own_methods_text_is_never_overwritten(annotated, tmp_path):
    (tmp_path / "methods.txt").write_text("my paper")
    with pytest.raises(LesionaryError, match=r"already holds methods\.txt"):
        train(annotated.head(3), tmp_path)


def test_s4_v8_a_table_of_tiles_trains_a_model_for_tiles_and_slides_alike(textured, annotated, tmp_path):
    rows = []
    for slide, tiles in textured.predictions.groupby("case_id"):
        rgb = tifffile.imread(annotated.set_index("case_id")["image"][slide], key=0)
        for tile in tiles[::4].itertuples():
            Image.fromarray(rgb[tile.y : tile.y + 80, tile.x : tile.x + 80]).save(
                path := tmp_path / f"{tile.Index}.png"
            )
            rows.append({"case_id": tile.Index, "patient_id": slide, "image": str(path), "mpp": 1, "label": tile.label})
    table = pd.DataFrame(rows)
    run = train(table, tmp_path / "run", folds="loo")
    assert json.loads((run.model_path / "model.json").read_bytes())["scale"] == {
        "unit": "µm",
        "side": 80,
        "input_px": 96,
    }
    assert (len(run.predictions), run.metrics["colour-texture"]["accuracy"].value > 0.75) == (len(table), True)
    together = predict(pd.concat([table.head(5), annotated.tail(1)]), run, tmp_path / "together").predictions
    alone = predict(table.head(1), run, tmp_path / "alone").predictions
    assert together["p_tumour"][0] == pytest.approx(alone["p_tumour"][0])
    assert together["seen_in_training"].tolist() == [True] * 5 + [False]
    assert [path.name for path in (tmp_path / "together/tiles").iterdir()] == ["phantom-4.parquet"]


def test_the_papers_method_normalises_each_slide(annotated, tmp_path):
    settings = {"encoder": "none", "steps": 4, "mpp": 2, "input_px": 48, "int8": False}
    run = lesionary.train(
        annotated.head(2),
        task="tissue",
        method="tile-cnn",
        settings=settings,
        validate=False,
        out=tmp_path / "run",
        **QUIET,
    )
    assert "Reinhard" in json.loads((run.model_path / "model.json").read_bytes())["description"]
    assert predict(annotated.tail(1), run, tmp_path / "new").predictions["tiles"][0] > 60


def test_options_of_other_tasks_are_refused(annotated, tmp_path):
    with pytest.raises(LesionaryError, match="tissue does not take --covariate, --max-miss-rate, --reference"):
        train(annotated, tmp_path, max_miss_rate=0.1, references=["reader"], covariates=["age"])


@pytest.mark.parametrize(("method", "side_um", "input_px"), [("auto", 192, 96), ("tile-cnn", 448, 224)])
def test_a_given_mpp_sets_one_tile_for_the_labels_the_method_and_its_baseline(
    annotated, tmp_path, method, side_um, input_px
):
    options = {"settings": {"mpp": 2, "encoder": "none"}, "label_map": {"lymphocytes": "tumour"}}
    plan = planned(annotated, tmp_path, method, options)
    scales = {plan.study.scale, *(featuriser.scale for featuriser in plan.featurisers)}
    assert [(scale.side, scale.input_px) for scale in scales] == [(side_um, input_px)]


def test_glass_in_a_region_and_unclassified_cells_change_no_class(annotated, tmp_path):
    def drawing(shapes, _):
        cells = shapely.intersection(
            shapes["tumour"], shapely.MultiPolygon([shapely.box(x, 0, x + 8, 900) for x in range(0, 1300, 10)])
        )
        return {"tumour": shapes["tumour"], None: cells, "region": shapely.box(0, 0, 1300, 900)}

    run = train(
        redrawn(annotated.head(2), tmp_path, drawing),
        tmp_path / "run",
        label_map={"other": "benign"},
        learning_curve=True,
    )
    tiles = run.predictions
    assert set(tiles["label"]) == {"benign", "tumour"}
    assert (((tiles["x"] + 48 - 650) / 650) ** 2 + ((tiles["y"] + 48 - 450) / 450) ** 2).max() < 1
    assert len(run.table("tables/learning_curve.csv"))


def test_s2_a_slide_that_is_too_coarse_fails_and_a_mild_one_is_noted(textured, annotated, tmp_path):
    table = annotated.head(2).assign(mpp=[2, 12], annotations="lost.geojson")
    run = predict(table, textured, tmp_path)
    assert "upsampled" in run.predictions["note"][0]
    assert "12 times too coarse" in run.failures["problem"][0]
