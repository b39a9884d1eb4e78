"""Frozen pretrained encoders: a picture in, the pooled activations of several depths out."""

import json
import logging

import numpy as np
import timm
import torch

from lesionary.errors import LesionaryError
from lesionary.inference.weights import HOW_TO_SUPPLY, Weights
from lesionary.networks.export import to_onnx

_FLEXIBLE_PX = 96  # Lesions span few voxels: more pixels cost time and add nothing.
_LARGEST_FIXED_PX = 224
_MOST_DEPTHS = 5
_IMAGENET: dict[str, tuple[float, ...]] = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


class _Pooled(torch.nn.Module):
    """Early layers see edges and texture, which carry over from photographs to scans better than the last one."""

    def __init__(self, network: torch.nn.Module, statistics: dict[str, tuple[float, ...]]) -> None:
        super().__init__()
        self.network = network
        self.mean, self.std = (torch.tensor(statistics[name]).reshape(1, -1, 1, 1) for name in ("mean", "std"))

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        inputs = (pictures - self.mean) / self.std
        if hasattr(self.network, "forward_intermediates"):
            maps = self.network.forward_intermediates(inputs, intermediates_only=True)  # type: ignore[operator]
        elif hasattr(self.network, "pretrained_cfg"):
            return torch.as_tensor(self.network(inputs))
        else:
            maps = self.network(pixel_values=inputs, output_hidden_states=True).hidden_states
        depths = np.unique(np.linspace(0, len(maps) - 1, _MOST_DEPTHS).round().astype(int))
        return torch.cat([maps[depth].mean(dim=(2, 3) if maps[depth].ndim == 4 else 1) for depth in depths], dim=1)


def tagged_name(name: str) -> str:
    """The full name of a timm architecture's default weights: resnet18 gives resnet18.a1_in1k."""
    if not timm.is_model(name) or not (configuration := timm.get_pretrained_cfg(name)) or not configuration.tag:
        raise LesionaryError(
            f"timm has no pretrained encoder '{name}'. Give a timm name, or OWNER/NAME on Hugging Face."
        )
    return f"{name}.{configuration.tag}"


def export_encoder(weights: Weights) -> bytes:
    """The encoder as ONNX. It takes (picture, 3, side, side) in [0, 1]."""
    logging.getLogger("timm").setLevel(logging.ERROR)
    try:
        network, side_px = _from_timm(weights) if weights.is_timm else _from_transformers(weights)
        return to_onnx(network, torch.zeros(2, 3, side_px, side_px))
    except LesionaryError:
        raise
    except Exception as error:  # Third-party architectures fail in their own ways.
        raise LesionaryError(
            f"{weights.file} cannot be used as the weights of '{weights.name}' ({str(error).strip()[:200]}). "
            f"Name the right architecture with --set encoder=NAME. {HOW_TO_SUPPLY.format(name=weights.name)}"
        ) from None


def _from_timm(weights: Weights) -> tuple[_Pooled, int]:
    if weights.config:
        config = json.loads(weights.config.read_bytes())
        name, arguments = config["architecture"], config.get("model_args", {})
        known = config.get("pretrained_cfg", config)
    else:
        name, arguments = weights.name.removeprefix("timm/"), {}
        known = timm.get_pretrained_cfg(name, allow_unregistered=False).to_dict()
    side_px = _FLEXIBLE_PX
    if known.get("fixed_input_size"):
        side_px = min(known["input_size"][-1], _LARGEST_FIXED_PX)
        if side_px < known["input_size"][-1]:
            arguments["img_size"] = side_px
    # timm loads strictly here, so a file for another architecture cannot leave random layers behind.
    overlay = {"file": str(weights.file), "custom_load": False}
    network = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **arguments | {"num_classes": 0})
    return _Pooled(network, _IMAGENET | known), side_px


def _from_transformers(weights: Weights) -> tuple[_Pooled, int]:
    try:
        from transformers import AutoModel
    except ImportError:
        raise LesionaryError(
            f"'{weights.name}' is a transformers model. In lesionary's folder, run: pip install \".[transformers]\""
        ) from None
    network, loading = AutoModel.from_pretrained(
        weights.file.parent,
        local_files_only=True,
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
    )
    if missing := [key for key in loading["missing_keys"] if not key.startswith("pooler")]:
        raise ValueError(f"it lacks {missing[0]}")
    return _Pooled(network, _IMAGENET), min(getattr(network.config, "image_size", _FLEXIBLE_PX), _LARGEST_FIXED_PX)
