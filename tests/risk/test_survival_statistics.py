import numpy as np
import pytest
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight, survdiff

from lesionary.metrics.concordance import concordance, within_folds
from lesionary.metrics.cox import RiskSets, fit_cox, solve_cox
from lesionary.metrics.survival import KaplanMeier, censoring_weights, log_rank
from lesionary.metrics.sweep import confident_counts, sweep_table
from lesionary.targets.base import Round
from lesionary.targets.outcome import Forecast, OutcomeTruth, RiskAnswers, RiskPlan
from lesionary.targets.outcome_scoring import auc_at, score_risks


def tied_cohort(count=120, seed=0):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(count, 3)) * [1, 10, 0.1]
    times, ends = rng.exponential(8 / np.exp(0.8 * matrix[:, 0])), rng.uniform(2, 20, count)
    return matrix, np.ceil(np.minimum(times, ends)), times < ends


def round_of(risks, is_high=None):
    risks = np.array(risks, float)
    return Round(RiskAnswers(risks, risks > 0 if is_high is None else is_high, np.full(len(risks), np.nan)), None)


def test_cox_kaplan_meier_and_log_rank_agree_with_statsmodels_on_tied_times():
    matrix, times, events = tied_cohort()
    theirs, ours = PHReg(times, matrix, events, ties="efron").fit(), fit_cox(matrix, RiskSets(times, events))
    assert ours.coefficients == pytest.approx(theirs.params, rel=1e-5)
    assert ours.errors == pytest.approx(theirs.bse, rel=1e-5)
    assert KaplanMeier.of(times, events).survival[1:] == pytest.approx(SurvfuncRight(times, events).surv_prob)
    assert log_rank(times, events, matrix[:, 0] > 0) == pytest.approx(
        survdiff(times, events, matrix[:, 0] > 0)[0] ** 0.5
    )


def test_kaplan_meier_drops_only_at_events():
    curve = KaplanMeier.of(np.array([1.0, 2, 3, 4, 5]), np.array([True, False, True, False, False]))
    assert curve.times.tolist() == [0, 1, 3]
    assert curve.survival == pytest.approx([1, 4 / 5, 4 / 5 * 2 / 3])
    assert (curve.at(2.9).value, np.isnan(curve.median)) == (0.8, True)


def test_equal_groups_have_a_log_rank_statistic_of_zero():
    _, times, events = tied_cohort()
    assert log_rank(np.tile(times, 2), np.tile(events, 2), np.arange(240) < 120) == pytest.approx(0)


def test_a_group_without_events_has_an_unbounded_hazard_ratio():
    matrix, times, events = tied_cohort()
    spared = ~events & (matrix[:, 2] > 0)
    assert np.isinf(fit_cox(np.c_[spared, matrix[:, 0]], RiskSets(times, events)).errors).tolist() == [True, False]


def test_v7_constant_and_collinear_columns_get_no_ratio_and_are_penalised_in_a_learner():
    matrix, times, events = tied_cohort()
    twice, sets = np.c_[matrix[:, 0], np.ones(120), 2 * matrix[:, 0]], RiskSets(times, events)
    fit = fit_cox(twice, sets)
    assert fit.coefficients[0] == pytest.approx(PHReg(times, matrix[:, :1], events, ties="efron").fit().params[0])
    assert np.isnan(fit.coefficients[1:]).all()
    first, constant, double = solve_cox(twice, sets, 1.0)
    assert (constant, double) == pytest.approx((0, 2 * first), abs=1e-6)
    assert np.isnan(fit_cox(matrix, RiskSets(times, events & False)).coefficients).all()


def test_v7_hazards_that_cross_fail_the_proportional_hazards_check():
    rng, group = np.random.default_rng(0), np.arange(200) % 2
    everyone = np.ones(200, bool)
    crossing, proportional = rng.weibull(np.where(group, 0.6, 3)), rng.exponential(1 + group)
    assert fit_cox(1.0 * group[:, None], RiskSets(crossing, everyone)).drift[0] < -4
    assert abs(fit_cox(1.0 * group[:, None], RiskSets(proportional, everyone)).drift[0]) < 1.96


def test_v7_higher_is_riskier_and_ties_count_half():
    times, events = np.array([1.0, 2, 2, 2, 5]), np.array([True, True, True, False, False])
    assert concordance(times, events, np.array([5.0, 4, 4, 2, 1])) == 1
    assert concordance(times, events, np.zeros(5)) == 0.5
    # The first wins 3 of 4 pairs. The events at time 2 meet both censored: one ties and loses, one wins both.
    assert concordance(times, events, np.array([3.0, 1, 4, 1, 2])) == (3 + 0.5 + 2) / 8
    assert np.isnan(concordance(times, events & False, times))


def test_v7_pairs_are_compared_within_folds():
    times, events, risks = np.array([1.0, 2, 3, 4]), np.ones(4, bool), np.array([1.0, 0, 11, 10])
    assert concordance(times, events, risks, np.array([0, 0, 1, 1])) == 1
    assert concordance(times, events, risks) == 2 / 6


def test_a_weight_counts_as_copies_of_the_patient():
    matrix, times, events = tied_cohort(30)
    copies = np.arange(30) % 3
    repeated = concordance(*(np.repeat(one, copies) for one in (times, events, matrix[:, 0])))
    assert within_folds(times, events, matrix[:, 0], None, 1.0 * copies[None]) == pytest.approx([repeated])


def test_the_auc_at_a_time_weighs_for_those_censored_before_it():
    truth = OutcomeTruth(np.array([1.0, 2, 3, 6, 7]), np.array([True, False, True, True, False]))
    # One of the four who were left is censored at 2, so the later three stand for four.
    assert censoring_weights(truth.times, truth.events, 4) == pytest.approx([1, 0, 4 / 3, 4 / 3, 4 / 3])
    # The event at 1 beats both who were free at 4; that at 3 beats one.
    assert auc_at(4, truth, round_of([9, 99, 2, 3, 1]), np.ones((1, 5))) == pytest.approx(
        [(1 + 4 / 3 / 2) / (1 + 4 / 3)]
    )


def test_an_all_negative_model_has_the_majority_rate_and_balanced_accuracy_one_half():
    truth = OutcomeTruth(np.arange(1.0, 11), np.arange(10) < 2)
    values = {name: one.value for name, one in score_risks(truth, [round_of([0] * 10)], 5, seed=0).estimates.items()}
    assert (values["accuracy"], values["majority_rate"], values["balanced_accuracy"]) == (0.8, 0.8, 0.5)


def test_the_forecast_recovers_known_probabilities_despite_censoring():
    rng = np.random.default_rng(0)
    risks = rng.normal(size=4000)
    times, ends = rng.exponential(10 / np.exp(risks)), rng.uniform(0, 10, 4000)
    forecast = Forecast.fit(risks, OutcomeTruth(np.minimum(times, ends), times < ends), 5)
    assert forecast.probabilities(np.array([-1, 0, 1])) == pytest.approx(
        1 - np.exp(-0.5 * np.exp([-1, 0, 1])), abs=0.03
    )


def test_images_get_weight_only_if_they_add_to_the_covariates():
    matrix, times, events = tied_cohort(400)
    signal, noise, truth = matrix[:, :1], matrix[:, 2:] * 10, OutcomeTruth(times, events)

    def weight(images, covariates):
        return RiskPlan(joins=True).fit([images, covariates], truth, np.arange(400), {}).weights[0]

    assert weight(signal, 0 * noise) == pytest.approx(0.8, abs=0.15)
    assert weight(noise, 0.8 * signal) < 0.05
    assert weight(-signal, 0 * noise) == 0


def test_the_sweep_never_keeps_more_tiles_at_a_higher_confidence():
    of_censored, of_events = np.float32([0.2, 0.6, 0.004]), np.float32([0.3, 0.8, 0.9995])
    table = sweep_table(np.stack([confident_counts(of_censored), confident_counts(of_events)], axis=1))
    assert table["share_kept"] * 6 == pytest.approx([6, 4, 2, 2, 2, 1, 0])
    assert table["f1"][[0, 5]] == pytest.approx([4 / 6, 1])
    assert np.isnan(table["f1"][-1])
    assert confident_counts(np.float32([0.9998, 0.99995]))[-1].tolist() == [0, 1]
