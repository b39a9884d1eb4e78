import json
from pathlib import Path

import pandas as pd
import pytest

import lesionary
from lesionary.engine.model import FORMAT_VERSION

FOLDERS = [Path(__file__).parent / f"format-{version}" for version in range(1, FORMAT_VERSION + 1)]
MODELS = [(folder, row) for folder in FOLDERS for row in pd.read_csv(folder / "expected.csv").itertuples()]


@pytest.mark.parametrize(("folder", "then"), MODELS, ids=[f"{folder.name}-{row.method}" for folder, row in MODELS])
def test_a_stored_model_predicts_what_it_did_when_it_was_saved(folder, then, tmp_path):
    run = lesionary.predict(folder / "new.csv", model=folder / then.method / "model", out=tmp_path, quiet=True)
    (now,) = run.predictions.itertuples()
    assert now.prediction == then.prediction
    assert (now.p_benign, now.p_malignant) == pytest.approx((then.p_benign, then.p_malignant), abs=1e-3)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_run_opens(folder):
    run, stored = lesionary.open_run(folder / "auto"), json.loads((folder / "auto" / "metrics.json").read_bytes())
    assert run.metrics["auto"]["macro_f1"].value == stored["auto"]["macro_f1"]["value"]
    assert (len(run.predictions), run.model_path.is_dir()) == (48, True)
    assert run.verdict.startswith("Internal validation")


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_detector_finds_what_it_did_when_it_was_saved(folder, tmp_path):
    stored = folder / "detect"
    run = lesionary.predict([stored / "new.png"], cells={"mpp": "3"}, model=stored / "model", out=tmp_path, quiet=True)
    now, then = run.table("detections.csv").drop(columns="case_id"), pd.read_csv(stored / "expected.csv")
    pd.testing.assert_frame_equal(now, then, rtol=0.01, atol=0)


@pytest.mark.parametrize(
    "kept", [one for folder in FOLDERS for one in sorted(folder.glob("tag-*"))], ids=lambda path: path.name
)
@pytest.mark.parametrize(("verb", "file"), [("predict", "predictions.csv"), ("similar", "similar.csv")])
def test_a_stored_tagger_and_its_index_answer_as_they_did(kept, verb, file, tmp_path):
    getattr(lesionary, verb)(kept.parent / "new.csv", model=kept / "model", out=tmp_path, workers=1, quiet=True)
    then = pd.read_csv(kept / file).drop(columns="note", errors="ignore")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / file)[then.columns], then, atol=1e-3)


@pytest.mark.parametrize("name", ["network", "colour-texture", "classify"])
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_model_of_slides_predicts_what_it_did_when_it_was_saved(folder, name, tmp_path):
    stored, then = folder / "slides", pd.read_csv(folder / "slides" / name / "expected.csv")
    run = lesionary.predict(stored / "new.tiff", model=stored / name, out=tmp_path, quiet=True)
    pd.testing.assert_frame_equal(run.predictions[then.columns], then, check_dtype=False, rtol=0, atol=0.01)


@pytest.mark.parametrize("method", ["auto", "three-stage"])
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_model_of_risk_predicts_what_it_did_when_it_was_saved(folder, method, tmp_path):
    stored = folder / "risk"
    then = pd.read_csv(stored / "expected.csv", index_col="method").loc[method].dropna()
    now = lesionary.predict(stored / "new.csv", model=stored / method, out=tmp_path, quiet=True).predictions
    assert now.loc[0, then.index].tolist() == pytest.approx(then.tolist(), abs=0.02)
