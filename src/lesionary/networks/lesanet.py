"""LesaNet (Yan et al. 2019): a multiscale network with a score propagation layer and an embedding."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_max_pool2d, normalize

from lesionary.networks import tag_losses
from lesionary.networks.training import Trainable
from lesionary.sampling.regions import stage_regions

_STAGE_WIDTH = _EMBEDDING_WIDTH = 256
_TRIPLET_WEIGHT = 5


class Vgg(nn.Module):
    """VGG with batch norm. Returns the last map of each stage, at strides 1, 2, 4, 8 and 16."""

    def __init__(self, stages: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.stages, channels = nn.ModuleList(), 3
        for index, widths in enumerate(stages):
            layers: list[nn.Module] = [nn.MaxPool2d(2)] if index else []
            for width in widths:
                convolution = nn.Conv2d(channels, width, 3, padding=1, bias=False)
                nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
                layers, channels = [*layers, convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)], width
            self.stages.append(nn.Sequential(*layers))

    def forward(self, pictures: Tensor) -> list[Tensor]:
        maps = []
        for stage in self.stages:
            maps.append(pictures := stage(pictures))
        return maps


class LesaNet(Trainable):
    """Without a `trunk`, its inputs are the pooled maps of a frozen one, as (lesion, view, channel, cell)."""

    def __init__(
        self,
        trunk: Vgg | None,
        stage_channels: Sequence[int],
        *,
        views: int,
        cells: int,
        tags: int,
        propagates: bool,
        objective: Callable[..., Tensor],
        first_logit: float = 0.0,
    ) -> None:
        super().__init__()
        self.trunk, self.stage_channels, self.cells, self.objective = trunk, list(stage_channels), cells, objective
        self.dropout = nn.Dropout(0.0 if trunk else 0.5)
        self.stages = nn.ModuleList(nn.Linear(views * width * cells**2, _STAGE_WIDTH) for width in stage_channels)
        self.scores = nn.Linear(len(stage_channels) * _STAGE_WIDTH, tags)
        nn.init.zeros_(self.scores.weight)
        nn.init.constant_(self.scores.bias, first_logit)
        self.embedding = nn.Linear(len(stage_channels) * _STAGE_WIDTH, _EMBEDDING_WIDTH)
        self.propagation = nn.Linear(tags, tags).requires_grad_(propagates)
        nn.init.eye_(self.propagation.weight)
        nn.init.zeros_(self.propagation.bias)

    def forward(self, inputs: Tensor, extents_yx_px: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits s, the propagated logits s', and the embedding."""
        pooled = self._pooled(inputs, extents_yx_px) if self.trunk else inputs
        by_stage = zip(self.stages, self.dropout(pooled).split(self.stage_channels, dim=2), strict=True)
        features = torch.cat([linear(values.flatten(1)) for linear, values in by_stage], dim=1)
        logits = self.scores(features)
        return logits.float(), self.propagation(logits).float(), normalize(self.embedding(features).float())

    def _pooled(self, crops: Tensor, extents_yx_px: Tensor) -> Tensor:
        assert self.trunk is not None
        maps = self.trunk(crops.flatten(0, 1).contiguous(memory_format=torch.channels_last))
        sides, pooled = [stage.shape[-1] for stage in maps], []
        for extent, *own in zip(extents_yx_px.flatten(0, 1).tolist(), *maps, strict=True):
            regions = zip(own, stage_regions(extent, sides), strict=True)
            pooled.append(torch.cat([adaptive_max_pool2d(stage[:, *box], self.cells) for stage, box in regions]))
        return torch.stack(pooled).flatten(2).unflatten(0, crops.shape[:2])

    def outputs(self, inputs: np.ndarray, extents_yx_px: np.ndarray) -> list[np.ndarray]:
        """`forward`, from and to plain arrays."""
        given = (torch.from_numpy(one).to(self.scores.weight.device) for one in (inputs, extents_yx_px))
        return [one.detach().cpu().numpy() for one in self(*given)]

    def loss(self, *batch: Tensor) -> Tensor:
        outputs = self(*batch[:2])
        with torch.autocast(batch[0].device.type, enabled=False):  # float16 cannot tell close embeddings apart.
            return self.objective(*outputs, *batch[2:])

    def rate_factor(self, parameter_name: str) -> float:
        return 2.0 if parameter_name.endswith("bias") else 1.0


def tagging_objective(
    training_labels: np.ndarray, *, is_weighted: bool, propagates: bool, mines_hard_examples: bool, has_triplets: bool
) -> Callable[..., Tensor]:
    """WCE(s) + WCE(s') + RHEM(s) + 5·TRIPLET, or those of them that are switched on."""
    weights = torch.stack(tag_losses.label_weights(torch.as_tensor(training_labels)))
    weights = weights if is_weighted else torch.ones_like(weights)

    def loss(logits: Tensor, propagated: Tensor, embeddings: Tensor, labels: Tensor, is_reliable: Tensor) -> Tensor:
        total = tag_losses.weighted_cross_entropy(logits, labels, *weights.to(labels.device))
        if propagates:
            total = total + tag_losses.weighted_cross_entropy(propagated, labels, *weights.to(labels.device))
        if mines_hard_examples:
            total = total + tag_losses.hard_example_loss(logits, labels, is_reliable)
        if has_triplets:
            total = total + _TRIPLET_WEIGHT * tag_losses.triplet_loss(embeddings, tag_losses.tag_similarity(labels))
        return total

    return loss


def warp_objective(is_ancestor: np.ndarray) -> Callable[..., Tensor]:
    def loss(logits: Tensor, propagated: Tensor, embeddings: Tensor, labels: Tensor, is_reliable: Tensor) -> Tensor:
        # It grows with the number of tags, which cross-entropy does not; one learning rate is to suit both.
        return (
            tag_losses.warp_loss(logits, labels, torch.as_tensor(is_ancestor, device=labels.device))
            / logits.shape[1] ** 0.5
        )

    return loss


def embedding_objective(
    logits: Tensor, propagated: Tensor, embeddings: Tensor, parts: Tensor, measures: Tensor
) -> Tensor:
    return _TRIPLET_WEIGHT * tag_losses.triplet_loss(embeddings, tag_losses.coarse_similarity(parts, measures))
