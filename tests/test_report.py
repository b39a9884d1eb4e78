import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from builders import QUIET, quick_train

import lesionary
from lesionary.cohort.variables import Variable
from lesionary.metrics.bootstrap import Estimate, beats_chance
from lesionary.report.blocks import Table
from lesionary.tasks.classes.report.verdict import without_signal
from lesionary.tasks.classes.report.visits import in_order
from lesionary.tasks.sections.subgroups import groups_of

INSPECT = """<script>addEventListener("load", () => { document.title = JSON.stringify({
  images: document.images.length,
  broken: [...document.images].filter(image => !image.naturalWidth).length,
  overflows: document.documentElement.scrollWidth > innerWidth,
  verdict_top: document.getElementById("verdict").getBoundingClientRect().top,
  requests: performance.getEntriesByType("resource").length,
  bold: document.getElementsByTagName("b").length,
  text: document.body.innerText }) })</script>"""


@pytest.fixture(scope="module")
def run(phantom_table, tmp_path_factory):
    table = phantom_table.drop(columns="ratings").assign(case_id="<b>" + phantom_table["case_id"])
    table["label"] = table["diagnosis"].map({"benign": "<5 mm $x$", "malignant": "=cancer"})
    table.loc[:3, "label"] = table["label"][:4].map({"<5 mm $x$": "=cancer", "=cancer": "<5 mm $x$"})
    return quick_train(table, tmp_path_factory.mktemp("report"), classes=["<5 mm $x$", "=cancer"], subgroups=["age"])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width_px", [1200, 500])
def test_t6_x3_the_report_renders_offline_in_a_browser_with_text_as_text(run, tmp_path, width_px):
    # The page forbids scripts, so the copy that inspects itself goes without that line.
    page = re.sub(r'<meta http-equiv="Content-Security-Policy".*', INSPECT, run.report_path.read_text(encoding="utf-8"))
    (tmp_path / "page.html").write_text(page, encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += [f"--window-size={width_px},900", *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)]
    dom = subprocess.run(
        ["chromium", *flags, "--dump-dom", (tmp_path / "page.html").as_uri()],
        capture_output=True,
        check=True,
        timeout=180,
    )
    seen = json.loads(BeautifulSoup(dom.stdout, "html.parser").title.string)
    assert seen["images"] >= 7
    assert (seen["broken"], seen["overflows"], seen["requests"], seen["bold"]) == (0, False, 0, 0)
    assert seen["verdict_top"] < 250
    assert "<b>phantom-" in seen["text"] and "<5 mm $x$" in seen["text"]


def test_t4_v4_x3_the_report_has_what_a_clinician_and_a_reviewer_look_for(run):
    page = BeautifulSoup(run.report_path.read_bytes(), "html.parser")
    assert page.find("section").text.split()[:2] == ["Internal", "validation"]
    wanted = ["Sensitivity", "NPV", "threshold", "Calibration slope", "Decision curve", "commonest class", "Coverage"]
    wanted += [
        "site: phantom site A",
        "age: above",
        "What mattered",
        "Most confident errors",
        "omit the variance of training",
    ]
    assert [text for text in [*wanted, "TRIPOD+AI", "The authors"] if text not in page.text] == []
    assert "The positive class is =cancer." in page.text and not page.find("b")
    counts = run.table("tables/classes.csv")["Lesions"]
    assert counts.tolist() == [(run.predictions["label"] == name).sum() for name in ("<5 mm $x$", "=cancer")]
    assert all(tag.get("src", tag.get("href")).startswith(("data:", "#")) for tag in page.select("[src], [href]"))


def test_figures_and_tables_are_saved_for_a_paper(run):
    figures = {
        path.stem: "".join(ElementTree.parse(path).getroot().itertext()) for path in run.folder.glob("figures/*.svg")
    }
    assert {"roc", "confusion", "calibration", "decision_curve", "importance", "flow"} <= set(figures)
    assert "60 rows in the table" in figures["flow"]
    assert "<5 mm $x$" in figures["confusion"]
    assert run.table("tables/features.csv").shape[0] == 60
    counts = run.table("tables/characteristics.csv").set_index("Characteristic")["All cases"]
    assert (counts["Patients"], counts["Lesions"], counts["site: phantom site A"]) == ("50", "60", "25 (50%)")
    assert ",'=cancer," in (run.folder / "predictions.csv").read_text()
    assert "<iframe srcdoc=" in run._repr_html_()


def test_groups_with_long_numbers_for_names_stay_apart():
    centres = np.array([1234567.0, 1234568.0, 1234567.0])
    groups = groups_of(Variable("centre", True, {}, {}), centres)
    assert {name: rows.tolist() for name, rows in groups.items()} == {"1234567": [0, 2], "1234568": [1]}


@pytest.mark.parametrize(
    "visits",
    [
        ["screening", "bl", "m6", "m12"],
        ["2020-12-30", "2021-01-05"],
        ["30.11.2020", "05.01.2021", "01.02.2021"],
        ["11/30/2020", "1/5/2021", "2/1/2021"],
    ],
)
def test_visits_follow_each_other_in_time(visits):
    assert in_order(visits[::-1]) == visits


def test_cross_validation_needs_a_wider_margin_over_chance_than_a_test_set():
    narrow_win = Estimate(0.62, 0.52, 0.72)
    assert beats_chance(narrow_win, is_cross_validated=False)
    assert not beats_chance(narrow_win, is_cross_validated=True)
    assert beats_chance(Estimate(0.66, 0.56, 0.76), is_cross_validated=True)


def test_a_model_that_loses_to_size_is_called_worse(diagnosed, tmp_path):
    sizes = quick_train(diagnosed, tmp_path / "a", method="size").table("tables/features.csv")["size: volume"]
    diagnosed["label"] = np.where(sizes > sizes.median(), "malignant", "benign")
    assert (
        "worse than size alone"
        in quick_train(diagnosed, tmp_path / "b", method="covariates", covariates=["age"]).verdict
    )


def test_outline_sensitivity_follows_each_held_out_lesion(trained):
    moves = trained.table("tables/outline_sensitivity.csv").query("method == 'size'").set_index("case_id")
    grown, shrunk = (moves[moves["outline"] == f"{change} by 1 mm"] for change in ("grown", "shrunk"))
    assert len(grown) == 48
    assert (grown["after"] > grown["before"]).all() and (shrunk["after"] < shrunk["before"]).all()
    main = trained.table("tables/outline_sensitivity.csv").query("method == 'auto'").head(48)
    assert main["before"].to_numpy() == pytest.approx(trained.predictions["p_malignant"][:48].to_numpy())


def test_a_verdict_on_a_handful_of_patients_says_so(trained, diagnosed, tmp_path):
    few = diagnosed.tail(12).drop_duplicates("patient_id").tail(8)
    run = lesionary.evaluate(few, model=trained.model_path, out=tmp_path, **QUIET)
    assert "Only 8 patients were tested" in run.verdict
    assert "patients were tested" not in trained.verdict


def test_a_table_of_five_paired_differences_gets_smaller_type():
    row = ["radiomics", *["+0.016 (−0.003 to +0.037)"] * 5]
    assert (Table(pd.DataFrame([row])).is_dense, Table(pd.DataFrame([row[:5]])).is_dense) == (True, False)


def test_the_headline_goes_by_the_auc_as_it_is_shown():
    assert [without_signal(auc, "", []).tone for auc in (0.644, 0.6497)] == ["bad", "unclear"]
