import json

import numpy as np
import pandas as pd
import pytest
from builders import QUIET, quick_train
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.metrics import roc_auc_score

import lesionary
from lesionary import CohortError, LesionaryError
from lesionary.cohort.folds import assign_folds


def by_patient(table, values):
    return np.resize(values, 50)[pd.factorize(table["patient_id"])[0]]


@given(st.integers(0, 10_000), st.integers(2, 6))
def test_v1_folds_keep_patients_whole_spread_classes_and_ignore_row_order(seed, fold_count):
    rng = np.random.default_rng(seed)
    patients = rng.integers(40, size=90)
    labels, shuffle = (patients % 7 == 0).astype(int), rng.permutation(90)
    folds = assign_folds(patients, labels, fold_count, np.random.default_rng(1))
    each = pd.DataFrame({"patient": patients, "label": labels, "fold": folds}).drop_duplicates()
    assert each["patient"].is_unique
    assert all(np.ptp(np.bincount(rows["fold"], minlength=fold_count)) <= 1 for _, rows in each.groupby("label"))
    assert (
        assign_folds(patients[shuffle], labels[shuffle], fold_count, np.random.default_rng(1)) == folds[shuffle]
    ).all()


def test_v1_near_copies_with_random_labels_score_chance(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for patient in range(40):
        scan, side = rng.integers(60, 200) + rng.normal(0, rng.uniform(5, 30), (24, 24)), rng.integers(6, 20)
        for copy in range(3):
            path = tmp_path / f"{patient}-{copy}.png"
            Image.fromarray((scan + rng.normal(0, 1, scan.shape)).clip(0, 255).astype(np.uint8)).save(path)
            rows.append({"patient_id": patient, "image": str(path), "box": f"2 2 {2 + side} {2 + side}"})
    runs = [
        quick_train(
            pd.DataFrame(rows).assign(label=rng.permutation(40).repeat(3) % 2), tmp_path / f"run{seed}", seed=seed
        )
        for seed in range(16)
    ]
    for method in ("auto", "radiomics"):
        assert np.mean([run.metrics[method]["auc"].value for run in runs]) == pytest.approx(0.5, abs=0.05)
    assert sum("better than chance" in run.verdict for run in runs) >= 14


def test_v1_a_split_that_divides_a_patient_stops_the_run(diagnosed, tmp_path):
    diagnosed["split"] = ["train"] * 5 + ["test"] * 55
    with pytest.raises(CohortError, match=r"row 7: patient 'phantom-005' .* row 6"):
        quick_train(diagnosed, tmp_path)


def test_row_order_and_workers_change_no_result(rated, tmp_path):
    options = {"task": "triage", "covariates": ["age", "site"], "seed": 4}
    quick_train(rated, tmp_path / "a", cache=tmp_path / "cache-a", **options)
    quick_train(rated.sample(frac=1, random_state=0), tmp_path / "b", cache=tmp_path / "cache-b", workers=2, **options)
    for name in ("predictions.csv", "metrics.json", "splits.csv", "model/weights.safetensors", "model/model.json"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()


@pytest.mark.parametrize("task", ["classify", "triage"])
def test_v2_nothing_about_other_test_patients_reaches_a_prediction(phantom_table, tmp_path, task):
    table = phantom_table.assign(split=by_patient(phantom_table, [1, 2, 3]))
    table = table.rename(columns={"diagnosis": "label"}) if task == "classify" else table
    altered, tested = table.copy(), table.index[table["split"] == 1]
    answers = [name for name in ("label", "ratings") if name in table]
    altered.loc[tested, answers] = table.loc[tested[::-1], answers].to_numpy()
    altered.loc[tested[-1], "age"] = 900
    altered = altered.drop(tested[-2])
    before, after = (
        quick_train(each, tmp_path / name, task, covariates=["age"], max_miss_rate=0.2).predictions.set_index("case_id")
        for name, each in (("before", table), ("after", altered))
    )
    same = table.loc[tested[:-2], "case_id"]
    pd.testing.assert_frame_equal(
        before.loc[same].drop(columns="label"), after.loc[same].drop(columns="label"), atol=1e-12, rtol=0
    )
    others = table.loc[table["split"] == 2, "case_id"]
    assert not np.allclose(before.loc[others, "p_malignant"], after.loc[others, "p_malignant"])


def test_a_test_set_is_the_only_part_predicted_and_stays_out_of_the_model(diagnosed, tmp_path):
    diagnosed["split"] = by_patient(diagnosed, ["Train", "validation", "TEST"])
    run, tested = quick_train(diagnosed, tmp_path / "run"), diagnosed[diagnosed["split"] == "TEST"]
    assert list(run.predictions["case_id"]) == list(tested["case_id"])
    again = lesionary.predict(tested, model=run.model_path, out=tmp_path / "again", **QUIET).predictions
    assert again["p_malignant"].to_numpy() == pytest.approx(run.predictions["p_malignant"].to_numpy())
    assert not again["seen_in_training"].any()


def test_small_cohorts_get_ten_repeats_and_a_site_column_changes_no_fold(diagnosed, tmp_path):
    with_site, without = (
        quick_train(table, tmp_path / str(index), method="size", repeats=None, settings={"trees": 1}).table(
            "splits.csv"
        )
        for index, table in enumerate([diagnosed, diagnosed.drop(columns="site")])
    )
    assert (with_site["repeat"].nunique(), with_site["fold"].nunique()) == (10, 5)
    assert with_site.equals(without)


def test_v3_a_rare_class_lowers_the_default_folds_but_not_asked_ones(diagnosed, tmp_path):
    diagnosed["label"] = ["malignant"] * 3 + ["benign"] * 57
    lowered, asked = quick_train(diagnosed, tmp_path / "a"), quick_train(diagnosed, tmp_path / "b", folds=6)
    assert (lowered.predictions["fold"].nunique(), asked.predictions["fold"].nunique()) == (3, 6)
    assert any("3 folds were used instead of 5" in note for note in lowered.notes)
    with pytest.raises(CohortError, match="only 2 patients"):
        quick_train(diagnosed[1:], tmp_path / "c")


def test_v3_sites_are_left_out_in_turn_and_reported(diagnosed, tmp_path):
    run = quick_train(diagnosed, tmp_path / "a", folds="site")
    assert list(run.predictions["fold"]) == list(diagnosed["site"])
    assert set(run.table("tables/subgroups.csv")["group"]) == set(diagnosed["site"])
    with pytest.raises(CohortError, match="no patient with 'malignant' is left"):
        quick_train(
            diagnosed.assign(label=np.where(diagnosed["site"].str[-1] == "A", "malignant", "benign")),
            tmp_path / "b",
            folds="site",
        )


def test_leave_one_out_holds_out_each_patient_and_pools_the_auc(diagnosed, tmp_path):
    run = quick_train(diagnosed.head(24), tmp_path, method="size", folds="loo", settings={"trees": 1})
    rows = run.predictions
    assert rows["fold"].nunique() == len(rows[["fold", "patient_id"]].drop_duplicates()) == 20
    assert run.metrics["size"]["auc"].value == pytest.approx(
        roc_auc_score(rows["label"] == "malignant", rows["score_malignant"])
    )


def test_v3_a_covariate_is_used_and_gets_a_baseline_on_the_same_folds(diagnosed, tmp_path):
    rng = np.random.default_rng(0)
    diagnosed["label"] = rng.permutation(diagnosed["label"])
    diagnosed["Marker"] = np.where(diagnosed["label"] == "malignant", "high", "low")
    diagnosed.loc[::10, "Marker"] = ""
    run = quick_train(diagnosed, tmp_path / "run", covariates=["marker"])
    assert set(run.metrics) == {"auto", "size", "radiomics", "covariates", "chance"}
    chance = run.metrics["chance"]
    assert (chance["auc"].value, chance["accuracy"].value) == pytest.approx((0.5, chance["majority_rate"].value))
    assert run.metrics["auto"]["auc"].value > 0.9
    assert "The model is better than size alone" in run.verdict
    with pytest.raises(CohortError, match="no column 'marker'"):
        lesionary.predict(diagnosed.drop(columns="Marker"), model=run.model_path, out=tmp_path / "new", **QUIET)


def test_more_than_two_unordered_classes(rated, tmp_path):
    means = rated["ratings"].map(lambda cell: np.mean(list(map(int, cell.split("|")))))
    table = rated.drop(columns="ratings").assign(
        label=pd.qcut(means, 4, ["hamartoma", "scar", "adeno", "squamous"]).astype(str)
    )
    run = quick_train(table, tmp_path)
    assert run.predictions.filter(like="p_").sum(axis=1).to_numpy() == pytest.approx(1)
    assert run.metrics["auto"]["auc"].low > 0.6


def test_compare_shares_folds_warns_of_optimism_and_saves_no_model(diagnosed, tmp_path):
    methods = ["radiomics:trees=5", "auto:encoder=none"]
    run = lesionary.compare(
        diagnosed, task="classify", out=tmp_path, methods=methods, repeats=1, settings={"trees": 10}, **QUIET
    )
    assert set(run.predictions["method"]) == {*methods, "size", "radiomics", "chance"}
    assert (run.predictions.groupby("case_id")["fold"].nunique() == 1).all()
    assert "optimistic" in run.verdict
    assert run.model_path is None
    gaps = run.table("tables/differences.csv").set_index(["method", "minus", "metric"])["value"]
    assert gaps[methods[1], "size", "auc"] == pytest.approx(
        run.metrics[methods[1]]["auc"].value - run.metrics["size"]["auc"].value
    )


def test_a_reader_and_a_score_are_compared_on_the_cases_they_cover(diagnosed, tmp_path):
    diagnosed["reader"] = ["", "", *diagnosed["label"][2:].str.upper()]
    diagnosed["score"] = np.where(diagnosed["label"] == "malignant", 1.5, 4.5)
    run = quick_train(diagnosed, tmp_path, method="size", references=["reader", "score"])
    assert run.metrics["reference:reader"]["balanced_accuracy"].value == 1
    assert run.metrics["reference:score"]["auc"].value == 0
    page = run.report_path.read_text(encoding="utf-8")
    assert "is worse than the reference &#39;reader&#39;" in page
    assert "On the 58 lesions" in page


def test_a_recipe_file_sets_the_method_and_typos_are_refused(diagnosed, tmp_path):
    (tmp_path / "r.toml").write_text('method = "radiomics"\nthreshold = 0.3\n')
    run = quick_train(diagnosed, tmp_path / "a", recipe=tmp_path / "r.toml", validate=False)
    model = json.loads((run.model_path / "model.json").read_text())
    assert (model["method"], model["thresholds"]["malignant"], run.metrics) == ("radiomics", 0.3, {})
    for settings, message in [({"tree": 5}, "no setting 'tree'"), ({"trees": "many"}, "trees=many")]:
        with pytest.raises(LesionaryError, match=message):
            quick_train(diagnosed, tmp_path / "b", settings=settings)


def test_the_learning_curve_trains_on_growing_parts_and_ends_at_the_runs_score(diagnosed, tmp_path):
    run = quick_train(diagnosed, tmp_path, learning_curve=True)
    curve = run.table("tables/learning_curve.csv").query("method == 'auto'")
    assert list(curve["training_patients"]) == [5, 10, 20, 30, 40]
    assert curve["value"].iloc[-1] == pytest.approx(run.metrics["auto"]["auc"].value)
    assert "Would more patients help?" in run.report_path.read_text(encoding="utf-8")


def test_on_real_small_cohorts_the_default_keeps_up_with_a_ruler(shared_data, tmp_path):
    run = quick_train(shared_data / "lungx/cohort.csv", tmp_path, repeats=5, settings={"trees": 30})
    assert run.metrics["size"]["auc"].value == pytest.approx(0.657, abs=0.03)  # The data's own published baseline.
    assert run.metrics["auto"]["auc"].value > run.metrics["size"]["auc"].value - 0.03


def test_leave_one_out_does_not_rank_by_the_share_that_was_left_in_training(diagnosed, tmp_path):
    table = diagnosed.drop_duplicates("patient_id")
    table = table.assign(label=np.where(np.arange(50) % 5, "malignant", "benign"), same=1)
    run = quick_train(table, tmp_path, method="covariates", covariates=["same"], folds="loo", settings={"trees": 1})
    assert roc_auc_score(run.predictions["label"] == "malignant", run.predictions["p_malignant"]) < 0.1
    assert run.metrics["covariates"]["auc"].value == 0.5


def test_without_validation_test_rows_still_stay_out_of_the_model(diagnosed, tmp_path):
    diagnosed["split"] = ["train"] * 36 + ["test"] * 24
    run = quick_train(diagnosed, tmp_path / "run", validate=False)
    assert (
        len(lesionary.evaluate(diagnosed.tail(24), model=run.model_path, out=tmp_path / "test", **QUIET).predictions)
        == 24
    )


def test_a_reader_is_mapped_like_the_labels_and_may_be_unsure(diagnosed, tmp_path):
    diagnosed["label"] = diagnosed["label"].str[0].str.upper()
    diagnosed["reader"] = ["unsure"] * 6 + list(diagnosed["label"][6:])
    run = quick_train(
        diagnosed, tmp_path, method="size", references=["reader"], label_map={"B": "benign", "M": "malignant"}
    )
    assert [run.metrics["reference:reader"][name].value for name in ("accuracy", "coverage")] == [1, 0.9]
