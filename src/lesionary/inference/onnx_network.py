"""An ONNX network on one thread."""

import numpy as np

from lesionary.errors import LesionaryError


class OnnxNetwork:
    def __init__(self, content: bytes) -> None:
        import onnxruntime  # Only methods with a network pay for loading it.

        onnxruntime.disable_telemetry_events()  # The environment variable does not cover Windows.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # Its exceptions share no base class.
            raise LesionaryError(f"ONNX Runtime cannot load the network ({error}). Try upgrading it.") from None
        self._input = self._session.get_inputs()[0]

    @property
    def input_shape(self) -> list[int]:
        return list(self._input.shape)

    def __call__(self, batch: np.ndarray) -> list[np.ndarray]:
        return list(self._session.run(None, {self._input.name: np.ascontiguousarray(batch, np.float32)}))
