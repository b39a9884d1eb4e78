import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from builders import QUIET, lopsided_ct, lps_affine, quick_train, write_nifti
from sklearn.metrics import roc_auc_score

import lesionary
from lesionary import CohortError, LesionaryError
from lesionary.tasks.classes.feature_recipes import FEATURE_RECIPES
from lesionary.tasks.recipe import choose_recipes


def predict(table, run, out, **options):
    return lesionary.predict(table, model=run.model_path, out=out, **QUIET, **options)


def test_v8_a_case_scores_the_same_alone_as_in_a_batch_and_needs_no_label(trained, diagnosed, tmp_path):
    new = diagnosed.tail(12)[["case_id", "image", "mask"]]
    together = predict(new, trained, tmp_path / "all").predictions
    alone = predict([new["image"].iloc[3]], trained, tmp_path / "one", masks=[new["mask"].iloc[3]]).predictions
    assert list(together["case_id"]) == list(new["case_id"])
    assert alone["p_malignant"][0] == pytest.approx(together["p_malignant"][3], abs=1e-12)
    assert roc_auc_score(diagnosed["label"].tail(12) == "malignant", together["p_malignant"]) > 0.75
    assert len(list((tmp_path / "all" / "pictures").iterdir())) == 12


def test_v8_training_patients_and_images_are_flagged_and_left_out_of_external_scores(trained, diagnosed, tmp_path):
    table = pd.concat([diagnosed.head(1).assign(patient_id="renamed"), diagnosed.tail(12)], ignore_index=True)
    table.loc[1, "patient_id"] = "Phantom-002"
    assert list(predict(table, trained, tmp_path / "new").predictions["seen_in_training"]) == [True] * 2 + [False] * 11
    external = lesionary.evaluate(table, model=trained.model_path, out=tmp_path / "external", **QUIET)
    assert list(external.predictions["case_id"]) == list(table["case_id"][2:])
    assert external.verdict.startswith("External validation")
    assert set(external.metrics) == {"auto", "size"}
    with pytest.raises(CohortError, match="every patient was seen"):
        lesionary.evaluate(diagnosed.head(9), model=trained.model_path, out=tmp_path / "none", **QUIET)


def test_an_external_cohort_of_one_class_gets_undefined_scores_not_a_crash(trained, diagnosed, tmp_path):
    table = diagnosed.tail(12).query("label == 'malignant'")
    run = lesionary.evaluate(table, model=trained.model_path, out=tmp_path, **QUIET)
    assert json.loads((tmp_path / "metrics.json").read_text())["auto"]["auc"] == {
        "value": None,
        "low": None,
        "high": None,
    }
    assert "all of one class" in run.verdict


def test_cases_unlike_the_training_ones_fail_and_the_others_go_on(trained, diagnosed, tmp_path):
    table = diagnosed.tail(3).assign(modality=["CT", "MR", "CT"], mask=[*diagnosed["mask"][-3:-1], "gone.nii"])
    run = predict(table, trained, tmp_path / "a")
    assert (len(run.predictions), list(run.failures["row"])) == (1, [3, 4])
    assert "trained on CT volumes in mm, not on MR" in run.failures["problem"][0]
    with pytest.raises(CohortError, match="--mask"):
        predict(table["image"].iloc[0], trained, tmp_path / "b")


def test_a_point_is_accepted_by_a_model_of_masks_with_a_note(trained, diagnosed, tmp_path):
    centre = {"x_mm": "-19.6", "y_mm": "-19.6", "z_mm": "16.5"}
    (note,) = predict(diagnosed["image"].iloc[-1], trained, tmp_path, cells=centre).predictions["note"]
    assert "Marked by point, but the model learnt from mask" in note


def test_the_model_holds_no_id_path_or_pickle(trained, phantom_table):
    assert {path.name for path in trained.model_path.iterdir()} == {"model.json", "weights.safetensors"}
    for path in trained.model_path.iterdir():
        assert b"phantom-0" not in path.read_bytes()
        assert str(Path(phantom_table["image"][0]).parent).encode() not in path.read_bytes()
    model = json.loads((trained.model_path / "model.json").read_text())
    assert (model["format_version"], model["classes"], model["scale"][0]["unit"]) == (1, ["benign", "malignant"], "mm")
    assert model["validation"]["auc"]["value"] == trained.metrics["auto"]["auc"].value


@pytest.mark.parametrize("folder", ["/home/me/", "C:\\Users\\me\\"])
def test_a_path_in_a_methods_name_stays_whole_and_out_of_the_model(diagnosed, tmp_path, folder):
    method = f"auto:weights={folder}own.safetensors:encoder=none"
    assert str(choose_recipes([method], {}, FEATURE_RECIPES)[method].weights) == str(Path(f"{folder}own.safetensors"))
    run = quick_train(diagnosed.head(20), tmp_path, method=method, validate=False)
    model = json.loads((run.model_path / "model.json").read_text())
    assert model["method"] == "auto:weights=own.safetensors:encoder=none"


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("model.json", b'"format_version": 1', b'"format_version": 99', "Upgrade lesionary"),
        ("model.json", b'"kind": "forest"', b'"kind": "oracle"', "needs a newer lesionary"),
        ("model.json", b"{", b"", "damaged"),
        ("weights.safetensors", b"array_1", b"array_X", "checksum"),
    ],
)
def test_a_damaged_or_newer_model_gets_a_clear_message(trained, diagnosed, tmp_path, name, old, new, message):
    copy = Path(shutil.copytree(trained.model_path, tmp_path / "model"))
    (copy / name).write_bytes((copy / name).read_bytes().replace(old, new, 1))
    with pytest.raises(LesionaryError, match=message):
        lesionary.predict(diagnosed.tail(1), model=copy, out=tmp_path / "out", **QUIET)


def test_a_second_phase_on_its_own_grid_carries_its_signal(tmp_path):
    rows = []
    for patient in range(24):
        hu, mask = lopsided_ct(patient)
        enhanced = (lopsided_ct(100 + patient)[0] + 150 * (patient % 2) * mask.astype(np.int16))[:, 4:, ::-1]
        mirrored = lps_affine((-0.8, 0.5, 3), (-20 + 29 * 0.8, 13, 40))
        phases = (
            write_nifti(tmp_path / f"{patient}a.nii", hu),
            write_nifti(tmp_path / f"{patient}b.nii", enhanced, mirrored),
        )
        rows.append({"patient_id": patient, "image": "|".join(map(str, phases)), "label": patient % 2})
    table = pd.DataFrame(rows).assign(mask=str(write_nifti(tmp_path / "mask.nii", mask)))
    run = quick_train(table, tmp_path / "run")
    assert min(run.metrics[method]["auc"].value for method in ("auto", "radiomics")) > 0.95
    means = run.table("tables/features.csv").groupby("label")["view 2, intensity: mean"].mean()
    assert np.diff(means) == pytest.approx(150, abs=5)
    with pytest.raises(CohortError, match="trained on 2 images or segments"):
        predict(table.head(1).assign(image=str(phases[0])), run, tmp_path / "new")


def test_categories_that_the_model_does_not_know_do_not_pass_silently(diagnosed, tmp_path):
    run = quick_train(
        diagnosed.assign(smoker=["yes", "no"] * 30), tmp_path / "run", covariates=["smoker"], validate=False
    )
    with pytest.raises(CohortError, match="'smoker' has 'n', 'y', but the model knows 'no', 'yes'"):
        predict(diagnosed.tail(2).assign(smoker=["Y", "N"]), run, tmp_path / "a")
    notes = predict(diagnosed.tail(2).assign(smoker=["YES", "former"]), run, tmp_path / "b").predictions["note"]
    assert ["smoker" in note for note in notes] == [False, True]
