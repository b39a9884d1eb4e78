"""From a float network to int8, which is about twice as fast for networks of plain convolutions."""

import logging
import tempfile
from pathlib import Path

import numpy as np

_TILES_AT_A_TIME = 8


def quantised(content: bytes, calibration: np.ndarray) -> bytes:
    """`calibration` holds training inputs. The last layer stays in float, so that close classes stay apart."""
    import onnxruntime
    from onnxruntime import quantization

    with tempfile.TemporaryDirectory() as folder:
        fused, result = Path(folder) / "fused.onnx", Path(folder) / "int8.onnx"
        options = onnxruntime.SessionOptions()  # Folds each batch norm into its convolution.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.log_severity_level = str(fused), 3
        name = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"]).get_inputs()[0].name
        batches = (
            {name: calibration[start : start + _TILES_AT_A_TIME]}
            for start in range(0, len(calibration), _TILES_AT_A_TIME)
        )

        class Reader(quantization.CalibrationDataReader):
            def get_next(self) -> dict[str, np.ndarray] | None:
                return next(batches, None)

        logging.disable(logging.WARNING)  # It advises, through the root logger, the fusing that was just done.
        try:
            quantization.quantize_static(
                fused,
                result,
                Reader(),
                op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool", "Concat"],
                per_channel=True,
                reduce_range=True,  # With 8-bit weights, sums overflow on CPUs without VNNI.
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
            )
        finally:
            logging.disable(logging.NOTSET)
        return result.read_bytes()
