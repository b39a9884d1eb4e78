"""The state of a training after an epoch, as safetensors."""

import safetensors.torch
import torch

from lesionary.networks.schedule import TrainingCurve

Tensors = dict[str, torch.Tensor]


def checkpoint_of(
    network: torch.nn.Module, optimiser: torch.optim.Optimizer, best: Tensors, curve: TrainingCurve
) -> bytes:
    parts = {"now": network.state_dict(), "best": best, **optimiser.state_dict()["state"]}
    tensors = {f"{part}/{name}": tensor.cpu().contiguous() for part in parts for name, tensor in parts[part].items()}
    tensors["curve/json"] = torch.tensor(list(curve.model_dump_json().encode()), dtype=torch.uint8)
    return safetensors.torch.save(tensors)


def resume(
    checkpoint: bytes | None, network: torch.nn.Module, optimiser: torch.optim.Optimizer
) -> tuple[TrainingCurve, Tensors]:
    """Put the network and the optimiser back as they were; return the curve so far and the best weights."""
    if checkpoint is None:
        return TrainingCurve(), {}
    parts: dict[str, Tensors] = {}
    for path, tensor in safetensors.torch.load(checkpoint).items():
        part, name = path.split("/")
        parts.setdefault(part, {})[name] = tensor
    network.load_state_dict(parts["now"])
    moments = {int(part): state for part, state in parts.items() if part.isdecimal()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
    # The fused optimiser walks a parameter and its moments in memory order, so they must be laid out alike.
    for parameter, state in optimiser.state.items():
        state.update({name: torch.empty_like(parameter).copy_(state[name]) for name in state.keys() - {"step"}})
    return TrainingCurve.model_validate_json(bytes(parts["curve"]["json"].tolist())), parts["best"]
