"""timm networks with their pretrained weights, read from a local file."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import timm
import torch

from lesionary.errors import LesionaryError
from lesionary.inference.weights import HOW_TO_SUPPLY, Backbone, Weights

_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


class Standardise(torch.nn.Module):
    """From (picture, 3, y, x) in [0, 1] to what a network was pretrained on."""

    def __init__(self, statistics: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        for name, usual in _IMAGENET.items():
            values = (statistics or {}).get(name, usual)
            self.register_buffer(name, torch.tensor(values).reshape(1, -1, 1, 1), persistent=False)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return (pictures - self.get_buffer("mean")) / self.get_buffer("std")


def load_backbone(backbone: Backbone, *, side_px: int | None = None, **arguments: Any) -> tuple[Any, Standardise]:
    """`arguments` go to timm.create_model. `side_px` resizes an architecture whose input is fixed."""
    logging.getLogger("timm").setLevel(logging.ERROR)
    if backbone.weights is None:
        return timm.create_model(backbone.name, **arguments), Standardise()
    with explaining_failure(backbone.weights):
        name, own_arguments, known = timm_configuration(backbone.weights)
        if side_px and known.get("fixed_input_size"):
            arguments["img_size"] = side_px
        # timm loads strictly here, so a file for another architecture cannot leave random layers behind.
        overlay = {"file": str(backbone.weights.file), "custom_load": False}
        network = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **own_arguments | arguments)
    return network, Standardise(known)


def timm_configuration(weights: Weights) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The architecture, its arguments, and what is known of its pretraining."""
    if weights.config:
        config = json.loads(weights.config.read_bytes())
        return config["architecture"], config.get("model_args", {}), config.get("pretrained_cfg", config)
    name = weights.name.removeprefix("timm/")
    return name, {}, timm.get_pretrained_cfg(name, allow_unregistered=False).to_dict()


@contextmanager
def explaining_failure(weights: Weights) -> Iterator[None]:
    try:
        yield
    except LesionaryError:
        raise
    except Exception as error:  # Third-party architectures fail in their own ways.
        raise LesionaryError(
            f"{weights.file} cannot be used as the weights of '{weights.name}' ({str(error).strip()[:200]}). "
            f"Name the right architecture with --set encoder=NAME. {HOW_TO_SUPPLY.format(name=weights.name)}"
        ) from None
