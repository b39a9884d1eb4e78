"""Frozen values with arrays in them, saved as JSON and safetensors rather than pickle."""

import hashlib
import json
from typing import Annotated, Any, Self

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

Arrays = dict[str, np.ndarray]
_FIELDS = "fields.json"


def _find_array(value: object, info: ValidationInfo) -> np.ndarray:
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, str) and info.context and value in info.context:
        array: np.ndarray = info.context[value]
        return array
    raise ValueError("an array is missing")


def _set_array_aside(array: np.ndarray, info: SerializationInfo) -> str:
    arrays = info.context
    assert arrays is not None, "Records with arrays are dumped with split()."
    name = f"array_{len(arrays)}"
    arrays[name] = np.array(array, order="C", copy=None)
    return name


Array = Annotated[np.ndarray, PlainValidator(_find_array), PlainSerializer(_set_array_aside, when_used="json")]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants", defer_build=True)

    def split(self, *, exclude_unset: bool = False) -> tuple[dict[str, Any], Arrays]:
        """Return the fields as plain data, with each array replaced by its name in the second part."""
        arrays: Arrays = {}
        return self.model_dump(mode="json", context=arrays, exclude_unset=exclude_unset), arrays

    @classmethod
    def join(cls, fields: object, arrays: Arrays) -> Self:
        return cls.model_validate(fields, context=arrays)

    def to_bytes(self, *, exclude_unset: bool = False) -> bytes:
        fields, arrays = self.split(exclude_unset=exclude_unset)
        return safetensors.numpy.save({**arrays, _FIELDS: np.frombuffer(json.dumps(fields).encode(), np.uint8)})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = safetensors.numpy.load(content)
        return cls.join(json.loads(arrays.pop(_FIELDS).tobytes()), arrays)

    @property
    def key(self) -> str:
        """A hash of the content."""
        return hashlib.sha256(self.to_bytes()).hexdigest()


def digest_of(*parts: object) -> str:
    """Hash plain data: a key for the cache, or the identity of a run."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def array_digest(array: np.ndarray) -> str:
    """Also of an array of objects, each of which is an array or has a key: rows of unequal size."""
    if array.dtype == object:
        return digest_of([array_digest(row) if isinstance(row, np.ndarray) else row.key for row in array])
    return f"{array.dtype}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"
