import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from lesionary.boxes import merging
from lesionary.boxes.matching import match
from lesionary.boxes.merging import merge, suppress
from lesionary.boxes.overlap import Boxes
from lesionary.metrics.detection import average_precision, froc_curve, limits_of_agreement
from lesionary.targets.box_scoring import score_boxes
from lesionary.targets.boxes import BoxAnswers, BoxHeadPlan, BoxTruth, Candidates, as_rows

MERGES_UM = {
    "a third of the smaller, though IoU is 0.11": ([(0, 0, 200, 200), (150, 50, 250, 150)], [(0, 0, 250, 200)]),
    "too little of the smaller": ([(0, 0, 200, 200), (170, 50, 270, 150)], None),
    "two equal large boxes": ([(0, 0, 400, 400), (0, 0, 400, 400)], [(0, 0, 400, 400)]),
    "a small box within a large one": ([(0, 0, 400, 400), (150, 150, 250, 250)], None),
    "three near edges of a large box": ([(0, 0, 400, 400), (20, 20, 120, 380)], [(0, 0, 400, 400)]),
    "a long side": ([(0, 0, 360, 100), (100, 40, 200, 140)], None),
    "a large area": ([(0, 0, 310, 310), (100, 100, 200, 200)], None),
    "boxes that only touch": ([(0, 0, 20, 20), (20, 0, 40, 20)], None),
    "a grown box is tried again": ([(0, 0, 100, 100), (110, 0, 200, 100), (65, 0, 145, 100)], [(0, 0, 200, 100)]),
}


def corners_of(boxes):
    return sorted(map(tuple, boxes.corners.tolist()))


@pytest.mark.parametrize("um_per_px", [0.25, 1, 8])
@pytest.mark.parametrize("name", MERGES_UM)
def test_the_papers_rules_apply_in_order_and_in_micrometres(name, um_per_px):
    given_um, expected_um = MERGES_UM[name]
    merged = merge(Boxes.of(np.divide(given_um, um_per_px)), um_per_px=um_per_px)
    assert corners_of(merged.at(merged.corners * um_per_px)) == sorted(expected_um or given_um)


@given(
    st.lists(
        st.tuples(*[st.integers(0, 12)] * 2, *[st.integers(1, 8)] * 2, st.integers(1, 3), st.integers(0, 1)),
        max_size=25,
    ),
    st.randoms(),
)
def test_merging_ignores_the_order_and_a_second_pass_changes_nothing(rows, random):
    def boxes():
        values = np.reshape(rows, (-1, 6))
        return Boxes.of(50 * np.hstack([values[:, :2], values[:, :2] + values[:, 2:4]]), values[:, 4] / 4, values[:, 5])

    merged, suppressed = merge(boxes(), um_per_px=1), suppress(boxes())
    random.shuffle(rows)
    assert merged.key == merge(boxes(), um_per_px=1).key == merge(merged, um_per_px=1).key
    assert suppressed.key == suppress(boxes()).key == suppress(suppressed).key


@pytest.mark.parametrize("pool", [suppress, lambda boxes: merge(boxes, um_per_px=1)], ids=["auto", "paper"])
def test_overlapping_normal_and_sclerosed_boxes_count_once(pool):
    pooled = pool(Boxes.of([(0, 0, 200, 200), (10, 10, 220, 200)], [0.7, 0.9], [0, 1]))
    assert (corners_of(pooled), pooled.scores.tolist(), pooled.classes.tolist()) == ([(10, 10, 220, 200)], [0.9], [1])


def test_a5_50000_boxes_merge_with_few_comparisons_and_little_memory(monkeypatch):
    low = np.tile(np.indices((125, 100)).reshape(2, -1).T * 260.0, (4, 1))
    rng = np.random.default_rng(0)
    boxes = Boxes.of(np.hstack([low, low + 200]) + rng.uniform(-15, 15, (50_000, 4)), rng.random(50_000))
    comparisons, shared_area = [], merging._shared_area
    monkeypatch.setattr(merging, "_shared_area", lambda *pair: comparisons.append(None) or shared_area(*pair))
    assert len(merge(boxes, um_per_px=1)) == 12_500
    assert len(comparisons) < 15 * len(boxes)
    tracemalloc.start()
    assert len(suppress(boxes)) == 12_500
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 100e6


def test_matching_is_one_to_one_by_falling_score():
    one, twins = Boxes.of([(0, 0, 10, 10)]), Boxes.of([(0, 0, 10, 11), (0, 0, 10, 12)], [0.6, 0.9])
    assert match(twins, one).tolist() == [-1, 0]
    assert match(one, twins).tolist() == [0]
    assert match(Boxes.of([(0, 0, 10, 20)]), one).tolist() == [0]  # IoU is exactly a half.
    assert match(Boxes.of([(0, 0, 10, 21)]), one).tolist() == [-1]


def test_counts_are_pooled_and_an_image_without_objects_is_valid():
    a, b, c = (0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10)
    drawn = [Boxes.of([a, b, c], classes=[0, 1, 2]), Boxes.of(), Boxes.of()]  # The third shape is a look-alike.
    found = [Boxes.of([a, b, c], [0.9, 0.8, 0.7], [0, 0, 0]), Boxes.of([a], 0.95, 1), Boxes.of()]
    truth = BoxTruth(("glomerulus", "sclerosed"), as_rows(drawn), np.zeros(3, int))
    answers = BoxAnswers(as_rows(found), as_rows([Boxes.of()] * 3))
    scores = score_boxes(truth, np.array(["p", "q", "r"]), [answers], seed=0)
    expected = {
        "precision": 2 / 4,
        "recall": 1,
        "f1": 4 / 6,
        "average_precision": (1 / 2 + 2 / 3) / 2,
        "count_bias": 2 / 3,
        "share_sclerosed_bias": -0.5,
        "f1_glomerulus": 2 / 4,
        "recall_sclerosed": 0,
        "located_sclerosed": 1,
    }
    assert {name: scores.estimates[name].value for name in expected} == pytest.approx(expected)


def test_average_precision_agrees_with_scikit_learn_and_counts_what_was_never_found():
    rng = np.random.default_rng(0)
    is_hit, scores, owners = rng.random(60) < 0.5, rng.integers(0, 12, 60) / 12, rng.integers(0, 3, 60)
    weights, totals = np.array([[2.0, 1, 3]]), 2 * np.bincount(owners, is_hit)
    expected = average_precision_score(is_hit, scores, sample_weight=weights[0, owners]) / 2
    assert average_precision(is_hit, scores, owners, totals, weights) == pytest.approx([expected])


def test_the_froc_curve_and_limits_of_agreement_by_hand():
    curve = froc_curve(np.array([True, False, True]), np.array([0.9, 0.5, 0.5]), np.array([1, 3]))
    assert np.array(curve).tolist() == [[0, 0, 0.5], [0, 0.25, 0.5]]
    limits = limits_of_agreement(np.array([0, 1, np.nan, 2]), np.ones((1, 4)))  # Mean 1, standard deviation 1.
    assert np.concatenate(list(limits.values())) == pytest.approx([1, -0.96, 2.96])


def test_the_threshold_lies_midway_between_hits_and_false_positives_and_weak_boxes_swell_no_strong_one():
    boxes = Boxes.of([(0, 0, 100, 100), (50, 0, 150, 100), (500, 0, 600, 100)], [0.9, 0.2, 0.3])
    seen = as_rows([Candidates(boxes=boxes, classes=("object",), stain="", merging_um_per_px=1)])
    truth = BoxTruth(("object",), as_rows([Boxes.of([(0, 0, 100, 100)])]), np.zeros(1, int))
    head = BoxHeadPlan().fit([seen], truth, np.array(["p"]), {"": ()})
    assert head.thresholds[""] == pytest.approx(0.6, abs=0.02)
    assert corners_of(head.answer([seen]).found[0]) == [(0, 0, 100, 100)]


@pytest.mark.parametrize(("copies", "keeps_the_weak_box"), [(1, False), (100, True)])
def test_few_objects_keep_the_threshold_near_the_usual_one_and_many_overrule_it(copies, keeps_the_weak_box):
    corners = [(20 * index, 0, 20 * index + 10, 10) for index in range(10)]
    seen = Candidates(boxes=Boxes.of(corners, [0.9] * 9 + [0.45]), classes=("object",), stain="")
    truth = BoxTruth(("object",), as_rows([Boxes.of(corners)] * copies), np.zeros(copies, int))
    head = BoxHeadPlan(usual_threshold=0.6).fit([as_rows([seen] * copies)], truth, np.arange(copies), {"": ()})
    assert (head.thresholds[""] <= 0.45) == keeps_the_weak_box
