"""Small networks that classify one slice or one voxel's patch (Zhang et al. 2019)."""

import itertools

import torch
from torch import nn

from lesionary.networks.training import Trainable

_HIDDEN, _DROPOUT = 64, 0.5


class SampleClassifier(Trainable):
    def __init__(self, layers: list[nn.Module], width: int, class_count: int) -> None:
        super().__init__()
        head = nn.Flatten(), nn.Linear(width, _HIDDEN), nn.ReLU(), nn.Dropout(_DROPOUT), nn.Linear(_HIDDEN, class_count)
        self.layers = nn.Sequential(*layers, *head).to(memory_format=torch.channels_last)

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        """Class probabilities."""
        return torch.softmax(self.layers(samples), dim=1)

    def loss(self, *batch: torch.Tensor) -> torch.Tensor:
        """L = −mean_i w_i·ln p_i(y_i)."""
        samples, labels, weights = batch
        logits = self.layers(samples.contiguous(memory_format=torch.channels_last))
        return (weights * nn.functional.cross_entropy(logits, labels, reduction="none")).mean()


def _blocks(widths: tuple[int, ...], kernel: tuple[int, int], first_stride: int = 1) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for before, after in itertools.pairwise(widths):
        convolution = nn.Conv2d(before, after, kernel, 1 if layers else first_stride, (kernel[0] // 2, 1), bias=False)
        # Pooling before the ReLU gives the same result for a fraction of the work.
        layers += [convolution, nn.BatchNorm2d(after), nn.MaxPool2d((min(kernel[0], 2), 2)), nn.ReLU()]
    return layers


def slice_network(channels: int, class_count: int, *, is_small: bool) -> SampleClassifier:
    """Takes (slice, channel, y, x)."""
    filters = (16, 32, 64) if is_small else (32, 64, 128)
    layers = [*_blocks((channels, *filters), (3, 3), first_stride=2 if is_small else 1), nn.AdaptiveAvgPool2d(1)]
    return SampleClassifier(layers, filters[-1], class_count)


def voxel_network(channels: int, length: int, class_count: int, *, is_small: bool) -> SampleClassifier:
    """Takes (voxel, channel, 1, length). The convolutions are 1-D; a height of 1 lets them use the fast 2-D kernels."""
    filters = (16, 32) if is_small else (32, 64)
    return SampleClassifier(_blocks((channels, *filters), (1, 3)), filters[-1] * (length // 4), class_count)
