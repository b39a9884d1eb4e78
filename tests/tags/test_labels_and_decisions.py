import numpy as np
import pytest
from sklearn.metrics import f1_score, precision_score, roc_auc_score

from lesionary.ontology.reading import read_ontology
from lesionary.ontology.terms import Ontology, Term
from lesionary.targets.base import Round
from lesionary.targets.tag_head import TagHead, TagHeadPlan, paper_thresholds
from lesionary.targets.tag_scoring import draw_tag_metrics, macro_scores
from lesionary.targets.tags import Support, TagAnswers, TagTarget, TagTruth, TrainingLabels

TARGET = TagTarget.of(read_ontology()[0], ["left lung", "right lung", "liver", "cyst"])
FLAT = TagTarget(terms=tuple(Term(name=name) for name in "abc"))


def truth_of(*rows, target=TARGET):
    support = np.zeros((len(rows), len(target.tags)), np.int8)
    for level in sorted({level for row in rows for level in row.values()}):
        named = target.encoded([tag for tag in row if row[tag] == level] for row in rows)
        support[target.with_ancestors(named)] = level
    return TagTruth(target, support)


def test_a_positive_is_never_a_reliable_negative_and_an_unmentioned_tag_is_not_one_either():
    plain, torn = TARGET.excluded_by(TARGET.encoded([["left lung"], ["left lung", "liver", "liver"]]))
    assert TARGET.names(plain) == ["abdomen", "liver", "right lung"]
    assert TARGET.names(torn) == ["right lung"]


def test_no_expansion_keeps_the_most_specific_of_tags_that_came_expanded():
    truth = truth_of(dict.fromkeys(["chest", "lung", "left lung", "cyst"], Support.PRESENT))
    assert TARGET.cells(TrainingLabels(expands=False).of(truth)) == ["cyst|left lung"]
    assert TARGET.cells(TrainingLabels().of(truth)) == ["chest|cyst|left lung|lung"]


def test_training_can_take_certain_uncertain_or_all_mentions_and_frequent_tags_only():
    truth = truth_of({"a": Support.PRESENT, "b": Support.UNCERTAIN, "c": Support.IRRELEVANT}, {"b": 3}, target=FLAT)
    first = {name: FLAT.cells(TrainingLabels(positives=name).of(truth))[0] for name in ("certain", "uncertain", "all")}
    assert first == {"certain": "a", "uncertain": "a|b", "all": "a|b|c"}
    assert FLAT.cells(TrainingLabels(least_cases=2).of(truth)) == ["b", "b"]


def test_an_uncertain_tag_and_its_parents_are_not_scored_unless_present_or_excluded():
    truth = truth_of({"liver": Support.UNCERTAIN}, {"left lung": Support.PRESENT, "right lung": Support.UNCERTAIN})
    assert TARGET.cells(~truth.is_scored) == ["abdomen|liver", ""]


def test_v5_the_likelier_of_two_exclusive_tags_is_kept_with_its_ancestors():
    chances = {"left lung": 0.7, "right lung": 0.8, "liver": 0.6, "cyst": 0.55}
    scores = np.array([[chances.get(tag, 0.1) for tag in TARGET.tags]])
    head = TagHead(target=TARGET, is_learnt=np.ones(len(TARGET.tags), bool), calibration=None, thresholds={})
    assert TARGET.cells(head.answer([scores]).predicted) == ["chest|cyst|lung|right lung"]
    assert TARGET.cells(head.model_copy(update={"top": 1}).answer([scores]).predicted) == ["chest|lung|right lung"]


def test_v5_a_tag_whose_ancestors_exclude_each_other_is_never_predicted():
    terms = Term(name="a", excludes=("b",)), Term(name="b", excludes=("a",)), Term(name="c", parents=("a", "b"))
    target = TagTarget.of(Ontology(terms=terms), ["c"])
    assert target.cells(target.consistent(np.array([[0.6, 0.7, 0.9]]), np.ones((1, 3), bool))) == ["b"]


def test_v5_no_scores_give_a_prediction_that_the_published_ontology_forbids(shared_data):
    ontology = read_ontology(shared_data / "deeplesion/lesion_ontology_181022.xlsx")[0]
    target = TagTarget.of(ontology, ontology.by_name)
    chances = np.random.default_rng(0).random((30, len(target.tags)))
    for tags in (set(target.names(row)) for row in target.consistent(chances, chances > 0.8)):
        assert tags and ontology.with_ancestors(tags) == tags
        assert not any(ontology.excluded_by([tag]) & tags for tag in tags)


def test_calibrated_probabilities_match_the_prevalence_and_never_exceed_a_parents():
    rng = np.random.default_rng(0)
    truth = truth_of(*({tag: Support.PRESENT} for tag in rng.choice(["left lung", "right lung", "liver"], 400)))
    scores = truth.present + rng.normal(-0.4, 0.5, truth.support.shape)
    head = TagHeadPlan(TrainingLabels(), needs_held_out=True).fit([scores], truth, np.arange(400), {})
    chances = dict(zip(TARGET.tags, head.answer([scores]).probabilities.T, strict=True))
    assert (chances["left lung"] <= chances["lung"]).all() and (chances["lung"] <= chances["chest"]).all()
    assert chances["chest"].mean() == pytest.approx(truth.present[:, TARGET.tags.index("chest")].mean(), abs=0.01)
    assert not chances["cyst"].any()


def test_the_papers_threshold_has_the_best_f1_is_1_without_a_hit_and_is_flagged_without_positives():
    truth = truth_of({"a": 3, "b": 3}, {"a": 3}, {}, target=FLAT)
    thresholds = paper_thresholds(np.array([[0.95, 0.2, 0.9], [0.65, 0.8, 0.9], [0.55, 0.1, 0.9]]), truth)
    assert thresholds == {"a": 0.6, "b": 1.0}
    head = TagHead(target=FLAT, is_learnt=np.ones(3, bool), calibration=None, thresholds=thresholds)
    assert (head.summary["thresholds"]["c"], head.summary["untuned_thresholds"]) == (0.5, ["c"])


def test_v5_macro_metrics_match_scikit_learn_and_leave_out_a_tag_with_no_positives():
    rng = np.random.default_rng(0)
    present = rng.random((60, 3)) < [0.5, 0.1, 0]
    chances = (present + rng.normal(0, 0.7, present.shape)).round(1)
    rounds = [Round(TagAnswers(chances, chances > 0.6), None)]
    draws = draw_tag_metrics(TagTruth(FLAT, present * 3), np.arange(60), rounds, seed=0)
    estimates = macro_scores(draws, {"": np.ones(3, bool)}).estimates
    expected = {"macro_auc": roc_auc_score(present[:, :2], chances[:, :2])}
    for name, metric in {"macro_f1": f1_score, "macro_precision": precision_score}.items():
        expected[name] = metric(present[:, :2], chances[:, :2] > 0.6, average="macro")
    expected["micro_f1"] = f1_score(present, chances > 0.6, average="micro")
    assert {name: estimates[name].value for name in expected} == pytest.approx(expected)


def test_auc_compares_only_lesions_that_one_model_scored():
    truth, chances = truth_of({"a": 3}, {}, {"a": 3}, {}, {}, target=FLAT), np.zeros((5, 3))
    chances[:, 0] = [0.2, 0.1, 0.8, 0.7, 0.9]  # Fold 0 has its one pair in order, and fold 1 one of its two.
    rounds = [Round(TagAnswers(chances, chances > 0.5), np.array([0, 0, 1, 1, 1]))]
    assert draw_tag_metrics(truth, np.arange(5), rounds, seed=0)["auc"][0, 0] == pytest.approx(2 / 3)
