"""A pretrained network that tells the class of a tile."""

import itertools

import safetensors.torch
import torch
import torchvision
from torch import nn

from lesionary.inference.weights import Backbone
from lesionary.networks.backbones import Standardise, explaining_failure, load_backbone
from lesionary.networks.training import Trainable

_MIXED_CHANNELS = 384
_SCRATCH_CHANNELS = (3, 16, 32, 64, 64)
_DROPOUT = 0.2


class TileNetwork(Trainable):
    """Takes (tile, y, x, RGB) as bytes, and gives logits.

    With `most_stride`, the backbone ends at its last stage of that stride. The later stages know objects, which tissue
    does not have, and cost a third of the time. The first `frozen_share` of the backbone's layers does not learn.
    """

    def __init__(
        self,
        backbone: Backbone | None,
        class_count: int,
        side_px: int,
        most_stride: int | None,
        frozen_share: float,
    ) -> None:
        super().__init__()
        self.body, standardise = _body(backbone, side_px, most_stride)
        # One mean and spread for all channels: ONNX Runtime is slow to apply three to interleaved pixels.
        self.mean, self.spread = (255 * standardise.get_buffer(name).mean().item() for name in ("mean", "std"))
        with torch.no_grad():
            example = self.eval()._features(torch.zeros(1, side_px, side_px, 3, dtype=torch.uint8))
        width, pooling = example.shape[1], []
        if example.ndim == 4:
            mixing = nn.Conv2d(width, _MIXED_CHANNELS, 1, bias=False), nn.BatchNorm2d(_MIXED_CHANNELS), nn.ReLU()
            width, pooling = _MIXED_CHANNELS, [*mixing, nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        self.head = nn.Sequential(*pooling, nn.Dropout(_DROPOUT), nn.Linear(width, class_count))
        layers = [layer for layer in self.body.modules() if list(layer.parameters(recurse=False))]
        self._frozen = layers[: round(frozen_share * len(layers))]
        for parameter in (one for layer in self._frozen for one in layer.parameters(recurse=False)):
            parameter.requires_grad = False
        self.to(memory_format=torch.channels_last)

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        return self.head(self._features(rgb))

    def loss(self, *batch: torch.Tensor) -> torch.Tensor:
        """`targets` holds the weight of each class in each tile's cross-entropy."""
        rgb, targets = batch
        return -(targets * self(rgb).log_softmax(dim=1)).sum(dim=1).mean()

    def _features(self, rgb: torch.Tensor) -> torch.Tensor:
        features = self.body((rgb.permute(0, 3, 1, 2).float() - self.mean) * (1 / self.spread))
        return features[-1] if isinstance(features, list) else features


def _body(backbone: Backbone | None, side_px: int, most_stride: int | None) -> tuple[nn.Module, Standardise]:
    if backbone is None:
        blocks = [
            nn.Sequential(nn.Conv2d(narrow, wide, 3, 2, 1, bias=False), nn.BatchNorm2d(wide), nn.ReLU())
            for narrow, wide in itertools.pairwise(_SCRATCH_CHANNELS)
        ]
        return nn.Sequential(*blocks), Standardise()
    if backbone.name == "googlenet":
        return _googlenet(backbone), Standardise({"mean": (0.5,) * 3, "std": (0.5,) * 3})
    network, standardise = load_backbone(backbone, side_px=side_px, num_classes=0)
    strides = [stage["reduction"] for stage in getattr(network, "feature_info", None) or ()]
    if most_stride is None or not strides or not min(strides) <= most_stride < max(strides):
        return network, standardise
    last = max(index for index, stride in enumerate(strides) if stride <= most_stride)
    return _Shortened(network, last), standardise


class _Shortened(nn.Module):
    def __init__(self, network: nn.Module, last_stage: int) -> None:
        super().__init__()
        self.network, self.stage = network, [last_stage]
        network.prune_intermediate_layers(self.stage)  # type: ignore[operator]

    def forward(self, pictures: torch.Tensor) -> list[torch.Tensor]:
        return self.network.forward_intermediates(pictures, indices=self.stage, intermediates_only=True)  # type: ignore[operator]


def _googlenet(backbone: Backbone) -> nn.Module:
    """torchvision's, since timm has none."""
    assert backbone.weights is not None
    network = torchvision.models.googlenet(aux_logits=False, init_weights=False, dropout=0)
    network.fc = nn.Identity()
    with explaining_failure(backbone.weights):
        stored = safetensors.torch.load_file(backbone.weights.file)
        network.load_state_dict({name: one for name, one in stored.items() if not name.startswith(("aux", "fc."))})
    return network
