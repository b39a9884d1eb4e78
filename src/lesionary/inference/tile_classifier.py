"""Runs a tile network in float or in int8, and finds out whether int8 can be trusted here."""

import time
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from lesionary.inference.onnx_network import OnnxNetwork, shared_network
from lesionary.store.cache import Cache
from lesionary.store.records import digest_of

_PIXELS_AT_A_TIME = {"cpu": 80_000, "cuda": 4_000_000}  # On a CPU, a batch should stay in its cache.
_LEAST_AGREEMENT = 0.99
_LEAST_SPEED_UP = 1.2


def logits_of(network: OnnxNetwork, rgb: np.ndarray, device: str = "cpu") -> np.ndarray:
    step = max(1, _PIXELS_AT_A_TIME[device] // rgb[0, ..., 0].size)
    return np.concatenate([network(rgb[start : start + step])[0] for start in range(0, len(rgb), step)])


@dataclass(frozen=True)
class Audit:
    """int8 beside float on a sample of one slide's tiles, on this CPU."""

    tile_count: int
    agreement: float  # Of the classes, with close calls left to float.
    speed_up: float
    close_call_logits: float

    @classmethod
    def of(cls, compared: np.ndarray) -> Self:
        """From the rows that `Comparison` gave."""
        seconds, (exact, rough) = compared[:, :2], np.split(compared[:, 2:], 2, axis=1)
        rivals = np.argsort(rough, axis=1)[:, -2:]
        errors = np.diff(np.take_along_axis(rough - exact, rivals, axis=1))
        close_call = float(np.sqrt(np.mean(errors**2)))  # Four in five changes of class have a smaller lead.
        is_close = _leads(rough) < close_call
        float_s, int8_s = seconds.mean(axis=0) + 1e-9
        agreement = float(np.mean(is_close | (exact.argmax(axis=1) == rough.argmax(axis=1))))
        return cls(len(compared), agreement, float(float_s / (int8_s + is_close.mean() * float_s)), close_call)

    @property
    def is_passed(self) -> bool:
        return self.agreement >= _LEAST_AGREEMENT and self.speed_up >= _LEAST_SPEED_UP


@dataclass(frozen=True)
class TileClassifier:
    """From tiles to probabilities. It names networks in the cache, so it is light enough to travel with each block."""

    float_sha256: str
    int8_sha256: str | None
    device: str
    audit: Audit | None = None  # int8 is used only with one that it passed.

    @property
    def uses_int8(self) -> bool:
        return bool(self.audit and self.audit.is_passed)

    @property
    def key(self) -> str:
        rough = (self.int8_sha256, self.audit.close_call_logits, _this_cpu()) if self.audit and self.uses_int8 else None
        return digest_of(self.float_sha256, self.device, rough)

    def __call__(self, rgb: np.ndarray, cache: Cache) -> np.ndarray:
        exact = shared_network(cache, self.float_sha256, self.device)
        if not (self.audit and self.uses_int8 and self.int8_sha256):
            return softmax(logits_of(exact, rgb, self.device), axis=1)
        logits = logits_of(shared_network(cache, self.int8_sha256, "cpu"), rgb)
        if (is_close := _leads(logits) < self.audit.close_call_logits).any():
            logits[is_close] = logits_of(exact, rgb[is_close])
        return softmax(logits, axis=1)


@dataclass(frozen=True)
class Comparison:
    """Gives for each tile the CPU seconds in float and in int8, and then the logits of each."""

    float_sha256: str
    int8_sha256: str

    @property
    def key(self) -> str:
        return digest_of("comparison", astuple(self), _this_cpu())

    def __call__(self, rgb: np.ndarray, cache: Cache) -> np.ndarray:
        seconds, logits = [], []
        for network in [shared_network(cache, sha256, "cpu") for sha256 in astuple(self)]:
            started = time.thread_time()
            logits.append(logits_of(network, rgb))
            seconds.append(np.full((len(rgb), 1), (time.thread_time() - started) / len(rgb)))
        return np.hstack([*seconds, *logits])


def _leads(logits: np.ndarray) -> np.ndarray:
    """Of the likeliest class over the next."""
    return np.diff(np.sort(logits, axis=1)[:, -2:])[:, 0]


def _this_cpu() -> list[str]:
    return list(np.show_config(mode="dicts")["SIMD Extensions"].get("found", ()))
