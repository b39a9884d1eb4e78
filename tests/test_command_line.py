import json
import re
import sys

import pandas as pd
import pytest
from builders import command, python

import lesionary


def loaded_by(*arguments):
    code = "import sys\nfrom lesionary.cli import main\ntry: main()\nfinally: print(*sys.modules)"
    return set(python(code, *arguments).stdout.splitlines()[-1].split())


def test_help_and_check_load_no_heavy_library(diagnosed, tmp_path):
    assert "typer" in (modules := loaded_by("--help"))
    assert not modules & {"numpy", "pandas", "torch"}
    diagnosed.head(2).to_csv(tmp_path / "t.csv", index=False)
    assert "nibabel" in (modules := loaded_by("check", tmp_path / "t.csv", "-o", tmp_path / "out", "--cache", tmp_path))
    assert not modules & {"torch", "sklearn", "onnxruntime"}


def test_the_demo_runs_the_whole_job_on_labelled_phantoms(tmp_path):
    result = command("demo", cwd=tmp_path)
    folder = tmp_path / "runs" / "demo-triage"
    assert (result.returncode, "Estimated time" in result.stderr) == (0, True), result.stderr
    assert "better than size alone" in result.stdout
    for report in (folder / "report.html", folder / "new-cases" / "report.html"):
        assert "Generated phantoms, not patients" in report.read_text(encoding="utf-8")
    columns = ["case_id", "patient_id", "label", "prediction", "p_benign", "p_unsure", "p_malignant", "repeat", "fold"]
    assert list(pd.read_csv(folder / "predictions.csv")) == columns
    assert set(json.loads((folder / "metrics.json").read_text())["auto"]["macro_f1"]) == {"value", "low", "high"}
    assert {"settings", "versions", "inputs"} <= set(json.loads((folder / "run.json").read_text()))
    assert "already finished" in command("demo", cwd=tmp_path).stderr


def test_options_reach_the_api(diagnosed, tmp_path):
    table = diagnosed.rename(columns={"label": "Histology"}).replace({"malignant": ">=pT1"})
    table.to_excel(tmp_path / "t.xlsx", index=False)
    options = ["--column", "label=Histology", "--map", ">=pT1=cancer", "--classes", "benign,cancer", "--folds", "2"]
    options += [
        "--repeats",
        "2",
        "--covariate",
        "age",
        "--subgroup",
        "age",
        "--method",
        "size",
        "--set",
        "trees=3",
        "-q",
    ]
    result = command("compare", tmp_path / "t.xlsx", "--task", "classify", "-o", tmp_path / "run", *options)
    assert (result.returncode, result.stderr) == (0, "")
    rows = lesionary.open_run(tmp_path / "run").predictions
    assert (set(rows["label"]), rows["fold"].max(), rows["repeat"].max()) == ({"benign", "cancer"}, 2, 2)


@pytest.mark.parametrize(("missing", "status"), [(0, 0), (1, 3), (2, 2)])
def test_exit_status_tells_complete_from_partial_and_failed(trained, diagnosed, tmp_path, missing, status):
    table = diagnosed.tail(2).assign(image=[*["gone.nii"] * missing, *diagnosed["image"][58 + missing :]])
    table.to_csv(tmp_path / "t.csv", index=False)
    predicted = command("predict", tmp_path / "t.csv", "--model", trained.model_path, "-o", tmp_path / "out")
    assert predicted.returncode == command("check", tmp_path / "t.csv").returncode == status
    assert ("gone.nii" in predicted.stderr) == bool(missing)
    assert "Traceback" not in predicted.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--task", "segment"], "Choose from: classify, triage"),
        (["--task", "classify", "--method", "udm"], "no method 'udm' for this task"),
        (["--task", "classify", "--set", "encoder"], "NAME=VALUE"),
        (["--task", "classify", "--folds", "many"], "--folds must be"),
    ],
)
def test_bad_usage_gets_a_message_and_status_2(diagnosed, tmp_path, options, message):
    diagnosed.to_csv(tmp_path / "t.csv", index=False)
    result = command("train", tmp_path / "t.csv", "-o", tmp_path / "run", *options)
    assert (result.returncode, message in result.stderr, "Traceback" in result.stderr) == (2, True, False), (
        result.stderr
    )


def test_x1_a_scheduler_names_its_missing_extra(diagnosed, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(lesionary.LesionaryError, match=r'pip install "\.\[cluster\]"'):
        lesionary.check(diagnosed, scheduler="never looked at")


def test_the_api_refuses_a_misspelt_option(diagnosed, tmp_path):
    with pytest.raises(TypeError, match="Unexpected covariate"):
        lesionary.train(diagnosed, task="classify", out=tmp_path, covariate="age")


def test_cache_clear_empties_the_cache(diagnosed, tmp_path):
    lesionary.check(diagnosed.head(2), cache=tmp_path, quiet=True)
    assert any(path.is_file() for path in tmp_path.rglob("*"))
    assert command("cache", "clear", "--cache", tmp_path).returncode == 0
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_help_shows_no_value_after_a_flag():
    assert not re.search(r"--(skip-bad|no-validate|quiet).*bool", command("train", "--help").stdout)


@pytest.mark.parametrize("readable", [0, 1])
def test_a_failed_image_file_points_to_the_option_that_fills_a_column(trained, diagnosed, tmp_path, readable):
    images, masks = ["gone.nii", *diagnosed["image"][:readable]], diagnosed["mask"][[0] * (1 + readable)]
    masks = [part for mask in masks for part in ("--mask", mask)]
    result = command("predict", *images, *masks, "--model", trained.model_path, "-o", tmp_path, "--workers", "1")
    assert (result.returncode, result.stderr.count("--cell COLUMN=VALUE")) == (2 + readable, 1)
