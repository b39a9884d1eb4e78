"""The losses of LesaNet and its baselines (Yan et al. 2019). Logits and boolean labels are (lesion, tag)."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

_LARGEST_POSITIVE_WEIGHT = 300
_HARD_PAIRS, _TRIPLETS = 10_000, 5_000
_TRIPLET_MARGIN = 0.1


def label_weights(labels: Tensor) -> tuple[Tensor, Tensor]:
    """For each tag, min(300, N / 2N_c) of a positive and N / 2(N − N_c) of a negative."""
    positives, half = labels.sum(dim=0), len(labels) / 2
    of_positive = (half / positives.clamp(min=1)).clamp(max=_LARGEST_POSITIVE_WEIGHT)
    return of_positive, half / (len(labels) - positives).clamp(min=1)


def weighted_cross_entropy(logits: Tensor, labels: Tensor, of_positive: Tensor, of_negative: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, labels.float(), torch.where(labels, of_positive, of_negative))


def hard_example_loss(logits: Tensor, labels: Tensor, is_reliable: Tensor) -> Tensor:
    """Relational hard example mining: the mean loss of reliable pairs, drawn with a chance ∝ |p − y|²."""
    hardness = ((logits.detach().sigmoid() - labels.float()) ** 2 * is_reliable).flatten()
    losses = binary_cross_entropy_with_logits(logits, labels.float(), reduction="none").flatten()
    if not hardness.sum() > 0:
        return 0 * losses.sum()
    return losses[torch.multinomial(hardness, _HARD_PAIRS, replacement=True)].mean()


def tag_similarity(labels: Tensor) -> Tensor:
    """For each pair of lesions, the square of the number of shared tags, over the number that either has."""
    shared = labels.float() @ labels.float().T
    counts = shared.diagonal()
    return shared**2 / (counts[:, None] + counts - shared).clamp(min=1)


def coarse_similarity(parts: Tensor, measures: Tensor) -> Tensor:
    """For the lesion embedding: 0 across coarse body parts, and at least 1 within one if size and place are close.

    `parts` is (lesion, part), and `measures` (lesion, measure) in units of which a half counts as close.
    """
    is_same_part = (parts[:, None] == parts).all(dim=2)
    return is_same_part * 1.5 / (1 + torch.cdist(measures, measures))


def triplet_loss(embeddings: Tensor, similarity: Tensor) -> Tensor:
    """A positive has a similarity of 1 or more to the anchor, or else the highest; a negative has less than it."""
    count, device = len(embeddings), embeddings.device
    anchors = torch.randint(count, (_TRIPLETS,), device=device)
    ranked, order = similarity.masked_fill(torch.eye(count, dtype=torch.bool, device=device), -1).sort(descending=True)
    ranked, order = ranked[anchors, :-1], order[anchors]  # Most similar first, without the anchor itself.
    near_rank = (torch.rand(_TRIPLETS, device=device) * (ranked >= 1).sum(dim=1)).long()[:, None]
    lower = (ranked < ranked.gather(1, near_rank)).sum(dim=1)
    far_rank = (count - 2 - (torch.rand(_TRIPLETS, device=device) * lower).long())[:, None]
    distances = (2 - 2 * embeddings @ embeddings.T).clamp(min=1e-8).sqrt()  # Embeddings have unit length.
    near, far = (distances[anchors, order.gather(1, rank)[:, 0]] for rank in (near_rank, far_rank))
    return (torch.relu(near - far + _TRIPLET_MARGIN) * (lower > 0)).sum() / (lower > 0).sum().clamp(min=1)


def warp_loss(logits: Tensor, labels: Tensor, is_ancestor: Tensor) -> Tensor:
    """Ranks each positive above the negatives and its own ancestors. `is_ancestor[c, d]`: d is an ancestor of c."""
    lesions, tags = labels.nonzero(as_tuple=True)
    margins = torch.relu(1 + logits[lesions] - logits[lesions, tags, None]) * (~labels[lesions] | is_ancestor[tags])
    violations = (margins > 0).sum(dim=1).clamp(min=1)
    harmonic = (1 / torch.arange(1, logits.shape[1] + 1, device=logits.device)).cumsum(dim=0)
    return (harmonic[violations - 1] / violations * margins.sum(dim=1)).sum() / max(len(tags), 1)
