"""Decodes single frames."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pydicom
from pydicom import pixels, uid

from lesionary.errors import CaseError
from lesionary.images.dicom import jpeg_plugin
from lesionary.images.dicom.elements import discreetly
from lesionary.images.dicom.headers import Frame

_INSTALL = "pip install imagecodecs pyjpegls pylibjpeg pylibjpeg-openjpeg"
_LONGEST_RUN = 32  # Frames that are decoded in one visit to a file.


def require_decoder(frame: Frame) -> None:
    _plugin(frame)


def stored_values(frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    """Each frame's (y, x) values as the file holds them."""
    for _, neighbours in groupby(frames, key=lambda frame: frame.path):
        of_file = list(neighbours)
        for start in range(0, len(of_file), _LONGEST_RUN):
            try:
                with discreetly():
                    decoded = _decode(of_file[start : start + _LONGEST_RUN])
            except CaseError as error:
                raise CaseError(f"the pixels of {of_file[0].file_name} cannot be read: {error}") from None
            yield from decoded


def measured_values(frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    """Each frame with its own slope and intercept applied, and with NaN for the padding that a CT declares."""
    for frame, stored in zip(frames, stored_values(frames), strict=True):
        elements = frame.elements
        values = stored.astype(np.float32)
        values *= np.float32(elements.number("RescaleSlope") or 1)
        values += np.float32(elements.number("RescaleIntercept"))
        if (ends := frame.sum_of_black_and_white) is not None:
            values = np.float32(ends) - values
        # MR scanners declare 0 as padding although tissue can have that value too.
        if elements.text("Modality") == "CT" and (declared := elements.numbers("PixelPaddingValue")):
            padding = np.array(declared + elements.numbers("PixelPaddingRangeLimit"), np.int64).astype(stored.dtype)
            values[(stored >= padding.min()) & (stored <= padding.max())] = np.nan
        yield values


def _decode(frames: list[Frame]) -> list[np.ndarray]:
    first, places = frames[0], [frame.place for frame in frames]
    syntax = first.elements.text("TransferSyntaxUID")
    if syntax in ("", uid.DeflatedExplicitVRLittleEndian):  # pydicom cannot seek in these.
        dataset = pydicom.dcmread(first.path, force=True)
        is_implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
        if dataset.BitsAllocated == 1:
            return [_unpacked(dataset.PixelData, frame) for frame in frames]
        return list(pixels.iter_pixels(dataset, indices=places))
    if first.elements.number("BitsAllocated") == 1 and not uid.UID(syntax).is_compressed:
        with open(first.path, "rb") as file:  # noqa: PTH123 (the path is text)
            pydicom.dcmread(file, force=True, stop_before_pixels=True, specific_tags=["Rows"])
            file.seek(8 if syntax == uid.ImplicitVRLittleEndian else 12, 1)  # The element's own tag and length.
            packed = np.memmap(file, np.uint8, "r", file.tell())
            return [_unpacked(packed.data, frame) for frame in frames]
    return list(pixels.iter_pixels(first.path, indices=places, decoding_plugin=_plugin(first)))


def _unpacked(packed: bytes | memoryview, frame: Frame) -> np.ndarray:
    """One-bit frames follow each other with no padding, so one can start in the middle of a byte."""
    count = frame.shape_yx[0] * frame.shape_yx[1]
    start, skipped = divmod(frame.place * count, 8)
    bits = np.unpackbits(np.frombuffer(packed[start : start + count // 8 + 2], np.uint8), bitorder="little")
    return bits[skipped : skipped + count].reshape(frame.shape_yx)


def _plugin(frame: Frame) -> str:
    syntax = uid.UID(frame.elements.text("TransferSyntaxUID"))
    if not syntax or syntax in uid.UncompressedTransferSyntaxes:
        return ""
    try:
        jpeg_plugin.register(syntax)
        plugins = pixels.get_decoder(syntax).available_plugins
    except NotImplementedError:
        raise CaseError(f"no decoder exists for its compression, {syntax.name}. Export it uncompressed.") from None
    if not plugins:
        raise CaseError(f"its pixels are compressed as {syntax.name}, and no decoder is installed. Run: {_INSTALL}")
    # Left to itself pydicom prefers GDCM, if that is installed, which can end the process on damaged data.
    return next((name for name in (jpeg_plugin.NAME, "pyjpegls", "pylibjpeg", "pydicom") if name in plugins), "")
