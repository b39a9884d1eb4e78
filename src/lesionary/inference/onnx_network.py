"""An ONNX network. Each call runs on the one thread that makes it, or on a GPU."""

import hashlib
import os
import threading
from contextlib import redirect_stdout
from functools import lru_cache

import numpy as np

from lesionary.errors import LesionaryError
from lesionary.store.cache import Cache

_CUDA = "CUDAExecutionProvider"
# Batches and windows vary in size. By default, each new size would time every algorithm and double the memory held.
_CUDA_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC", "arena_extend_strategy": "kSameAsRequested"}
_PROBE = '<ir_version: 9, opset_import: ["": 18]> probe (float[1] x) => (float[1] y) { y = Relu(x) }'
_loading = threading.Lock()


class OnnxNetwork:
    def __init__(self, content: bytes, device: str = "cpu") -> None:
        import onnxruntime  # Only methods with a network pay for loading it.

        onnxruntime.disable_telemetry_events()  # The environment variable does not cover Windows.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        # A network may name files that hold its weights. Ours never do, and a stranger's must not reach the user's.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
        providers: list[str | tuple[str, dict[str, str]]] = ["CPUExecutionProvider"]
        if device == "cuda":
            _load_cuda_libraries()
            providers.insert(0, (_CUDA, _CUDA_OPTIONS))
        try:
            self._session = onnxruntime.InferenceSession(content, options, providers=providers)
        except Exception as error:  # Its exceptions share no base class.
            raise LesionaryError(f"ONNX Runtime cannot load the network ({error}). Try upgrading it.") from None
        self._input = self._session.get_inputs()[0]
        self.is_on_gpu = _CUDA in self._session.get_providers()

    @property
    def input_shape(self) -> list[int]:
        return list(self._input.shape)

    def __call__(self, batch: np.ndarray) -> list[np.ndarray]:
        dtype = np.uint8 if self._input.type == "tensor(uint8)" else np.float32
        try:
            return list(self._session.run(None, {self._input.name: np.ascontiguousarray(batch, dtype)}))
        except Exception as error:
            if not self.is_on_gpu:
                raise
            raise LesionaryError(
                f"ONNX Runtime failed on the GPU ({str(error)[-200:]}). If it lacks memory, use fewer --workers; "
                "otherwise use --device cpu."
            ) from None


@lru_cache
def _load_cuda_libraries() -> None:
    """pip puts them where ONNX Runtime looks only if it is told to, or if torch was loaded first."""
    import onnxruntime

    with redirect_stdout(None):
        onnxruntime.preload_dlls()


def prediction_device(asked: str) -> str:
    """Where ONNX networks run, given --device."""
    import onnxruntime

    if asked == "cpu":
        return "cpu"
    if _CUDA not in onnxruntime.get_available_providers():
        lacking = "ONNX Runtime's GPU build. Run: pip uninstall onnxruntime; pip install onnxruntime-gpu"
    else:
        import onnx.parser

        # The GPU build offers CUDA with no GPU or libraries for it too, and then falls back to the CPU.
        with redirect_stdout(None):
            if OnnxNetwork(onnx.parser.parse_model(_PROBE).SerializeToString(), "cuda").is_on_gpu:
                return "cuda"
        lacking = "a GPU, and the CUDA and cuDNN that onnxruntime-gpu was built for. Check those, or use --device cpu."
    if asked == "cuda":
        raise LesionaryError(f"--device cuda needs {lacking}")
    return "cpu"


def share_network(content: bytes, cache: Cache) -> str:
    """Put a network where workers find it, and return its hash."""
    sha256 = hashlib.sha256(content).hexdigest()
    if cache.read(sha256) is None:
        cache.write(sha256, content)
    return sha256


def shared_network(cache: Cache, sha256: str, device: str = "cpu") -> OnnxNetwork:
    """Loaded once in each process."""
    with _loading:
        return _loaded(cache, sha256, device)


@lru_cache(maxsize=3)
def _loaded(cache: Cache, sha256: str, device: str) -> OnnxNetwork:
    return OnnxNetwork(cache.require(sha256, "The network"), device)
