"""An ONNX network. Each call runs on the one thread that makes it, or on a GPU."""

import hashlib
import os
import threading
from functools import lru_cache

import numpy as np

from lesionary.errors import LesionaryError
from lesionary.store.cache import Cache

_CUDA = "CUDAExecutionProvider"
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
        providers = [_CUDA] * (device == "cuda") + ["CPUExecutionProvider"]
        try:
            self._session = onnxruntime.InferenceSession(content, options, providers=providers)
        except Exception as error:  # Its exceptions share no base class.
            raise LesionaryError(f"ONNX Runtime cannot load the network ({error}). Try upgrading it.") from None
        self._input = self._session.get_inputs()[0]

    @property
    def input_shape(self) -> list[int]:
        return list(self._input.shape)

    def __call__(self, batch: np.ndarray) -> list[np.ndarray]:
        dtype = np.uint8 if self._input.type == "tensor(uint8)" else np.float32
        return list(self._session.run(None, {self._input.name: np.ascontiguousarray(batch, dtype)}))


def prediction_device(asked: str) -> str:
    """Where ONNX networks run, given --device."""
    import onnxruntime

    if asked != "cpu" and _CUDA in onnxruntime.get_available_providers():
        return "cuda"
    if asked == "cuda":
        raise LesionaryError(
            "--device cuda needs ONNX Runtime's GPU build. Run: pip uninstall onnxruntime; pip install onnxruntime-gpu"
        )
    return "cpu"


def share_network(content: bytes, cache: Cache) -> str:
    """Put a network where workers find it, and return its hash."""
    sha256 = hashlib.sha256(content).hexdigest()
    if cache.read(sha256) is None:
        cache.write(sha256, content)
    return sha256


def shared_content(cache: Cache, sha256: str) -> bytes:
    content = cache.read(sha256)
    if content is None:
        raise LesionaryError("The network left the cache during the run. Run the command again.")
    return content


def shared_network(cache: Cache, sha256: str, device: str = "cpu") -> OnnxNetwork:
    """Loaded once in each process."""
    with _loading:
        return _loaded(cache, sha256, device)


@lru_cache(maxsize=3)
def _loaded(cache: Cache, sha256: str, device: str) -> OnnxNetwork:
    return OnnxNetwork(shared_content(cache, sha256), device)
