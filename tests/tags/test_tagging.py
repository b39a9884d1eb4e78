import json

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import timm
import torch
from builders import QUIET, python

import lesionary
from lesionary.cohort.reading import read_cohort
from lesionary.learners import tag_ridge
from lesionary.ontology.reading import read_ontology
from lesionary.progress import Progress
from lesionary.tasks.tags.intake import choose_ontology, read_tags

ONTOLOGY = read_ontology()[0]
TINY_NETWORK = {"steps": 4, "epochs": 2, "batch_size": 8}


def chances(predictions):
    return predictions.filter(regex="^p_")


def assert_agrees_with_the_ontology(predictions):
    for tags in (set(filter(None, cell.split("|"))) for cell in predictions["prediction"]):
        assert ONTOLOGY.with_ancestors(tags) == tags
        assert not any(ONTOLOGY.excluded_by([tag]) & tags for tag in tags)


def test_v5_auto_learns_and_agrees_with_the_ontology(tagged):
    assert tagged.metrics["auto"]["macro_auc"].value > 0.85
    assert tagged.metrics["chance"]["macro_auc"].value == 0.5
    assert set(tagged.metrics) == {"auto", "frozen", "covariates", "chance"}
    assert_agrees_with_the_ontology(predictions := tagged.predictions)
    assert (predictions["p_left kidney"] <= predictions["p_kidney"]).all()
    assert (predictions["p_kidney"] <= predictions["p_abdomen"]).all()


def test_v5_the_report_states_the_rule_for_unmentioned_tags_and_has_each_tag(tagged):
    page = tagged.report_path.read_text(encoding="utf-8")
    for part in ("does not mention was scored as absent", "Body parts", "Example lesions", "Would more", "age: up to"):
        assert part in page
    assert {f"p_{tag}" for tag in tagged.table("tables/tags.csv")["tag"]} == set(chances(tagged.predictions))


def test_v8_a_case_scores_the_same_alone_and_without_torch(tagged, bodies, tmp_path):
    new = bodies.tail(10).drop(columns=["tags", "report"])
    new.head(1).to_csv(tmp_path / "one.csv", index=False)
    code = "import sys, lesionary as l; l.predict(sys.argv[1], model=sys.argv[2], out=sys.argv[3], workers=1)"
    done = python(f"{code}; assert 'torch' not in sys.modules", tmp_path / "one.csv", tagged.model_path, tmp_path / "a")
    assert done.returncode == 0, done.stderr
    together = lesionary.predict(new, model=tagged.model_path, out=tmp_path / "b", **QUIET).predictions
    alone = lesionary.open_run(tmp_path / "a").predictions
    assert chances(alone).to_numpy() == pytest.approx(chances(together).head(1).to_numpy(), abs=1e-6)


def test_v5_evaluate_leaves_out_seen_patients_and_lists_tags_it_cannot_score(tagged, bodies, tmp_path):
    table = bodies[~bodies["tags"].str.contains("liver")].copy()
    table.loc[table.index[-1], "tags"] += "|lytic|made up"
    run = lesionary.evaluate(table, model=tagged.model_path, out=tmp_path, **QUIET)
    assert set(run.predictions["case_id"]) == set(table["case_id"]) & set(bodies["case_id"].tail(10))
    assert "lytic" in str(run.notes) and "made up" in str(run.notes)
    assert np.isnan(run.table("tables/tags.csv").set_index("tag").loc["liver", "auc"])
    assert "with no positive test lesion" in run.report_path.read_text(encoding="utf-8")


def test_reports_give_the_model_that_their_tags_give(tagged, bodies, tag, tmp_path):
    mined = tag(bodies.head(40).drop(columns="tags"), tmp_path, covariates=["age"], validate=False)
    assert (mined.model_path / "weights.safetensors").read_bytes() == (
        tagged.model_path / "weights.safetensors"
    ).read_bytes()


def test_each_lesion_gets_the_tags_of_its_own_bookmark(bodies, tag, tmp_path):
    table = bodies.head(12).drop(columns="tags")
    table.loc[:1, "report"] = "There is a liver cyst BOOKMARK and a lung nodule BOOKMARK."
    with pytest.raises(lesionary.CohortError, match="several bookmarks"):
        tag(table, tmp_path)
    run = tag(table.assign(bookmark=["1", "2"] + [""] * 10), tmp_path, method="frozen")
    assert run.predictions["tags"].head(2).tolist() == ["abdomen|cyst|liver", "chest|lung|nodule"]


def test_v5_synonyms_merge_a_blank_is_no_label_and_none_is_no_tag(bodies, tag, tmp_path):
    table = bodies.head(12).copy()
    table.loc[:3, "tags"] = ["Hepatic| liver |liver", "", "none", "left lung|liver"]
    run = tag(table, tmp_path, method="frozen")
    assert run.predictions["tags"].head(2).tolist() == ["abdomen|liver", ""]
    assert "1 row with no tags: row 3" in str(run.notes) and "exclude each other, and were kept: row 5" in str(
        run.notes
    )


def test_v5_an_unknown_tag_stops_a_run_with_an_ontology_and_makes_a_flat_list_without(bodies, tag, tmp_path):
    table = bodies.head(12).assign(tags=["liver|=Subtle", "Liver", "liver", "cyst"] * 3)
    (tmp_path / "terms.txt").write_text("liver\ncyst\n")
    with pytest.raises(lesionary.CohortError, match=r"row 2: the ontology has no term or synonym '=Subtle' \(3 rows"):
        tag(table, tmp_path / "a", ontology=tmp_path / "terms.txt")
    run = tag(table, tmp_path / "b", validate=False)
    assert json.loads((run.model_path / "model.json").read_bytes())["tags"] == ["=Subtle", "cyst", "liver"]
    assert "flat list" in str(run.notes)
    with pytest.raises(lesionary.CohortError, match="no term or synonym 'nodle'"):
        tag(table.assign(tags=["liver|nodle", *["liver|cyst"] * 11]), tmp_path / "c")


def test_v5_check_finds_the_unknown_tags_that_train_finds_and_leaves_no_row_out(bodies, tag, tmp_path):
    table = bodies.head(4).assign(tags=["liver", "", "left lung|liver", "nodle"], uncertain_tags=["cist", "", "", ""])
    checked = lesionary.check(table, **QUIET)
    with pytest.raises(lesionary.CohortError) as raised:
        tag(table, tmp_path / "run")
    assert [problem.row for problem in checked.problems] == [2, 5] and not checked.is_usable
    assert set(checked.problems) <= set(raised.value.problems)
    assert checked.cases["status"].tolist() == ["failed", "ok", "ok", "failed"]
    assert "exclude each other, and were kept: row 4" in str(checked.notes)

    table.to_csv(tmp_path / "cohort.csv", index=False)
    (tmp_path / "terms.txt").write_text("liver\nleft lung\nnodule | nodle\n")
    code = "import sys; sys.modules['torch'] = None; import lesionary.cli as c; c.main()"
    done = python(code, "check", "cohort.csv", "--ontology", "terms.txt", "--workers", 1, cwd=tmp_path)
    assert (done.returncode, "'cist'" in done.stdout, "'nodle'" in done.stdout) == (2, True, False), done.stderr


@pytest.mark.parametrize("form", ["{}; {}", "{},{}", "['{}', '{}']"])
def test_v5_tags_with_other_separators_do_not_become_compound_tags(bodies, form):
    def read(pairs):
        table = bodies.head(3).assign(tags=[form.format(*pair) for pair in pairs])
        cohort = read_cohort(table, needs_patients=True)
        return cohort, read_tags(cohort, choose_ontology(cohort, None), Progress(quiet=True))

    cohort, known = read([("lung", "nodule"), ("liver", "cyst"), ("lung", "cyst")])
    assert known.terms(cohort.cases[:1]) == {"chest", "lung", "nodule"} and not cohort.problems
    (problem,) = read([("clear", "papillary"), ("clear", "eosinophilic"), ("papillary", "eosinophilic")])[0].problems
    assert problem.row == 2 and "looks like several tags" in problem.message
    assert not read([("carcinoma", "NOS"), ("sarcoma", "NOS"), ("blastoma", "NOS")])[0].problems


def test_v5_a_cycle_stops_the_run(bodies, tag, tmp_path):
    (tmp_path / "terms.csv").write_text("term,parents\nliver,cyst\ncyst,liver\n")
    with pytest.raises(lesionary.LesionaryError, match=r"cycle|own ancestor"):
        tag(bodies, tmp_path / "run", ontology=tmp_path / "terms.csv")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda table: table.drop(columns=["tags", "report"]), {}, "no column 'tags' or 'report'"),
        (lambda table: table.assign(tags="", report=""), {}, "no row has tags"),
        (lambda table: table.assign(tags="none"), {}, "0 different tags"),
        (lambda table: table.head(3), {}, "at least 5 patients"),
        (lambda table: table, {"covariates": ["report"]}, "cannot be a covariate"),
        (lambda table: table, {"classes": ["a", "b"]}, "does not take --classes"),
        (lambda table: table, {"settings": {"positives": "all"}}, "needs the mentions"),
        (lambda table: table, {"method": "lesanet:least_cases=99"}, "no tag with 99"),
    ],
)
def test_a_study_that_cannot_work_says_why(bodies, tag, tmp_path, change, options, message):
    with pytest.raises(lesionary.LesionaryError, match=message):
        tag(change(bodies.head(12)), tmp_path, **options)


@pytest.mark.parametrize(("method", "settings"), [("auto", {}), ("lesanet", TINY_NETWORK | {"early_stopping": True})])
def test_v2_test_tags_change_no_prediction_or_threshold(bodies, tag, tmp_path, method, settings):
    table = bodies.head(30).assign(split=["1"] * 15 + ["2"] * 15)
    changed = table.assign(tags=["brain|lytic", "liver", "cyst"] * 5 + table["tags"].tail(15).tolist())
    first, second = (
        tag(one, tmp_path / str(n), settings, lesionary.compare, methods=[method], folds=None).predictions.head(15)
        for n, one in enumerate([table, changed])
    )
    columns = ["prediction", *chances(first).columns.intersection(second.columns)]
    pd.testing.assert_frame_equal(first[columns], second[columns], atol=1e-6)
    assert not second["p_lytic"].any()


def test_a_tag_of_the_test_set_alone_stays_out_of_the_model(bodies, tag, tmp_path):
    table = bodies.head(15).assign(split=["test"] * 5 + ["train"] * 10)
    table.loc[0, "tags"] = "lytic"
    run = tag(table, tmp_path, method="frozen", folds=None)
    assert "p_lytic" not in run.predictions and "no training lesion has them: lytic" in str(run.notes)
    found = lesionary.similar(bodies.tail(1), model=run.model_path, out=tmp_path / "similar", count=20, **QUIET)
    assert set(found.similar["similar_case_id"]) == set(table["case_id"].tail(10))


def test_a_cohort_that_is_fitted_in_parts_learns_too(bodies, tag, tmp_path, monkeypatch):
    monkeypatch.setattr(tag_ridge, "_MOST_CASES_AT_ONCE", 15)
    assert tag(bodies, tmp_path, verb=lesionary.compare, methods=["auto"]).metrics["auto"]["macro_auc"].value > 0.8


def test_lesanet_and_its_baselines_run_on_the_same_folds(bodies, tag, tmp_path):
    methods = [
        "lesanet",
        "lesanet:propagation=false:expansion=false:least_cases=3",
        "plain",
        "warp",
        "lesion-embedding",
    ]
    run = tag(bodies.head(30), tmp_path, TINY_NETWORK, lesionary.compare, methods=methods)
    assert_agrees_with_the_ontology(run.predictions)
    by_method = {chances(own).to_numpy().tobytes() for _, own in run.predictions.groupby("method")}
    assert len(by_method) == len(methods) + 2
    matrix = run.table("tables/propagation.csv").set_index("to").to_numpy()
    assert 0 < np.abs(matrix - np.eye(len(matrix))).max() < 0.1


def test_auto_and_lesanet_learn_on_a_frozen_encoder_whose_path_stays_out_of_the_model(bodies, tag, tmp_path):
    torch.manual_seed(0)
    safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "own.safetensors")
    settings = {"encoder": "test_resnet.r160_in1k", "weights": tmp_path / "own.safetensors"}
    compared = tag(bodies, tmp_path / "a", settings, lesionary.compare, methods=["auto", "lesanet:batch_size=16"])
    assert min(compared.metrics[name]["macro_auc"].value for name in ("auto", "lesanet:batch_size=16", "frozen")) > 0.7
    run = tag(bodies.head(40), tmp_path / "b", settings, method="lesanet", validate=False)
    assert "own.safetensors" not in (run.model_path / "model.json").read_text(encoding="utf-8")
    assert len(lesionary.similar(bodies.tail(2), model=run.model_path, out=tmp_path / "c", **QUIET).similar) == 10


def test_only_the_lesion_embedding_keeps_feature_rows_and_says_so(tagged, bodies, tag, tmp_path):
    voting = tag(bodies.head(15), tmp_path, TINY_NETWORK, method="lesion-embedding", validate=False)
    keeps = [json.loads((run.model_path / "model.json").read_bytes())["keeps_feature_rows"] for run in (tagged, voting)]
    assert keeps == [False, True]
