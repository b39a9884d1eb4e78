"""A detector of objects' centres, after Zhou et al. 2019, with boxes learnt from all cells near a centre."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from lesionary.inference.weights import Backbone
from lesionary.networks.detection.pyramid import Pyramid, channels_first
from lesionary.networks.training import Trainable

_CHANNELS = 64
_FIRST_LOGIT = -3.0  # Most cells are background.
_HEAT_WEIGHT, _BOX_WEIGHT, _CLASS_WEIGHT = 4.0, 2.0, 0.5
_FROZEN = ("conv_stem.", "bn1.", "blocks.0.", "blocks.1.", "conv1.")


class CentreNetwork(Trainable):
    def __init__(self, backbone: Backbone, examples: np.ndarray, class_count: int, object_px: float) -> None:
        super().__init__()
        self.pyramid, self.radius_px = Pyramid(backbone, examples, _CHANNELS), object_px / 2
        self.head = nn.Conv2d(_CHANNELS, 5 + class_count, 1)
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.get_parameter("bias").zero_()[0] = _FIRST_LOGIT
        # The first layers have the largest maps, so they are the dearest to train, and they have the least to learn.
        for name, parameter in self.pyramid.trunk.named_parameters():
            parameter.requires_grad = backbone.weights is None or not name.startswith(_FROZEN)
        self.to(memory_format=torch.channels_last)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        """(picture, y, x, 3) uint8 gives (picture, row, column, channel).

        The channels are the heat, the pixels from the cell's centre to the box's left, top, right and bottom, and each
        class's probability.
        """
        heat, reach, classes = self._maps(pictures)
        return torch.cat([heat.sigmoid()[..., None], reach, classes.softmax(dim=-1)], dim=-1)

    def loss(self, *batch: torch.Tensor) -> torch.Tensor:
        pictures, true_heat, is_scored, true_reach, box_weights, true_classes, class_weights = batch
        heat, reach, classes = self._maps(pictures)
        # The quality focal loss of Li et al. 2020, whose target is a smooth hill over each object.
        entropy = functional.binary_cross_entropy_with_logits(heat, true_heat, reduction="none")
        heat_loss = (entropy * (heat.sigmoid() - true_heat) ** 2 * is_scored).sum() / true_heat.sum().clamp(min=1)
        near, outward = box_weights > 0, reach.new_tensor([-1, -1, 1, 1])
        box_losses = generalized_box_iou_loss(reach[near] * outward, true_reach[near] * outward)
        class_losses = functional.cross_entropy(classes.flatten(0, 2), true_classes.flatten(), reduction="none")
        return (
            _HEAT_WEIGHT * heat_loss
            + _BOX_WEIGHT * box_losses @ box_weights[near] / box_weights.sum().clamp(min=1)
            + _CLASS_WEIGHT * class_losses @ class_weights.flatten() / class_weights.sum().clamp(min=1)
        )

    def _maps(self, pictures: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        maps = self.head(self.pyramid(channels_first(pictures))).permute(0, 2, 3, 1).float()
        return maps[..., 0], maps[..., 1:5].clamp(max=4).exp() * self.radius_px, maps[..., 5:]
