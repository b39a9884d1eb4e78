"""Frozen pretrained encoders: a picture in, the pooled activations of several depths out."""

import math

import numpy as np
import timm
import torch

from lesionary.errors import LesionaryError, missing_extra
from lesionary.inference.weights import Backbone, Weights
from lesionary.networks.backbones import Standardise, explaining_failure, load_backbone, timm_configuration
from lesionary.networks.export import to_onnx

_FLEXIBLE_PX = 96  # Lesions span few voxels: more pixels cost time and add nothing.
_LARGEST_FIXED_PX = 224
_MOST_DEPTHS = 5


class _Pooled(torch.nn.Module):
    """Early layers see edges and texture, which carry over from photographs to scans better than the last one."""

    def __init__(self, network: torch.nn.Module, standardise: Standardise) -> None:
        super().__init__()
        self.network, self.standardise = network, standardise

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return torch.cat([one.mean(dim=(2, 3) if one.ndim == 4 else 1) for one in self.maps(pictures)], dim=1)

    def maps(self, pictures: torch.Tensor) -> list[torch.Tensor]:
        """Each is (picture, channel, y, x), or (picture, token, channel)."""
        inputs = self.standardise(pictures)
        if hasattr(self.network, "forward_intermediates"):
            maps = self.network.forward_intermediates(inputs, intermediates_only=True)  # type: ignore[operator]
        elif hasattr(self.network, "pretrained_cfg"):
            return [self.last_map(inputs)]
        else:
            maps = self.network(pixel_values=inputs, output_hidden_states=True).hidden_states
        depths = np.unique(np.linspace(0, len(maps) - 1, _MOST_DEPTHS).round().astype(int))
        return [maps[depth] for depth in depths]

    def last_map(self, inputs: torch.Tensor) -> torch.Tensor:
        """Of a timm network that shows no earlier ones."""
        return self.network(inputs)[:, None]


class _Unpooled(_Pooled):
    def __init__(self, network: torch.nn.Module, standardise: Standardise, depths: int) -> None:
        super().__init__(network, standardise)
        self.depths = depths

    def forward(self, pictures: torch.Tensor) -> list[torch.Tensor]:  # type: ignore[override]
        def on_grid(tokens: torch.Tensor) -> torch.Tensor:
            side = math.isqrt(tokens.shape[1])  # Class and register tokens come before those of the patches.
            return tokens[:, -(side**2) :].transpose(1, 2).unflatten(2, (side, side))

        return [one if one.ndim == 4 else on_grid(one) for one in self.maps(pictures)[: self.depths]]

    def last_map(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.network.forward_features(inputs)  # type: ignore[operator]


def tagged_name(name: str) -> str:
    """The full name of a timm architecture's default weights: resnet18 gives resnet18.a1_in1k."""
    if not timm.is_model(name) or not (configuration := timm.get_pretrained_cfg(name)) or not configuration.tag:
        raise LesionaryError(
            f"timm has no pretrained encoder '{name}'. Give a timm name, or OWNER/NAME on Hugging Face."
        )
    return f"{name}.{configuration.tag}"


def export_encoder(weights: Weights) -> bytes:
    """The encoder as ONNX. It takes (picture, 3, side, side) in [0, 1]."""
    with explaining_failure(weights):
        network, side_px = _from_timm(weights) if weights.is_timm else _from_transformers(weights)
        return to_onnx(network, torch.zeros(2, 3, side_px, side_px))


def export_maps(weights: Weights, side_px: int, depths: int) -> bytes:
    """As `export_encoder`, but it returns the maps of the first `depths` of up to five depths, unpooled."""
    with explaining_failure(weights):
        pooled, side_px = _from_timm(weights, side_px) if weights.is_timm else _from_transformers(weights)
        return to_onnx(_Unpooled(pooled.network, pooled.standardise, depths), torch.zeros(2, 3, side_px, side_px))


def _from_timm(weights: Weights, flexible_px: int = _FLEXIBLE_PX) -> tuple[_Pooled, int]:
    known = timm_configuration(weights)[2]
    side_px = min(known["input_size"][-1], _LARGEST_FIXED_PX) if known.get("fixed_input_size") else flexible_px
    return _Pooled(
        *load_backbone(Backbone(name=weights.name, weights=weights), side_px=side_px, num_classes=0)
    ), side_px


def _from_transformers(weights: Weights) -> tuple[_Pooled, int]:
    try:
        from transformers import AutoModel
    except ImportError:
        raise LesionaryError(missing_extra(f"The encoder '{weights.name}'", "transformers")) from None
    network, loading = AutoModel.from_pretrained(
        weights.file.parent,
        local_files_only=True,
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
    )
    if missing := [key for key in loading["missing_keys"] if not key.startswith("pooler")]:
        raise ValueError(f"it lacks {missing[0]}")
    return _Pooled(network, Standardise()), min(getattr(network.config, "image_size", _FLEXIBLE_PX), _LARGEST_FIXED_PX)
