"""Trains a network within int8's limits, so that it computes nearly the same in int8 as in float.

Pretrained networks have a few activations a hundred times the usual size. An 8-bit range that spans those leaves
the rest with two or three levels, and a quarter of the classes then change.
"""

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parametrize

_WEIGHT_LEVELS = 64  # On each side of zero, as in `inference.quantising`.
_CLIPPED_SHARE = 0.001


class _Rounded(nn.Module):
    """A grid for each filter, which survives the folding of a batch norm. Gradients pass as if nothing were rounded."""

    def forward(self, weights: torch.Tensor) -> torch.Tensor:
        plain = weights.detach()
        step = plain.abs().amax(dim=(1, 2, 3), keepdim=True).clamp(min=1e-12) / _WEIGHT_LEVELS
        return weights + ((plain / step).round() * step - plain)


def limit_to_int8(network: nn.Module, example: np.ndarray) -> None:
    """Round the convolutions' weights, and clip activations to what they mostly are on the example."""
    limits: dict[nn.Module, list[float]] = {}

    def measure(layer: nn.Module, _: object, values: torch.Tensor) -> torch.Tensor:
        low, high = np.quantile(values.numpy().ravel("K")[::7], [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE]).tolist()
        limits[layer] = [min(low, 0), max(high, 1e-3)]
        return values.clamp(*limits[layer])

    hooks = [one.register_forward_hook(measure) for one in network.modules() if type(one) in (nn.BatchNorm2d, nn.ReLU)]
    with torch.no_grad():
        network(torch.from_numpy(example))
    for hook in hooks:
        hook.remove()
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, nn.Conv2d):
                parametrize.register_parametrization(layer, "weight", _Rounded())
            elif layer in limits:
                clip = nn.Hardtanh(limits[layer][0], limits[layer][1])
                setattr(parent, name, clip if isinstance(layer, nn.ReLU) else nn.Sequential(layer, clip))


def settle_weights(network: nn.Module) -> None:
    """Once training is over, keep the rounded weights alone."""
    for layer in list(network.modules()):
        if parametrize.is_parametrized(layer):
            parametrize.remove_parametrizations(layer, "weight")
