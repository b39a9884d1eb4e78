"""A 3D DenseNet that keeps its map of evidence."""

import torch
from torch import nn


class _DenseLayer(nn.Module):
    def __init__(self, width: int, growth: int) -> None:
        super().__init__()
        self.new = nn.Sequential(nn.BatchNorm3d(width), nn.ReLU(inplace=True), nn.Conv3d(width, growth, 3, padding=1))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.cat([features, self.new(features)], dim=1)


class DenseNet3d(nn.Sequential):
    """Takes (case, channel, z, y, x) and returns a coarser (case, output, z, y, x).

    The mean of that map is the usual linear layer on the global average pool; the map is the class activation map.
    """

    def __init__(self, channels: int, outputs: int, *, is_small: bool) -> None:
        growth, depths = (8, (2, 4, 4)) if is_small else (12, (4, 4, 4))
        width = growth if is_small else 2 * growth
        layers: list[nn.Module] = [nn.Conv3d(channels, width, 3, 2 if is_small else 1, padding=1)]
        for block, depth in enumerate(depths, start=1):
            layers += [_DenseLayer(width + growth * index, growth) for index in range(depth)]
            width += growth * depth
            layers += [nn.BatchNorm3d(width), nn.ReLU(inplace=True)]
            if block < len(depths):
                # Pooling first gives the same result as the usual order, for an eighth of the work.
                narrower = width if is_small else width // 2
                layers += [nn.AvgPool3d(2), nn.Conv3d(width, narrower, 1)]
                width = narrower
        super().__init__(*layers, nn.Conv3d(width, outputs, 1))
