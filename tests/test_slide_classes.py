import numpy as np
import pandas as pd
import pytest
from builders import QUIET
from sklearn.metrics import roc_auc_score

import lesionary
from lesionary.phantoms.slides import write_slide


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    """Mottled tissue in a shade for each patient. Malignant slides have a dark speckle in one corner."""
    folder, rng, rows = tmp_path_factory.mktemp("labelled-slides"), np.random.default_rng(0), []
    for number in range(24):
        tissue = rng.normal((200, 120, 180), 8, 3) + rng.normal(0, 12, (400, 500, 1))
        if number % 2:
            tissue[:200, :200] -= 70 * (rng.random((50, 50, 1)) < 0.3).repeat(4, axis=0).repeat(4, axis=1)
        rgb = np.pad(tissue.clip(0, 255).astype(np.uint8), ((96, 96), (96, 96), (0, 0)), constant_values=245)
        write_slide(folder / f"{number}.tiff", rgb, 1.0)
        label = ["benign", "malignant"][number % 2]
        rows.append({"patient_id": f"p{number:02}", "image": str(folder / f"{number}.tiff"), "label": label})
    return pd.DataFrame(rows)


@pytest.fixture(scope="module")
def run(slides, tmp_path_factory):
    out = tmp_path_factory.mktemp("slide-classes")
    return lesionary.train(slides.head(20), task="classify", settings={"encoder": "none"}, repeats=1, out=out, **QUIET)


def test_slides_with_one_label_each_are_classed_by_a_minority_of_their_tiles(run):
    by_fold = [
        roc_auc_score(one["label"] == "malignant", one["p_malignant"]) for _, one in run.predictions.groupby("fold")
    ]
    assert run.metrics["auto"]["auc"].value == pytest.approx(np.mean(by_fold))
    assert np.mean(by_fold) > 0.9
    assert "20 slides of 20 patients" in run.verdict
    assert run.table("tables/characteristics.csv").iloc[0].tolist() == ["Patients", 20, 10, 10]
    assert "lesion " not in run.report_path.read_text(encoding="utf-8").split("<body>")[1]


def test_v8_the_model_scores_new_slides_and_leaves_out_those_it_has_seen(run, slides, tmp_path):
    new = lesionary.predict(slides.tail(4).drop(columns="label"), model=run.model_path, out=tmp_path / "new", **QUIET)
    assert new.predictions["prediction"].tolist() == ["benign", "malignant"] * 2
    assert new.report_path.read_text(encoding="utf-8").count('class="overlay"') == 4
    external = lesionary.evaluate(slides, model=run.model_path, out=tmp_path / "external", **QUIET)
    assert external.predictions["p_malignant"].tolist() == pytest.approx(new.predictions["p_malignant"].tolist())


def test_a_typo_in_the_table_stops_the_run_before_any_slide_is_read(slides, tmp_path, monkeypatch):
    monkeypatch.setattr("lesionary.tasks.slide_classes.task.read_slides", None)
    with pytest.raises(lesionary.CohortError, match="no column 'agee'"):
        lesionary.train(slides, task="classify", covariates=["agee"], out=tmp_path, **QUIET)
