"""Reads chosen elements of a DICOM file. Names and birth dates are never among them."""

import io
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, BinaryIO, Self

import numpy as np
from pydicom import Dataset, charset, datadict, uid
from pydicom.filereader import data_element_generator, read_partial

from lesionary.errors import CaseError
from lesionary.images.dicom.files import PREAMBLE_BYTES, looks_like_dicom

CUT_SHORT = "it is cut short. Export it again."
_HEAD_BYTES = 1 << 15
_PIXEL_TAGS = frozenset({0x7FE00008, 0x7FE00009, 0x7FE00010})
_UNDEFINED_LENGTH = 0xFFFFFFFF
_END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0\0\0\0\0"
_BINARY_TYPES = {"US": "u2", "US or SS": "u2", "UL": "u4", "FD": "f8", "FL": "f4"}
_UNUSUAL_SYNTAXES = ("", uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian)


@cache
def tag_of(keyword: str) -> int:
    tag = datadict.tag_for_keyword(keyword)
    assert tag is not None, keyword
    return tag


@contextmanager
def discreetly() -> Iterator[None]:
    """Keep pydicom's warnings, logs and error texts from the user: they quote header values, names among them."""
    logger = logging.getLogger("pydicom")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except CaseError:
        raise
    except PermissionError:
        raise CaseError("permission to read it is denied.") from None
    except MemoryError:
        raise CaseError("there is not enough memory to read it. Try again with fewer --workers.") from None
    except Exception as error:  # Damaged files reach the parser's odd corners, which share no base class.
        raise CaseError(f"it is cut short or damaged ({type(error).__name__}). Export it again.") from None
    finally:
        logger.disabled = was_disabled


@dataclass(frozen=True, slots=True)
class Elements:
    """Undecoded elements by tag. Converting only what is asked for is several times faster than a Dataset."""

    by_tag: dict[int, Any]

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        return cls({int(tag): element for tag, element in dataset.items()})

    def __or__(self, other: Self) -> Self:
        return type(self)(self.by_tag | other.by_tag)

    def __contains__(self, keyword: str) -> bool:
        return tag_of(keyword) in self.by_tag

    def text(self, keyword: str) -> str:
        value = getattr(self.by_tag.get(tag_of(keyword)), "value", None) or ""
        if not isinstance(value, bytes):
            return value if isinstance(value, str) else "\\".join(value)
        if value.isascii() and b"\x1b" not in value:
            return value.decode().strip("\0 ")
        declared = self.text("SpecificCharacterSet") if keyword != "SpecificCharacterSet" else ""
        with suppress(CaseError), discreetly():
            return charset.decode_bytes(value, charset.convert_encodings(declared.split("\\")), set()).strip("\0 ")
        return value.decode("latin-1").strip("\0 ")

    def numbers(self, keyword: str) -> tuple[float, ...]:
        """Empty if the element is absent, blank or not numeric."""
        element = self.by_tag.get(tag_of(keyword))
        if element is None or element.value is None:
            return ()
        if isinstance(element.value, bytes):
            return _numbers(keyword, element.value, getattr(element, "is_little_endian", True))
        return tuple(map(float, np.atleast_1d(element.value))) if element.value != "" else ()

    def number(self, keyword: str, default: float = 0.0) -> float:
        return (self.numbers(keyword) or (default,))[0]


@lru_cache(maxsize=1024)  # The slices of a series differ in few values.
def _numbers(keyword: str, value: bytes, is_little_endian: bool) -> tuple[float, ...]:
    try:
        if kind := _BINARY_TYPES.get(datadict.dictionary_VR(keyword)):
            return tuple(np.frombuffer(value, "><"[is_little_endian] + kind).tolist())
        return tuple(map(float, value.strip(b"\0 ").replace(b",", b".").split(b"\\")))
    except ValueError:
        return ()


class _StopAtPixels:
    length: int | None = None
    _prefix_bytes = 0  # The element's own tag, type and length.

    def __call__(self, tag: int, vr: str | None, length: int) -> bool:
        if int(tag) in _PIXEL_TAGS:
            self.length, self._prefix_bytes = length, 8 if vr is None else 12
        return self.length is not None

    def bytes_present(self, file: BinaryIO, stopped_at: int) -> float | None:
        size = file.seek(0, os.SEEK_END)
        if self.length != _UNDEFINED_LENGTH:
            return None if self.length is None else min(self.length, size - stopped_at - self._prefix_bytes)
        for tail_bytes in (len(_END_OF_FRAGMENTS), 1 << 20):  # Padding or private elements may follow the pixels.
            file.seek(max(stopped_at, size - tail_bytes))
            if _END_OF_FRAGMENTS in file.read():
                return float("inf")
        return 0


@dataclass(frozen=True)
class Parsed:
    elements: Elements
    dataset: Dataset | None  # Given whenever the file is more than a plain single image.
    pixel_bytes: float | None  # How many the file really holds: infinite if compressed and whole, None if it has none.


def parse(path: str, tags: list[Any]) -> Parsed | None:
    """Read the `tags` of a header. None if the file is not DICOM."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (many files)
        head = file.read(_HEAD_BYTES)
        if not looks_like_dicom(path, head):
            return None
        with suppress(Exception):  # Whatever is unusual gets pydicom's full treatment below.
            if plain := _parse_plain_image(head, tags, file):
                return plain
    with open(path, "rb") as buffered:  # noqa: PTH123
        stop = _StopAtPixels()
        dataset = read_partial(buffered, stop, force=True)
        is_deflated = dataset.file_meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian
        pixel_bytes = stop.length if is_deflated else stop.bytes_present(buffered, buffered.tell())
        wanted = Elements({tag: dataset.get_item(tag) for tag in tags if tag in dataset})
        return Parsed(Elements.of(dataset.file_meta) | wanted, dataset, pixel_bytes)


def _parse_plain_image(head: bytes, tags: list[Any], file: BinaryIO) -> Parsed | None:
    """A series has hundreds of these, and building a Dataset for each would take longer than all else."""
    stream = io.BytesIO(head)
    stream.seek(PREAMBLE_BYTES)
    meta = data_element_generator(stream, False, True, lambda tag, *_: tag >> 16 != 2)
    elements = Elements({int(element.tag): element for element in meta})
    syntax, stop = elements.text("TransferSyntaxUID"), _StopAtPixels()
    if syntax in _UNUSUAL_SYNTAXES:
        return None
    body = data_element_generator(stream, syntax == uid.ImplicitVRLittleEndian, True, stop, specific_tags=tags)
    elements.by_tag.update((int(element.tag), element) for element in body)
    if stop.length is None or "NumberOfFrames" in elements or elements.text("Modality") == "SEG":
        return None
    return Parsed(elements, None, stop.bytes_present(file, stream.tell()))
