"""From a float network to int8, which is about twice as fast for networks of plain convolutions."""

import logging
import tempfile
from pathlib import Path

import numpy as np

_TILES_AT_A_TIME = 8


def quantised(content: bytes, calibration: np.ndarray) -> bytes:
    """`calibration` holds training inputs. The last layer stays in float, so that close classes stay apart."""
    import onnx
    from onnxruntime import quantization

    network = onnx.load_from_string(content)
    starts = range(0, len(calibration), _TILES_AT_A_TIME)
    batches = ({network.graph.input[0].name: calibration[start : start + _TILES_AT_A_TIME]} for start in starts)
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "int8.onnx"

        class Reader(quantization.CalibrationDataReader):
            def get_next(self) -> dict[str, np.ndarray] | None:
                return next(batches, None)

        # It advises, through the root logger, fusing layers that the export has fused.
        silenced = logging.root.manager.disable
        logging.disable(max(silenced, logging.WARNING))
        try:
            quantization.quantize_static(
                network,
                result,
                Reader(),
                op_types_to_quantize=["Conv", "Relu", "Clip", "Add", "MaxPool", "Concat"],
                per_channel=True,
                reduce_range=True,  # With 8-bit weights, sums overflow on CPUs without VNNI.
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
            )
        finally:
            logging.disable(silenced)
        return result.read_bytes()
