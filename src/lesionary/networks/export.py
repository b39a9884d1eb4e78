"""From torch to ONNX, which predicts without torch and outlives library versions."""

import copy
import io
import logging
import warnings

import numpy as np
import torch

_traced: dict[str, torch.onnx.ONNXProgram] = {}


def to_onnx(network: torch.nn.Module, example: torch.Tensor | np.ndarray) -> bytes:
    """Export for inputs shaped like `example`, with any batch size."""
    return _serialised(_trace(network, torch.as_tensor(example), optimize=True))


def refill_onnx(network: torch.nn.Module, example: np.ndarray, architecture: str) -> bytes:
    """As `to_onnx`, but trace each `architecture` once: tracing takes longer than training a small fold."""
    key = f"{architecture}{tuple(example.shape)}"
    if key not in _traced:
        _traced.clear()
        # Optimising would merge the weights, so that is left to ONNX Runtime.
        _traced[key] = _trace(_with_biases(network), torch.from_numpy(example), optimize=False)
    with warnings.catch_warnings(action="ignore"):  # About counters, which prediction does not use.
        _traced[key].apply_weights({name: tensor.cpu() for name, tensor in network.state_dict().items()})
    return _serialised(_traced[key])


def to_onnx_of_any_size(network: torch.nn.Module, example: np.ndarray) -> bytes:
    """Export for one picture (1, y, x, 3) of any size. torchvision's detectors are written for the tracing exporter."""
    content, any_size = io.BytesIO(), {"picture": {1: "y", 2: "x"}}
    with warnings.catch_warnings(action="ignore"):
        arguments = (torch.from_numpy(example),)
        torch.onnx.export(network, arguments, content, dynamo=False, input_names=["picture"], dynamic_axes=any_size)  # type: ignore[arg-type]
    return content.getvalue()


def _with_biases(network: torch.nn.Module) -> torch.nn.Module:
    """A copy. ONNX Runtime folds a batch norm into a convolution only if its bias is stored, not made on each call."""
    network = copy.deepcopy(network)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d) and layer.bias is None:
            layer.bias = torch.nn.Parameter(torch.zeros(layer.out_channels))
    return network


def _trace(network: torch.nn.Module, example: torch.Tensor, *, optimize: bool) -> torch.onnx.ONNXProgram:
    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    any_batch = ({0: torch.export.Dim.DYNAMIC},)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.cpu().eval(), (example,), dynamic_shapes=any_batch, optimize=optimize, verbose=False
        )
    assert program is not None
    return program


def _serialised(program: torch.onnx.ONNXProgram) -> bytes:
    model = program.model_proto
    for part in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input, *model.graph.output):
        part.ClearField("metadata_props")  # Stack traces, with this machine's paths and the user's name.
    return bytes(model.SerializeToString())
