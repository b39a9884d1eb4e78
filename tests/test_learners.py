import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import Ridge as SklearnRidge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.tree import ExtraTreeRegressor

from lesionary.engine.fitting import cross_fit
from lesionary.features.base import Features
from lesionary.features.radiomics import Radiomics
from lesionary.learners.base import FitContext
from lesionary.learners.design import Design
from lesionary.learners.examples import Examples, Inputs
from lesionary.learners.forest import Forest
from lesionary.learners.ridge import Ridge, solve_ridge
from lesionary.targets.blending import blend_weights
from lesionary.targets.calibrating import Calibration
from lesionary.targets.classes import ClassTarget, ClassTruth

BINARY = ClassTarget(classes=("benign", "malignant"), is_ordered=True)
FEATURES, CONTEXT = (Radiomics(),), FitContext(seed=3, cache=None)


def examples_of(matrix, labels, patients=None, **covariates):
    names = tuple(f"family{index % 2}: {index}" for index in range(matrix.shape[1]))
    inputs = Inputs(len(matrix), {FEATURES[0].key: Features(values=matrix, names=names)}, covariates)
    truth = ClassTruth(BINARY, labels, np.full(len(labels), np.nan))
    return Examples(inputs, truth, np.arange(len(labels)) if patients is None else patients)


def random_examples(count=80, width=6):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(count, width))
    return matrix, (matrix[:, 0] + rng.normal(size=count) > 0).astype(int)


def test_the_plain_arrays_of_a_forest_predict_as_scikit_learn_does():
    matrix, labels = random_examples()
    scorer = Forest(featurisers=FEATURES, trees=7).fit(examples_of(matrix[:60], labels[:60]), CONTEXT)
    tree = ExtraTreeRegressor(max_features=1 / 3, min_samples_leaf=3, random_state=np.random.RandomState(3))
    expected = [tree.fit(matrix[:60], labels[:60] - labels[:60].mean()).predict(matrix[60:]) for _ in range(7)]
    assert scorer.score(examples_of(matrix[60:], labels[60:]).inputs)[:, 0] == pytest.approx(
        np.mean(expected, 0), abs=1e-6
    )


@pytest.mark.parametrize("width", [5, 90])
def test_ridge_picks_the_penalty_that_leaving_patients_out_picks(width):
    rng, penalties = np.random.default_rng(1), np.logspace(-1, 3, 9)
    patients = np.repeat(np.arange(20), [1, 2, 3, 4] * 5)
    matrix = rng.normal(size=(20, width))[patients] + 0.1 * rng.normal(size=(50, width))
    targets = matrix[:, :1] + rng.normal(size=(20, 1))[patients]
    matrix, targets = matrix - matrix.mean(axis=0), targets - targets.mean()

    def error(penalty):
        held_out = cross_val_predict(
            SklearnRidge(penalty), matrix, targets[:, 0], groups=patients, cv=LeaveOneGroupOut()
        )
        return ((held_out - targets[:, 0]) ** 2).sum()

    expected = SklearnRidge(min(penalties, key=error)).fit(matrix, targets[:, 0]).coef_
    assert solve_ridge(matrix, targets, patients, penalties)[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize(
    "learner",
    [Forest(featurisers=FEATURES, trees=9), Ridge(featurisers=FEATURES), Ridge(featurisers=FEATURES, form="curved")],
)
def test_pushes_add_up_to_the_score_less_a_constant(learner):
    examples = examples_of(*random_examples())
    scorer = learner.fit(examples, CONTEXT)
    cases = [examples.inputs.take(np.array([index])) for index in range(4)]
    rests = [scorer.score(case)[0, 0] - sum(scorer.explain(case, [], 0).by_family.values()) for case in cases]
    assert np.ptp(rests) < 1e-5 < np.ptp(scorer.score(examples.inputs)[:4])


def test_v2_blanks_and_categories_come_from_the_training_rows():
    ages, smokes = np.array([50, 60, 70, np.nan, 1000, np.nan]), np.array(["yes", "yes", "yes", "rare", "new", ""])
    examples, reader = (
        examples_of(np.zeros((6, 0)), np.arange(6) % 2, age=ages, smokes=smokes),
        Ridge(covariates=("age", "smokes")),
    )
    design = Design.fit(reader, examples.take(np.arange(4)))
    assert design.categories == {"smokes": ("yes",)}
    assert design.matrix(reader, examples.inputs.take(np.array([4, 5]))).tolist() == [[1000, 0], [60, 1]]


def test_v1_cross_fit_scores_each_case_by_other_patients():
    patients = np.arange(12).repeat(3)
    examples = examples_of(np.column_stack([patients, np.arange(36)]).astype(float), patients % 2, patients)

    def score(train, held_out):
        seen = held_out.of(FEATURES[0]).values
        assert not set(train.patients) & set(seen[:, 0])
        return seen[:, 1:]

    assert cross_fit(score, examples, seed=0)[:, 0].tolist() == list(range(36))


def share_of_the_rich_source(patient_count, its_noise):
    shares = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        truth = rng.integers(2, size=(patient_count, 1)).astype(float)
        sources = [(truth - 0.5 + rng.normal(0, noise, truth.shape)) / (1 + 4 * noise**2) for noise in (1.0, its_noise)]
        shares.append(blend_weights(sources, truth, doubts=[5.0], patient_count=patient_count)[1])
    return np.mean(shares)


def test_a_small_cohort_leaves_the_simplest_source_only_for_a_plain_gain():
    # Two equally good sources deserve half each, which only a large cohort can show.
    assert share_of_the_rich_source(30, 1.0) < 0.3
    assert share_of_the_rich_source(1000, 1.0) > 0.4
    assert share_of_the_rich_source(30, 0.3) > 0.5


def test_calibration_recovers_true_probabilities_and_never_reverses_scores():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 1))
    truth = (rng.random(scores.shape) < expit(2 * scores - 1)).astype(float)
    fitted = Calibration.fit(scores, truth, np.ones_like(truth))
    assert (*fitted.slopes, *fitted.intercepts) == pytest.approx((2, -1), abs=0.12)
    assert Calibration.fit(-scores, truth, np.ones_like(truth)).slopes[0] > 0


def test_ratings_soften_borderline_labels_whatever_their_scale():
    ratings = np.linspace(1, 5, 41)
    labels = (ratings > 3.05).astype(int)
    soft, reversed_scale = (
        ClassTruth(BINARY, labels, each).softened_by_ratings()[:, 0] for each in (ratings, 100 - 7 * ratings)
    )
    assert soft[0] < 0.01 < 0.3 < soft[20] < soft[21] < 0.7 < 0.99 < soft[-1]
    assert reversed_scale == pytest.approx(soft, abs=1e-6)
