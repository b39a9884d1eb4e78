"""A 3D DenseNet that keeps its map of evidence."""

import torch
from torch import nn


def _activated(width: int) -> list[nn.Module]:
    return [nn.BatchNorm3d(width), nn.ReLU(inplace=True)]


class _DenseLayer(nn.Module):
    def __init__(self, width: int, growth: int) -> None:
        super().__init__()
        self.new = nn.Sequential(*_activated(width), nn.Conv3d(width, growth, 3, padding=1))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.cat([features, self.new(features)], dim=1)


class DenseNet3d(nn.Sequential):
    """Takes (case, channel, z, y, x) and returns a coarser (case, output, z, y, x).

    The mean of that map is the usual linear layer on the global average pool; the map is the class activation map.
    """

    def __init__(self, channels: int, outputs: int, *, is_small: bool) -> None:
        growth, depths = (8, (1, 3, 4)) if is_small else (12, (4, 4, 4))
        width = growth if is_small else 2 * growth
        layers: list[nn.Module] = [nn.Conv3d(channels, width, 3, 2 if is_small else 1, padding=1)]
        for block, depth in enumerate(depths, start=1):
            layers += [_DenseLayer(width + growth * index, growth) for index in range(depth)]
            width += growth * depth
            if block == len(depths):
                layers += [*_activated(width), nn.Conv3d(width, outputs, 1)]
            elif is_small:
                layers.append(nn.MaxPool3d(2))  # Few filters need no compression, and a maximum keeps small nodules.
            else:
                layers += [*_activated(width), nn.Conv3d(width, width // 2, 1), nn.AvgPool3d(2)]
                width //= 2
        super().__init__(*layers)
