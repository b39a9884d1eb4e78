import numpy as np
import pytest
import torch
from scipy.special import expit

from lesionary import LesionaryError
from lesionary.networks.ordinal import (
    BinaryNetwork,
    RegressionNetwork,
    SoftmaxNetwork,
    UnsureDataModel,
    log_probabilities,
)
from lesionary.targets.classes import ClassTarget, ClassTruth
from lesionary.targets.head import Direct, HeadPlan
from lesionary.targets.unsure import Offsets, UnsureThresholds
from lesionary.tasks.classes.recipe import UnsureSettings

TRIAGE = ClassTarget(classes=("benign", "unsure", "malignant"), is_ordered=True, is_graded=True)
SCORES = np.arange(-3, 3, 0.001) + 0.0005


def head_for(rule, counts=(100, 200, 100), **thresholds):
    labels = np.repeat([0, 1, 2], counts)
    plan = HeadPlan(Direct(kind="probabilities"), rule)
    return plan.fit([], ClassTruth(TRIAGE, labels, labels * np.nan), np.arange(len(labels)), thresholds)


def predicted(head, scores=SCORES):
    lower, upper = head.unsure_thresholds.tau
    first, last = expit(lower - scores), expit(scores - upper)
    return head.answer([np.column_stack([first, 1 - first - last, last])]).predicted


def variant(name, tau=(-1, 1), counts=(100, 200, 100)):
    return head_for(UnsureSettings().offsets(name), counts, tau=tau)


@pytest.mark.parametrize(
    ("name", "bare"), [("udm", (-1, 1)), ("udm-cs", (-0.653, 0.653)), ("udm-cs-ca", (-1.153, 0.153))]
)
def test_predictions_cut_at_the_bare_thresholds(name, bare):
    unsure = SCORES[predicted(variant(name)) == 1]
    assert variant(name).unsure_thresholds.bare == pytest.approx(bare, abs=1e-3)
    assert (unsure.min(), unsure.max()) == pytest.approx(bare, abs=2e-3)


def test_the_offsets_move_the_right_way():
    plain, cost_sensitive, cautious = (predicted(variant(name)) for name in ("udm", "udm-cs", "udm-cs-ca"))
    assert set(SCORES[cost_sensitive == 1]) < set(SCORES[plain == 1])
    assert set(SCORES[cautious == 2]) > set(SCORES[cost_sensitive == 2])
    assert set(SCORES[cautious == 0]) < set(SCORES[cost_sensitive == 0])


def test_balanced_classes_move_nothing_and_extreme_ones_take_half_the_band():
    assert variant("udm-cs", counts=(50, 50, 50)).unsure_thresholds.bare == (-1, 1)
    assert variant("udm-cs", counts=(5, 500, 5)).unsure_thresholds.bare == pytest.approx((-0.5, 0.5))


def test_settings_that_cross_the_thresholds_are_refused():
    with pytest.raises(LesionaryError, match="no room for the middle class"):
        head_for(Offsets(gamma=(0, 3)), tau=(-1, 1))


def test_the_data_cannot_separate_lambda_from_xi_though_predictions_depend_on_it():
    one, moved = (UnsureDataModel(1, is_small=True, log_xi=log_xi) for log_xi in [(-0.2, 0.3), (-0.6, -0.1)])
    moved.lower.data += 0.4
    outputs, labels = torch.linspace(-2, 2, 9)[:, None], torch.arange(9) % 3
    assert one.case_losses(outputs, labels).tolist() == pytest.approx(
        moved.case_losses(outputs, labels).tolist(), abs=1e-5
    )
    assert (
        predicted(head_for("learnt", **one.thresholds())) != predicted(head_for("learnt", **moved.thresholds()))
    ).any()


@pytest.mark.parametrize("offsets", [{}, {"log_xi": (-0.3, 0.3), "least_gamma": (0.5, 0.5)}])
def test_thresholds_never_cross_even_at_a_huge_learning_rate(offsets):
    model, outputs = UnsureDataModel(1, is_small=True, **offsets), torch.tensor([[3.0], [-3.0]])
    optimiser = torch.optim.SGD([one for one in model.parameters() if one.requires_grad], lr=1000)
    for _ in range(8):
        optimiser.zero_grad()
        model.case_losses(outputs, torch.tensor([0, 2])).mean().backward()
        optimiser.step()
        probabilities = model.probabilities(outputs).detach().numpy()
        assert model.tau()[0] < model.tau()[1]
        assert model.bare()[0] < model.bare()[1]
        assert (probabilities >= 0).all() and probabilities.sum(axis=1) == pytest.approx(1)
    assert np.diff(UnsureThresholds.of(**model.thresholds()).bare) > 0


def test_log_probabilities_are_exact_and_do_not_underflow():
    scores = torch.tensor([0.0, 100, -100], requires_grad=True)
    logs = log_probabilities(scores, torch.tensor([-1.0, 1]))
    logs.sum().backward()
    assert logs[0].exp().tolist() == pytest.approx([0.269, 0.462, 0.269], abs=1e-3)
    assert logs.isfinite().all() and scores.grad.isfinite().all()


def test_the_hinge_pushes_gamma_up_to_its_constants():
    plain, hinged = (UnsureDataModel(1, is_small=True, least_gamma=least) for least in (None, (0.5, 0.25)))
    batch = torch.zeros(1, 1), torch.tensor([1])
    assert (hinged.case_losses(*batch) - plain.case_losses(*batch)).item() == pytest.approx(0.75)


def test_thresholds_decide_and_not_the_largest_probability():
    assert predicted(variant("udm", tau=(-0.5, 0.5)), np.zeros(1)) == 1  # P = (0.378, 0.245, 0.378)


@pytest.mark.parametrize(
    ("kind", "outputs", "loss_if_malignant", "probabilities"),
    [
        (SoftmaxNetwork, [0, 0, np.log(2)], np.log(2), [0.25, 0.25, 0.5]),
        (BinaryNetwork, [np.log(3)], -np.log(0.75), [0.25, 0, 0.75]),
        (RegressionNetwork, [0.5], 0.25, [expit(-4), 0.5 - expit(-4), 0.5]),
    ],
)
def test_the_comparators_losses_and_probabilities_by_hand(kind, outputs, loss_if_malignant, probabilities):
    network, batch = kind(1, is_small=True), torch.tensor([outputs], dtype=torch.float32)
    assert network.case_losses(batch, torch.tensor([2])).item() == pytest.approx(loss_if_malignant)
    assert network.probabilities(batch)[0].tolist() == pytest.approx(probabilities, abs=1e-6)
