"""The task from end to end."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from PIL import Image
from sklearn.metrics import roc_auc_score
from statsmodels.duration.survfunc import SurvfuncRight
from typer.testing import CliRunner

import lesionary
from lesionary.annotations.qupath import Drawn, to_geojson
from lesionary.cli.commands import app
from lesionary.cohort.reading import read_cohort
from lesionary.engine.validation import validate_and_fit
from lesionary.engine.workspace import open_workspace
from lesionary.errors import LesionaryError
from lesionary.features.tile_bags import SlideTiles
from lesionary.learners.base import FitContext
from lesionary.learners.examples import Examples
from lesionary.learners.three_stage.learner import ThreeStage
from lesionary.phantoms import outcomes
from lesionary.phantoms.slides import write_slide
from lesionary.targets.outcome import OutcomeTruth, RiskAnswers
from lesionary.tasks.register import task_named
from lesionary.tasks.request import Request
from lesionary.tasks.risk.associations import Group
from lesionary.tasks.risk.report import explanations, shap_values, umap_layout
from lesionary.tasks.slides.bags import bag_slides
from lesionary.tasks.slides.outlines import names_tumour
from lesionary.tasks.slides.reading import read_slides
from lesionary.tasks.slides.settings import SlideSettings

QUICK = {"workers": 1, "quiet": True}
ONE_MODEL = {"classifier": "logistic", "t_cut": 1.2, "group": "both"}


def train(table, out, settings=None, **options):
    options = {"repeats": 1, "folds": None if "split" in table else 3, "permutations": 0} | options
    return lesionary.train(
        table, task="risk", out=out, settings={"shap": False, "umap": False} | (settings or {}), **QUICK, **options
    )


def planned(table, workspace, method="auto", **options):
    task = task_named("risk")
    cohort = task.read_cohort(table, options, needs_patients=True)
    return task.plan_study(Request("compare", [method], True, "", options), cohort, workspace)


def plan(table, **options):
    with open_workspace(**QUICK) as workspace:
        return planned(table, workspace, **options)


def page(run):
    return run.report_path.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def map_table(tmp_path_factory):
    """80 patients, the first with two maps. The green score and the grade each bring the event forward."""
    folder, rng, rows = tmp_path_factory.mktemp("maps"), np.random.default_rng(0), []
    for number in range(80):
        level, grade = rng.uniform(0.2, 0.8), number % 2
        time, end = rng.exponential(60 / np.exp(8 * (level - 0.5) + grade)), rng.uniform(20, 60)
        for slide in range(1 + (number == 0)):
            scores = np.dstack([rng.random((8, 10)), rng.normal(level, 0.1, (8, 10)), np.ones((8, 10))])
            Image.fromarray(np.uint8(255 * scores.clip(0, 1))).save(path := folder / f"{number}-{slide}.png")
            cells = f"c{number:02}-{slide}", f"p{number:02}", str(path), min(time, end), int(time < end)
            rows.append((*cells, ["low", "high"][grade], level))
    return pd.DataFrame(rows, columns=["case_id", "patient_id", "score_map", "time", "event", "grade", "level"])


@pytest.fixture
def clinical(map_table):
    return map_table.drop(columns="score_map")


@pytest.fixture(scope="module")
def map_run(map_table, tmp_path_factory):
    options = {"covariates": ["grade"], "subgroups": ["grade"], "references": ["level"], "time_unit": "months"}
    return train(map_table.head(56), tmp_path_factory.mktemp("run"), horizon=24, permutations=19, **options)


def test_train_shows_images_covariates_and_both_with_permutation_p_values_only(map_run):
    assert list(map_run.metrics) == ["auto", "auto (images alone)", "covariates", "chance", "reference:level"]
    assert map_run.metrics["auto (images alone)"]["c_index"].value > 0.7
    assert map_run.metrics["chance"]["c_index"].value == 0.5
    assert {"auc", "brier", "calibration_slope"} <= map_run.metrics["auto"].keys()
    assert "The images predict the outcome" in map_run.verdict and "does not cover the making" in map_run.verdict
    cox = pd.read_csv(map_run.folder / "tables/cox.csv")
    assert cox.dropna(subset="p")[["term", "p"]].to_numpy().tolist() == [["Image score, per SD", 1 / 20]] * 2
    assert {"kaplan_meier", "forest", "kaplan_meier_2", "calibration"} <= {
        path.stem for path in (map_run.folder / "figures").iterdir()
    }
    assert "At risk" in (map_run.folder / "figures/kaplan_meier.svg").read_text(encoding="utf-8")


def test_v6_two_slides_of_a_patient_share_a_fold_and_count_once(map_run, map_table):
    first, second = map_run.predictions.query("patient_id == 'p00'").itertuples()
    assert (first.fold, first.risk, first.case_id != second.case_id) == (second.fold, second.risk, True)
    assert len(pd.read_csv(map_run.folder / "splits.csv")) == 56
    groups = pd.read_csv(map_run.folder / "tables/risk_groups.csv")
    assert (groups["Patients"].sum(), groups["Events"].sum()) == (55, map_table["event"][1:56].sum())
    assert all(text in page(map_run) for text in ("censored", "Times are in months", "reverse Kaplan-Meier"))
    follow_up = SurvfuncRight(map_table["time"][1:56], 1 - map_table["event"][1:56]).quantile(0.5)
    assert f"Median follow-up</span><strong>{follow_up:.4g}<" in page(map_run)


@pytest.mark.parametrize(("method", "settings"), [("auto", {}), ("three-stage", {"group": "both", "t_cut": 1.2})])
def test_v2_test_outcomes_move_no_blend_risk_group_forecast_or_choice_of_classifier(map_table, method, settings):
    table = map_table[1:41].assign(split=["train"] * 28 + ["test"] * 12)
    altered = table.assign(**{name: [*table[name][:28], *table[name][28:][::-1]] for name in ("time", "event")})
    answers = []
    for each in table, altered:
        with open_workspace(**QUICK) as workspace:
            made = planned(each, workspace, method, settings=settings, covariates=["grade"], horizon=24)
            inputs = task_named("risk").measure(made.featurisers, made.study, workspace)
            examples = Examples(inputs, made.study.truth, made.study.patients)
            validated = validate_and_fit(
                [made.methods[method]], examples, made.protocol.splits, seed=0, workspace=workspace
            )[0]
        answers.append(validated[method].rounds[0].answers.columns())
    assert list(answers[0]) == ["risk", "risk_group", "p_event"]
    np.testing.assert_equal(*answers)


def test_v7_the_report_names_a_term_whose_hazards_cross(tmp_path):
    rng, is_early = np.random.default_rng(0), np.arange(120) % 2
    table = pd.DataFrame({"time": rng.weibull(np.where(is_early, 0.5, 4)), "event": 1, "early": is_early})
    table = table.assign(patient_id=range(120), split=["train"] * 20 + ["test"] * 100)
    assert "proportional-hazards check fails for &#39;Risk score" in page(train(table, tmp_path, covariates=["early"]))


def test_v8_evaluate_leaves_out_training_patients_and_shows_the_usual_tests(map_run, map_table, tmp_path):
    run = lesionary.evaluate(map_table.tail(30), model=map_run.model_path, out=tmp_path / "a", **QUICK)
    assert len(run.predictions) == 25
    assert pd.read_csv(run.folder / "tables/cox.csv").dropna(subset="hazard_ratio")["p"].notna().all()
    assert "usual two-sided tests hold" in page(run) and "under 10 each" in page(run)
    spared = lesionary.evaluate(
        map_table.tail(9).assign(event=0), model=map_run.model_path, out=tmp_path / "b", **QUICK
    )
    assert "cannot be judged" in spared.verdict and "not reached" in page(spared)
    with pytest.raises(LesionaryError, match="times are in days"):
        lesionary.evaluate(map_table, model=map_run.model_path, out=tmp_path / "c", time_unit="days", **QUICK)


def test_v6_evaluate_keeps_the_training_tables_coding(clinical, tmp_path):
    flipped = clinical.assign(event=1 - clinical["event"])
    run = train(flipped.head(50), tmp_path / "a", covariates=["level"], event_values=["0"], validate=False)
    external = lesionary.evaluate(flipped.tail(30), model=run.model_path, out=tmp_path / "b", **QUICK)
    assert external.predictions["event"].tolist() == clinical["event"].tail(30).tolist()


def test_v7_an_unbounded_ratio_is_the_most_extreme_result_of_a_permutation():
    group = Group("", np.arange(6), OutcomeTruth(np.arange(6.0), np.ones(6, bool)), [])
    risks = np.arange(6.0)
    assert [group.z_scores(RiskAnswers(sign * risks, risks > 2, risks))[1] for sign in (-1, 1)] == [np.inf, -np.inf]


def test_v8_a_map_scores_the_same_alone_as_in_a_batch(map_run, map_table, tmp_path):
    new, model = map_table.drop(columns=["time", "event"]).head(4), map_run.model_path
    batch = lesionary.predict(new, model=model, out=tmp_path / "a", **QUICK).predictions
    alone = lesionary.predict([new["score_map"][1]], cells={"grade": "low"}, model=model, out=tmp_path / "b", **QUICK)
    assert alone.predictions["risk"][0] == pytest.approx(batch["slide_risk"][1])
    assert batch["risk"][0] == batch["risk"][1] and batch["p_event"].between(0, 1).all()
    assert batch["seen_in_training"].all()
    assert "p00" not in (model / "model.json").read_text()


def test_check_reads_score_maps_and_names_the_bad_ones(map_table, tmp_path):
    Image.new("RGB", (4, 4), (9, 200, 0)).save(tmp_path / "glass.png")
    table = map_table.tail(4)
    table = table.assign(score_map=[*table["score_map"].iloc[[0, 1, 1]], str(tmp_path / "glass.png")])
    result = lesionary.check(table, out=tmp_path / "out", **QUICK)
    assert (result.cases["size"][0], result.cases["status"].tolist()) == ("10 8", ["ok", "ok", "failed", "failed"])
    assert "same image" in result.cases["problem"][2] and "holds no tissue" in result.cases["problem"][3]


@pytest.mark.parametrize("has_maps", [True, False])
def test_v6_check_reads_the_outcomes_with_or_without_images(map_table, tmp_path, has_maps):
    table = map_table.tail(5).assign(time=["3", "40.5", "7", "-1", "2 years"], event=["Dead", "alive", *["Dead"] * 3])
    result = lesionary.check(table if has_maps else table.drop(columns="score_map"), out=tmp_path, **QUICK)
    assert "Outcomes of 3 patients: 'event' is 'Dead' (2), 'alive' (1), and 'time' 3 to 40.5." in result.verdict
    assert "leave out 1 row with a blank or negative outcome: row 5." in str(result)
    assert [problem.row for problem in result.problems] == [6]


def test_predict_says_so_when_nothing_identifies_the_patients(clinical, tmp_path):
    run = train(clinical, tmp_path / "run", covariates=["level"])
    new = clinical.drop(columns="case_id").rename(columns={"patient_id": "ID"})
    assert "--column patient_id=NAME" in page(lesionary.predict(new, model=run.folder, out=tmp_path / "new", **QUICK))


def test_subgroups_show_how_many_events_they_rest_on(map_run, map_table):
    events = map_table.head(56).drop_duplicates("patient_id").groupby("grade")["event"].sum()
    assert map_run.table("tables/subgroups.csv").groupby("group")["events"].first().to_dict() == events.to_dict()


def test_maps_without_a_signal_are_not_said_to_have_one(map_table, tmp_path):
    shuffled = map_table.assign(score_map=np.roll(map_table["score_map"], 7))
    assert "no better than chance" in train(shuffled, tmp_path, permutations=19).verdict


def test_v6_the_command_line_trains_on_covariates_alone_with_a_declared_event(clinical, tmp_path):
    table = clinical.assign(event=np.where(clinical["event"], "Dead", "alive")).rename(columns={"time": "OS_days"})
    table.to_csv(tmp_path / "t.csv", index=False)
    words = f"train {tmp_path}/t.csv --task risk -o {tmp_path}/o --column time=OS_days --covariate level --folds loo"
    assert "--event-value Dead" in str(CliRunner().invoke(app, [*words.split(), "--workers", "1"]).exception)
    result = CliRunner().invoke(app, f"{words} --event-value dead --permutations 0 --workers 1".split())
    assert "The covariates predict the outcome" in result.output, result.exception
    assert lesionary.open_run(tmp_path / "o").predictions["event"].tolist() == clinical["event"].tolist()
    assert json.loads((tmp_path / "o/model/model.json").read_text())["time_unit"] == "days"


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(event=t["event"] + 1), {}, "'event' holds '1' .* '2' .*--event-value"),
        (lambda t: t.rename(columns={"event": "censored"}), {"columns": {"event": "censored"}}, "--event-value"),
        (lambda t: t, {"event_values": ["Dead"]}, "matches nothing"),
        (lambda t: t.assign(event=0), {}, "has 0 events"),
        (lambda t: t.drop(columns="time"), {}, "no column 'time'"),
        (lambda t: t.assign(time=[*t["time"][:-1], "soon"]), {}, "row 82: in 'time'"),
        (lambda t: t.assign(time=[1, *t["time"][1:]]), {}, "for one patient"),
        (lambda t: t.assign(grade=["odd", *t["grade"][1:]]), {}, "'grade' differs from row 2"),
        (lambda t: t.assign(split=[1, *[2] * 40, *[1] * 40]), {}, "both sides of a split"),
        (lambda t: t.assign(split=1 + t["event"]), {}, "no patient with '.*' is left to train on"),
        (lambda t: t, {"covariates": ["time"]}, "cannot be a covariate"),
        (lambda t: t, {"covariates": []}, "no --covariate"),
        (lambda t: t, {"horizon": 1826}, "--horizon 1826 must lie"),
        (lambda t: t, {"references": ["grade"]}, "must hold numbers"),
        (lambda t: t, {"method": "three-stage"}, "needs a column 'image' or 'score_map'"),
    ],
)
def test_v6_a_bad_table_gets_a_message(clinical, change, options, message):
    with pytest.raises(LesionaryError, match=message):
        plan(change(clinical), **{"covariates": ["grade"], **options})


def test_v6_missing_and_negative_times_are_excluded_and_one_row_gives_a_patients_outcome(clinical):
    clinical = clinical.assign(time=[None, clinical["time"][1], -3, None, *clinical["time"][4:]])
    study = plan(clinical.assign(event=clinical["event"] + 1), covariates=["grade"], event_values=["2"]).study
    assert [(entry.patient_id, entry.reason) for entry in study.cohort.left_out] == [
        ("p01", "no outcome"),
        ("p02", "no outcome"),
    ]
    assert (study.truth.times[0], study.truth.events.sum()) == (
        clinical["time"][1],
        clinical["event"].drop([0, 2, 3]).sum(),
    )


def test_v7_crossing_hazards_and_few_events_are_noted(tmp_path):
    rng, arm = np.random.default_rng(0), np.arange(120) % 2
    table = pd.DataFrame({"patient_id": range(120), "time": rng.weibull(np.where(arm, 0.6, 3)), "event": 1, "arm": arm})
    many, few = (page(train(table.head(count), tmp_path / str(count), covariates=["arm"])) for count in (120, 9))
    assert "proportional-hazards check fails" in many and "under 10 each" not in many
    assert "under 10 each" in few


def test_v7_folds_without_events_and_awkward_covariates_give_a_result(map_table, tmp_path):
    few = map_table.tail(30).assign(event=[1] * 3 + [0] * 27, same=1, twice=lambda t: 2 * t["level"])
    run = train(few, tmp_path, ONE_MODEL, method="three-stage", folds=5, covariates=["same", "level", "twice"])
    assert np.isfinite(run.predictions["risk"]).all()
    assert "not estimable" in page(run) and "predict the outcome" not in run.verdict


@pytest.mark.parametrize("method", ["auto", "three-stage"])
def test_shap_values_add_up_to_the_explained_risk(map_table, method):
    with open_workspace(**QUICK) as workspace:
        settings = ONE_MODEL | {"classifier": "svm-rbf"} if method == "three-stage" else {}
        made = planned(map_table, workspace, method, settings=settings)
        inputs = task_named("risk").measure(made.featurisers, made.study, workspace)
        examples = Examples(inputs, made.study.truth, made.study.patients)
        scorer = made.methods[method].learners[0].fit(examples, FitContext(0, workspace.cache))
    rows = inputs.take(np.arange(3))
    explained = shap_values.explain(scorer, rows, inputs, seed=0)
    assert explained.base + explained.contributions.sum(axis=1) == pytest.approx(scorer.score(rows)[:, 0])
    assert len(explained.names) == 150
    assert scorer.keeps_feature_rows == (method == "three-stage")


def test_the_report_names_the_missing_extra_and_a_model_that_keeps_rows(map_table, tmp_path, monkeypatch):
    monkeypatch.setattr(explanations, "find_spec", lambda name: None)
    run = train(
        map_table.head(30),
        tmp_path,
        ONE_MODEL | {"classifier": "knn-10", "shap": True, "umap": True},
        method="three-stage",
    )
    assert page(run).count(".[explain]") == 2 and "keeps rows of training slides" in page(run)
    assert json.loads((run.model_path / "model.json").read_text())["keeps_feature_rows"]


@pytest.fixture(scope="module")
def slide_table(tmp_path_factory):
    """24 slides, with aggressive patches on those of the 9 events. The last has no stroma."""
    folder, rng, rows = tmp_path_factory.mktemp("slides"), np.random.default_rng(0), []
    for number in range(24):
        kinds = outcomes.draw_patches((4, 5), 0.4 * (number < 9), rng).clip(min=number == 23)
        write_slide(path := folder / f"{number}.tiff", outcomes.draw_slide(kinds, rng), outcomes.MPP)
        rows.append((f"p{number:02}", str(path), 5 + number, int(number < 9), 1 + number % 3, kinds))
    table = pd.DataFrame(rows, columns=["patient_id", "image", "time", "event", "split", "kinds"])
    return table.drop(columns="kinds"), table["kinds"]


@pytest.fixture(scope="module")
def stage_1(tmp_path_factory):
    folder, rng, rows = tmp_path_factory.mktemp("tissue"), np.random.default_rng(1), []
    for number in range(60):
        tile = outcomes.draw_slide(np.array([[number % 3]]), rng)[96:-96, 96:-96]
        Image.fromarray(tile).save(path := folder / f"{number}.png")
        rows.append((f"p{number % 2:02}", str(path), outcomes.MPP, "tumor" if number % 3 else "stroma"))
    table = pd.DataFrame(rows, columns=["patient_id", "image", "mpp", "label"])
    run = lesionary.train(table, task="tissue", method="colour-texture", validate=False, out=folder / "run", **QUICK)
    return {"method": "three-stage", "tissue_model": run.model_path, "compartments": ["Tumor", "stroma"]}


def test_auto_finds_the_planted_tiles_and_maps_no_outcome_into_the_umap(slide_table, tmp_path, monkeypatch):
    (table, kinds), mapped, risks, is_planted = slide_table, [], [], []
    monkeypatch.setattr(umap_layout, "_umap", lambda x, seed: mapped.append(x) or umap_layout._Layout(points=x[:, :2]))
    run = train(
        table, tmp_path / "a", {"encoder": "none", "shap": True, "umap": True, "normalise": False}, cache=tmp_path
    )
    assert run.metrics["auto"]["c_index"].value > 0.8
    for number in range(9):
        tiles = pd.read_parquet(run.folder / f"tiles/p{number:02}.parquet")
        risks += tiles["risk"].tolist()
        is_planted += (kinds[number][tiles["y"] // 96 - 1, tiles["x"] // 96 - 1] == outcomes.AGGRESSIVE).tolist()
    assert roc_auc_score(is_planted, risks) > 0.9
    assert {"umap", "umap_patients", "shap"} <= {path.stem for path in (run.folder / "figures").iterdir()}
    train(
        table.assign(event=1 - table["event"]),
        tmp_path / "b",
        {"encoder": "none", "shap": True, "umap": True, "normalise": False},
    )
    np.testing.assert_array_equal(*mapped)


def test_outlines_count_only_if_every_training_slide_has_one(slide_table, tmp_path):
    drawn = [Drawn(shapely.box(96, 96, 288, 192), "Tumor", {}), Drawn(shapely.box(96, 200, 500, 400), "NonTumor", {})]
    (path := tmp_path / "outline.geojson").write_text(to_geojson(drawn))
    table, settings = slide_table[0].iloc[6:15].drop(columns="split"), {"encoder": "none"}
    some = plan(table.assign(annotations=np.where(table["event"], str(path), "")), settings=settings)
    assert not some.featurisers[0].uses_outlines
    assert "The annotations in row 2, 3, 4 were not used" in " ".join(some.study.cohort.notes)

    run = train(table.assign(annotations=str(path)), tmp_path / "a", settings, validate=False)
    new = lesionary.predict(
        table.head(2).assign(annotations=[str(path), ""]), model=run.model_path, out=tmp_path / "b", **QUICK
    )
    outlined, whole = (pd.read_parquet(new.folder / f"tiles/{name}.parquet") for name in ("p06", "p07"))
    assert (outlined[["x", "y"]].to_numpy().tolist(), len(whole)) == ([[96, 96], [192, 96]], 20)
    assert "learnt from outlines, and row 3 has none" in page(new)


def test_s2_x4_a_saved_model_spares_other_tile_tables_and_refuses_far_too_coarse_slides(slide_table, tmp_path):
    table = slide_table[0].drop(columns="split")
    model = train(table.iloc[6:15], tmp_path / "run", {"encoder": "none"}, validate=False).model_path
    (mine := tmp_path / "a/tiles/p00.parquet").parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(LesionaryError, match=r"already holds tiles/p00\.parquet"):
        lesionary.evaluate(table.head(3), model=model, out=tmp_path / "a", **QUICK)
    new = lesionary.predict(table.head(3).assign(mpp=[0.5, 0.6, 25]), model=model, out=tmp_path / "b", **QUICK)
    assert ["upsampled" in str(note) for note in new.predictions["note"]] == [False, True]
    assert "1 case failed." in new.verdict and "50 times too coarse" in new.failures["problem"][0]


def test_only_the_tumours_own_names_count_as_tumour():
    assert all(map(names_tumour, ["Tumor", "invasive_tumour", "Adenocarcinoma", "TumorCore", "cancer 2"]))
    others = ["non_tumor", "NonTumor", "nontumor", "noncancerous", "tumor-free", "peritumoral stroma", "Tumor stroma"]
    assert not any(map(names_tumour, others))


def test_s3_corrupt_tiles_are_left_out_and_named(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "torn.tiff"
    write_slide(path, outcomes.draw_slide(np.ones((14, 14), int), rng), outcomes.MPP)
    with tifffile.TiffFile(path) as tiff:
        start, length = tiff.pages[0].dataoffsets[0], tiff.pages[0].databytecounts[0]
    content = path.read_bytes()
    path.write_bytes(content[:start] + bytes(length) + content[start + length :])
    cohort = read_cohort(pd.DataFrame({"image": [str(path)]}), needs_patients=False)
    with open_workspace(**QUICK) as workspace:
        tiles = SlideTiles(tile=SlideSettings(encoder="none").tile_featuriser(0.5, workspace), most_tiles=1000)
        bag_slides(tiles, cohort, read_slides(cohort, workspace), workspace)
    assert re.match(r"Row 2: left out \d corrupt tiles, at .*\(96, 96\).*\(192, 192\)\.$", cohort.notes[-1])


def test_v2_flipping_a_test_patients_outcome_leaves_that_patients_risk_unchanged(
    slide_table, stage_1, tmp_path, monkeypatch
):
    table, fitted_on, fit = slide_table[0], [], ThreeStage.fit
    monkeypatch.setattr(
        ThreeStage, "fit", lambda self, rows, context: fitted_on.append(set(rows.patients)) or fit(self, rows, context)
    )
    settings = ONE_MODEL | {"encoder": "none", "tile_confidence": 0.6}
    run = train(table, tmp_path / "a", settings, **stage_1)
    folds = [set(table["patient_id"][table["split"] != fold]) for fold in (1, 2, 3)]
    assert fitted_on == [*folds, set(table["patient_id"])]
    flipped = train(table.assign(event=[0, *table["event"][1:]]), tmp_path / "b", settings, **stage_1)
    is_same = np.isclose(run.predictions["risk"], flipped.predictions["risk"], rtol=1e-9, atol=0)
    assert is_same.tolist() == (table["split"] == 1).tolist()

    assert run.metrics["three-stage"]["c_index"].value > 0.75
    assert "trained on these patients too: p00, p01." in page(run) and "Confidence sweep" in page(run)
    assert "We fixed the cut (1.2), the classifier (logistic), the features (both)" in page(run)
    without_stroma = pd.read_parquet(run.folder / "tiles/p23.parquet")
    assert without_stroma["p_stroma"].isna().all() and without_stroma["p_tumor"].dtype == np.float32
    new = lesionary.predict(table.tail(1), model=run.model_path, out=tmp_path / "c", cache=tmp_path / "empty", **QUICK)
    assert new.predictions["risk_group"].tolist() == ["low"]


def test_fine_tuning_gives_each_compartment_its_own_networks(slide_table, stage_1):
    settings = ONE_MODEL | {"encoder": "none", "tile_confidence": 0.6, "fine_tune": True, "steps": 2, "epochs": 1}
    with open_workspace(**QUICK) as workspace:
        made = planned(slide_table[0], workspace, settings=settings, **stage_1 | {"compartments": ["tumor"]})
        inputs = task_named("risk").measure(made.featurisers, made.study, workspace)
        examples = Examples(inputs, made.study.truth, made.study.patients)
        scorer = made.methods["three-stage"].learners[0].fit(examples, FitContext(0, workspace.cache))
        assert [[model.kind for model in fold] for fold in scorer.tile_models] == [["tile network"]] * 3
        assert np.isfinite(type(scorer).from_bytes(scorer.to_bytes()).score(inputs)).all()


def test_three_stage_on_slides_says_what_it_needs(slide_table, stage_1, map_run):
    for options, message in [
        ({"tissue_model": None}, "needs --tissue-model"),
        ({"compartments": ["fat"]}, "which has: stroma, tumor"),
        ({"tissue_model": map_run.model_path}, "holds one of risk"),
        ({"settings": {"encoder": "none", "tile_confidence": 1}}, "--set tile_confidence"),
    ]:
        with pytest.raises(LesionaryError, match=message):
            plan(slide_table[0], **stage_1 | {"settings": {"encoder": "none"}} | options)
