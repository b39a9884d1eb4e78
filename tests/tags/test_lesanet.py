import math

import numpy as np
import pytest
import torch
from torchvision.ops import roi_pool

from lesionary.networks import tag_losses as losses
from lesionary.networks.lesanet import LesaNet, Vgg, tagging_objective
from lesionary.sampling.regions import region_maxima

SWITCHES = ("is_weighted", "propagates", "mines_hard_examples", "has_triplets")


def labels_of(*rows):
    return torch.tensor([[letter in row for letter in "abcd"] for row in rows])


def narrow_network():
    torch.manual_seed(0)
    return LesaNet(
        Vgg([[2], [3], [4], [5], [6]]), [2, 3, 4, 5, 6], views=1, cells=5, tags=4, propagates=True, objective=None
    )


def test_weights_follow_the_paper_and_stay_finite_for_tags_that_none_or_all_have():
    labels = torch.arange(1000)[:, None] < torch.tensor([0, 1, 250, 1000])
    of_positive, of_negative = losses.label_weights(labels)
    assert of_positive.tolist() == pytest.approx([300, 300, 2, 0.5])
    assert of_negative.tolist() == pytest.approx([0.5, 500 / 999, 2 / 3, 500])


def test_hard_examples_are_reliable_pairs_drawn_by_squared_error():
    torch.manual_seed(0)
    logits = torch.tensor([[0.2, 0.4, 0.99]]).logit().requires_grad_()
    loss = losses.hard_example_loss(logits, torch.tensor([[True, False, False]]), torch.tensor([[True, True, False]]))
    assert loss.item() == pytest.approx(-0.8 * math.log(0.2) - 0.2 * math.log(0.6), abs=0.02)  # δ is 0.64 and 0.16.
    loss.backward()
    assert (logits.grad != 0).tolist() == [[True, True, False]]


def test_hard_example_loss_is_zero_when_nothing_is_hard():
    logits = torch.tensor([[200.0, 3.0]], requires_grad=True)
    loss = losses.hard_example_loss(logits, torch.tensor([[True, False]]), torch.tensor([[True, False]]))
    loss.backward()
    assert (loss.item(), logits.grad.abs().sum().item()) == (0, 0)


def test_similarity_squares_the_overlap_and_is_zero_for_empty_sets():
    similarity = losses.tag_similarity(labels_of("abc", "bcd", "", ""))
    assert (similarity[0, 1], similarity[0, 0], similarity[0, 2], similarity[2, 3]) == (1, 3, 0, 0)


def test_triplets_pair_the_similar_and_skip_anchors_with_no_negative():
    torch.manual_seed(0)
    similarity = losses.tag_similarity(labels_of("ab", "ab", "c"))
    # The third has no lesion less similar than its positive. The other two are 2 apart, and √2 from the third.
    wrong = torch.tensor([[1.0, 0], [-1, 0], [0, 1]])
    assert losses.triplet_loss(wrong, similarity).item() == pytest.approx(2 - math.sqrt(2) + 0.1, abs=1e-4)
    assert losses.triplet_loss(wrong.abs(), similarity).item() == 0


def test_a_batch_of_identical_lesions_gives_a_finite_loss_and_gradient():
    labels, outputs = labels_of("ab", "ab", "ab"), torch.full((3, 4), 0.5, requires_grad=True)
    loss = tagging_objective(labels, **dict.fromkeys(SWITCHES, True))(outputs, outputs, outputs, labels, labels)
    loss.backward()
    assert loss.isfinite() and outputs.grad.isfinite().all()


def test_each_switch_adds_its_own_term():
    labels, logits = labels_of("a", "a", "b", "c"), torch.zeros(4, 4)
    embeddings = torch.tensor([[1.0, 0], [-1, 0], [0, 1], [0, 1]])

    def loss(*on):
        objective = tagging_objective(labels, **{name: name in on for name in SWITCHES})
        return objective(logits, logits, embeddings, labels, labels).item()

    ln2 = math.log(2)
    # Each tag's weights average 1, except that of 'd', which has only negatives, of weight 1/2.
    expected = [ln2 * 3.5 / 4, 2 * ln2, 2 * ln2, ln2 + 5 * (2.1 - math.sqrt(2))]
    assert [loss(), *map(loss, SWITCHES)] == pytest.approx([ln2, *expected], abs=1e-3)


def test_warp_ranks_a_positive_above_negatives_and_its_ancestors():
    is_ancestor = torch.zeros(4, 4, dtype=torch.bool)
    is_ancestor[1, 0] = True
    # b is within the margin of a (by 2) and c (by 1.5): (1 + 1/2)/2 × 3.5. a is within that of c only, by 0.5.
    loss = losses.warp_loss(torch.tensor([[1.0, 0, 0.5, -3]]), labels_of("ab"), is_ancestor)
    assert loss.item() == pytest.approx((0.75 * 3.5 + 0.5) / 2)


def test_propagation_starts_as_the_identity_on_logits_and_embeddings_have_length_1():
    network = narrow_network()
    torch.nn.init.normal_(network.scores.weight)
    logits, propagated, embeddings = network(torch.rand(2, 1, 3, 120, 120), torch.tensor([[[1.0, 1]], [[120, 30]]]))
    assert logits.abs().max() > 1 and torch.allclose(logits, propagated)
    assert embeddings.norm(dim=1).tolist() == pytest.approx([1, 1])


def test_training_and_prediction_pool_as_torchvision_does():
    network, crop = narrow_network().eval().requires_grad_(False), torch.rand(1, 1, 3, 120, 120)
    maps = network.trunk(crop[0])
    # A box 24 high and 40 wide for three stages, and then the whole of the maps of 15 and 7.
    corners = [(40, 48, 79, 71), (20, 24, 39, 35), (10, 12, 19, 17), (0, 0, 14, 14), (0, 0, 6, 6)]
    rois = (roi_pool(one, [torch.tensor([box]).float()], 5) for one, box in zip(maps, corners, strict=True))
    expected = torch.cat(list(rois), dim=1).flatten(2).numpy()
    assert network._pooled(crop, torch.tensor([[[24.0, 40]]]))[0].numpy() == pytest.approx(expected, abs=1e-5)
    assert region_maxima([one[0].numpy() for one in maps], np.array([24, 40]), 5) == pytest.approx(expected[0])
