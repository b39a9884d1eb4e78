"""From torch to ONNX, which predicts without torch and outlives library versions."""

import logging
import warnings

import torch


def to_onnx(network: torch.nn.Module, example: torch.Tensor) -> bytes:
    """Export for inputs shaped like `example`, with any batch size."""
    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.cpu().eval(), (example,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},), verbose=False
        )
    assert program is not None
    model = program.model_proto
    for part in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input, *model.graph.output):
        part.ClearField("metadata_props")  # Stack traces, with this machine's paths and the user's name.
    return bytes(model.SerializeToString())
