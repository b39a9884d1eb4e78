"""A timm network cut short, as one map of features at a stride of 8 pixels."""

import numpy as np
import torch
from torch import nn

from lesionary.errors import LesionaryError
from lesionary.inference.weights import Backbone
from lesionary.networks.backbones import load_backbone

STRIDE_PX = 8


def channels_first(pictures: torch.Tensor) -> torch.Tensor:
    """From (picture, y, x, 3) uint8 to (picture, 3, y, x) in [0, 1]."""
    return pictures.permute(0, 3, 1, 2).float() / 255


def convolution(inputs: int, outputs: int, side: int = 1, *, is_depthwise: bool = False) -> nn.Sequential:
    groups = inputs if is_depthwise else 1
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, side, padding=side // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Pyramid(nn.Module):
    """Takes (picture, 3, y, x) in [0, 1]. `examples` are training pictures as they are read."""

    def __init__(self, backbone: Backbone, examples: np.ndarray, out_channels: int) -> None:
        super().__init__()
        self.trunk, self.standardise = load_backbone(backbone, num_classes=0)
        stages = {stage["reduction"]: index for index, stage in enumerate(getattr(self.trunk, "feature_info", ()))}
        if not {STRIDE_PX, 2 * STRIDE_PX} <= stages.keys() or not hasattr(self.trunk, "forward_intermediates"):
            raise LesionaryError(
                f"The encoder '{backbone.name}' has no features at strides of 8 and 16 pixels, which detection needs. "
                "Name a convolutional network from timm, such as resnet18."
            )
        self._stages = [stages[STRIDE_PX], stages[2 * STRIDE_PX]]
        self.trunk.prune_intermediate_layers(self._stages, prune_norm=True)
        fine, coarse = self._fix_gates(channels_first(torch.from_numpy(examples)))
        self.out_channels = out_channels
        self.from_fine, self.from_coarse = (convolution(one.shape[1], out_channels) for one in (fine, coarse))
        self.mix = nn.Sequential(
            *(convolution(out_channels, out_channels, side, is_depthwise=side > 1) for side in (5, 1, 5, 1))
        )

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        fine, coarse = self._maps(pictures)
        return self.mix(self.from_fine(fine) + nn.functional.interpolate(self.from_coarse(coarse), fine.shape[2:]))

    def _maps(self, pictures: torch.Tensor) -> list[torch.Tensor]:
        inputs = self.standardise(pictures)
        return list(self.trunk.forward_intermediates(inputs, self._stages, stop_early=True, intermediates_only=True))

    @torch.no_grad()
    def _fix_gates(self, examples: torch.Tensor) -> list[torch.Tensor]:
        """Squeeze-and-excitation gates look at a whole window, so an object's score would depend on its window.

        Their mean on the examples goes into the next layer instead, which is faster too. Returns the examples' maps.
        """
        blocks = [block for block in self.trunk.modules() if hasattr(getattr(block, "se", None), "conv_expand")]
        gates: dict[nn.Module, torch.Tensor] = {}
        for block in blocks:
            block.se.gate.register_forward_hook(lambda gate, _, output: gates.update({gate: output.mean(dim=0)}))
        maps = self.eval()._maps(examples)
        for block in blocks:
            (block.conv_pwl if hasattr(block, "conv_pwl") else block.conv_pw).weight *= gates[block.se.gate]
            block.se = nn.Identity()
        return maps
