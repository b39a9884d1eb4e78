import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn import metrics as sk

from lesionary.metrics import agreement
from lesionary.metrics.calibration import calibration_line, net_benefit
from lesionary.metrics.ranking import auc
from lesionary.targets.classes import ClassAnswers, ClassTarget
from lesionary.targets.scoring import Round, score_classes

BINARY = ClassTarget(classes=("benign", "malignant"), is_ordered=True)


def binary_scores(labels, probabilities, patients=None, predicted=None):
    predicted = (probabilities >= 0.5).astype(int) if predicted is None else predicted
    one = Round(ClassAnswers(np.column_stack([1 - probabilities, probabilities]), predicted), 0 * labels)
    return score_classes(BINARY, labels, np.arange(len(labels)) if patients is None else patients, [one], seed=0)


def noisy(count, seed=0):
    rng = np.random.default_rng(seed)
    probabilities = expit(rng.normal(0, 1.5, count))
    return (rng.random(count) < probabilities).astype(int), probabilities


@given(st.integers(0, 10_000))
def test_weighted_metrics_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels, predicted = np.append(np.arange(3), rng.integers(3, size=27)), rng.integers(3, size=30)
    tied_scores, weights = rng.integers(6, size=30) / 5, rng.integers(1, 4, size=30).astype(float)
    counts, by = agreement.confusion(labels, predicted, 3, weights[None]), {"sample_weight": weights}
    assert auc(labels == 2, tied_scores, weights[None]) == pytest.approx(
        sk.roc_auc_score(labels == 2, tied_scores, **by)
    )
    assert agreement.mean_f_score(counts) == pytest.approx(sk.f1_score(labels, predicted, average="macro", **by))
    assert agreement.balanced_accuracy(counts) == pytest.approx(sk.balanced_accuracy_score(labels, predicted, **by))
    assert agreement.quadratic_kappa(counts) == pytest.approx(
        sk.cohen_kappa_score(labels, predicted, weights="quadratic", **by)
    )
    each = [
        sk.fbeta_score(labels == k, predicted == k, beta=beta, zero_division=0, **by)
        for k, beta in enumerate((0.5, 1, 2))
    ]
    assert agreement.mean_f_score(counts, (0.5, 1, 2)) == pytest.approx(np.mean(each))


def test_a_runs_metrics_can_be_recomputed_from_its_predictions(trained):
    def of_repeat(rows):
        actual, called = rows["label"] == "malignant", rows["prediction"] == "malignant"
        aucs = [sk.roc_auc_score(fold["label"] == "malignant", fold["p_malignant"]) for _, fold in rows.groupby("fold")]
        return {
            "auc": np.mean(aucs),
            "accuracy": sk.accuracy_score(actual, called),
            "sensitivity": sk.recall_score(actual, called),
            "specificity": sk.recall_score(~actual, ~called),
            "ppv": sk.precision_score(actual, called),
            "npv": sk.precision_score(~actual, ~called),
            "brier": sk.brier_score_loss(actual, rows["p_malignant"]),
        }

    first, second = (of_repeat(rows) for _, rows in trained.predictions.groupby("repeat"))
    for name in first:
        assert trained.metrics["auto"][name].value == pytest.approx((first[name] + second[name]) / 2)


def test_calibration_slope_and_intercept_agree_with_statsmodels():
    labels, probabilities = noisy(300)
    skewed = expit(1.7 * logit(probabilities) + 0.6)
    line, family = calibration_line(labels == 1, skewed, np.ones((1, 300))), sm.families.Binomial()
    assert line["calibration_slope"] == pytest.approx(
        sm.GLM(labels, sm.add_constant(logit(skewed)), family).fit().params[1]
    )
    assert line["calibration_intercept"] == pytest.approx(
        sm.GLM(labels, np.ones(300), family, logit(skewed)).fit().params[0]
    )


def test_net_benefit_by_hand():
    # At 0.25, two true and one false positive among four: 2/4 − 1/4 × 1/3.
    benefit = net_benefit(np.array([True, True, False, False]), np.array([0.9, 0.3, 0.4, 0.1]), np.array([0.25]))
    assert benefit == pytest.approx(5 / 12)


@pytest.mark.parametrize(("folds", "expected"), [([0, 0, 1, 1], 1), ([0, 0, 1, 2], 0.5), (None, 0.5)])
def test_ranking_compares_within_folds_unless_that_would_drop_cases(folds, expected):
    labels, probabilities, scores = np.array([0, 1, 0, 1]), np.array([0.1, 0.2, 0.8, 0.9]), np.array([1.0, 2, 4, 3])
    answers = ClassAnswers(np.c_[1 - probabilities, probabilities], labels, None, np.c_[-scores, scores])
    one = Round(answers, None if folds is None else np.array(folds))
    assert score_classes(BINARY, labels, np.arange(4), [one], seed=0).estimates["auc"].value == expected


def test_v3_tripling_each_patients_rows_does_not_narrow_the_interval():
    labels, probabilities = noisy(60)
    once = binary_scores(labels, probabilities).estimates["auc"]
    thrice = binary_scores(labels.repeat(3), probabilities.repeat(3), np.arange(60).repeat(3)).estimates["auc"]
    assert (thrice.low, thrice.high) == pytest.approx((once.low, once.high))


def test_the_interval_of_a_share_matches_the_normal_approximation():
    accuracy = binary_scores(*noisy(400)).estimates["accuracy"]
    half_width = 1.96 * np.sqrt(accuracy.value * (1 - accuracy.value) / 400)
    assert (accuracy.high - accuracy.low) / 2 == pytest.approx(half_width, rel=0.12)


def test_differences_are_paired():
    labels, probabilities = noisy(80)
    difference = binary_scores(labels, probabilities).minus(binary_scores(labels, probabilities**2), "auc")
    assert (difference.low, difference.value, difference.high) == (0, 0, 0)


def test_a_perfect_share_of_ten_patients_is_not_called_certain():
    labels = np.repeat([0, 1], 10)
    sensitivity = binary_scores(labels, 0.1 + 0.8 * labels).estimates["sensitivity"]
    assert (sensitivity.value, sensitivity.low) == (1, pytest.approx(0.6915, abs=1e-4))  # Clopper-Pearson for 10 of 10.


def test_v4_declining_everything_gives_an_undefined_accuracy():
    labels, probabilities = noisy(20)
    estimates = binary_scores(labels, probabilities, predicted=np.full(20, 2)).estimates
    assert np.isnan(estimates["accuracy"].value)
    assert estimates["coverage"].value == estimates["sensitivity"].value == 0


def test_calling_everything_malignant_shows_as_the_majority_rate():
    labels = np.repeat([0, 1], [18, 49])
    estimates = binary_scores(labels, np.full(67, 0.9)).estimates
    assert estimates["accuracy"].value == estimates["majority_rate"].value == pytest.approx(49 / 67)
    assert (estimates["specificity"].value, estimates["auc"].value) == (0, 0.5)
