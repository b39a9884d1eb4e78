"""Decodes a TIFF page's tiles or strips directly, which is several times faster than through OpenSlide."""

import math
from functools import lru_cache

import numpy as np
import simplejpeg
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffPage

from lesionary.errors import CaseError
from lesionary.slides.formats import MAX_PIXELS
from lesionary.slides.levels import DamagedTileError, Level, opaque, shrunk

_KEPT_STRIP_BYTES = 32_000_000
_UNCOMPRESSED_TILE_PX = 512
_MOST_JPEG_SHRINK = 8
_JPEG_START = b"\xff\xd8"
_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"  # Says that a JPEG's channels are not YCbCr.


def level_of(page: TiffPage) -> Level:
    is_jpeg = page.compression == COMPRESSION.JPEG
    colours = (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK, *[PHOTOMETRIC.YCBCR] * is_jpeg)
    channels = (1, 2) if page.photometric == PHOTOMETRIC.MINISBLACK else (3, 4)
    if page.dtype != np.uint8 or page.bitspersample != 8:
        raise CaseError(f"its channels have {page.bitspersample} bits. Export it as 8-bit RGB.")
    if page.photometric not in colours or page.samplesperpixel not in channels or page.imagedepth > 1:
        kind = getattr(page.photometric, "name", page.photometric)
        raise CaseError(f"its pixels are {kind} with {page.samplesperpixel} channels. Export it as 8-bit RGB.")
    if page.compression not in TIFF.DECOMPRESSORS:
        kind = getattr(page.compression, "name", page.compression)
        raise CaseError(f"its compression ({kind}) cannot be decoded. Export it with JPEG, Deflate or LZW.")
    is_interleaved = page.planarconfig == PLANARCONFIG.CONTIG
    if page.is_final and is_interleaved and not page.is_tiled:
        return _UncompressedLevel(page)
    return _JpegLevel(page) if is_jpeg and is_interleaved and page.samplesperpixel == 3 else _TiffLevel(page)


class _TiffLevel(Level):
    def __init__(self, page: TiffPage) -> None:
        self._page = page
        self.size_px = page.imagewidth, page.imagelength
        self.tile_px = (page.tilewidth, page.tilelength) if page.is_tiled else (page.imagewidth, page.rowsperstrip)
        self._columns, self._rows = (-(-side // step) for side, step in zip(self.size_px, self.tile_px, strict=True))
        tile_pixels = self.tile_px[0] * self.tile_px[1]
        if tile_pixels > MAX_PIXELS:
            raise CaseError(f"it is compressed in pieces of more than {MAX_PIXELS:,} pixels. Save it as a tiled TIFF.")
        # A strip spans the slide, so blocks that lie side by side need the same ones.
        kept = 0 if page.is_tiled else max(_KEPT_STRIP_BYTES // (3 * tile_pixels), 1)
        self._kept_strip = lru_cache(kept)(self._decoded)

    def tile(self, column: int, row: int, shrink: int) -> np.ndarray | None:
        decode = self._kept_strip if shrink <= _MOST_JPEG_SHRINK else self._decoded  # An overview passes a strip once.
        try:
            return decode(row * self._columns + column, shrink)
        except (ValueError, RuntimeError, IndexError):  # Every codec's own error is one of the first two.
            raise DamagedTileError from None

    def _stored(self, index: int) -> bytes | None:
        if not (count := self._page.databytecounts[index]):
            return None
        file, offset = self._page.parent.filehandle, self._page.dataoffsets[index]
        if offset + count > file.size:
            raise DamagedTileError
        file.seek(offset)
        return file.read(count)

    def _decoded(self, index: int, shrink: int) -> np.ndarray | None:
        page, planes = self._page, []
        for plane in range(page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1):
            place = plane * self._columns * self._rows + index
            values, _, _ = page.decode(self._stored(place), place, jpegtables=page.jpegtables)
            if values is None:
                return None
            planes.append(values[0])
        width, height = self._filled_px(index)
        values = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)
        return shrunk(_as_rgb(values[:height, :width], page, self), shrink)

    def _filled_px(self, index: int) -> tuple[int, int]:
        """A tile's width and height without its padding, which may be black and must not enter a mean."""
        row, column = divmod(index, self._columns)
        (width, height), (tile_width, tile_height) = self.size_px, self.tile_px
        return min(tile_width, width - column * tile_width), min(tile_height, height - row * tile_height)


class _JpegLevel(_TiffLevel):
    """Shrinks while it decodes, and takes corrupt data for an error, where most decoders fill in grey."""

    def _decoded(self, index: int, shrink: int) -> np.ndarray | None:
        if (stored := self._stored(index)) is None:
            return None
        if not stored.startswith(_JPEG_START):
            raise DamagedTileError
        marker = _RGB_MARKER if self._page.photometric == PHOTOMETRIC.RGB else b""
        jpeg = b"".join([_JPEG_START, marker, (self._page.jpegtables or b"")[2:-2], stored[2:]])
        height, width, _, _ = simplejpeg.decode_jpeg_header(jpeg)
        if width > self.tile_px[0] + 16 or height > self.tile_px[1] + 16:
            raise DamagedTileError
        filled_width, filled_height = self._filled_px(index)
        early = math.gcd(shrink, _MOST_JPEG_SHRINK, filled_width, filled_height)
        early = early if min(width, height) >= _MOST_JPEG_SHRINK else 1  # Else several factors give one size.
        rgb = simplejpeg.decode_jpeg(jpeg, min_width=-(-width // early), min_height=-(-height // early), strict=True)
        return shrunk(rgb[: filled_height // early, : filled_width // early], shrink // early)


class _UncompressedLevel(Level):
    """Such a page may be one strip of any size, from which any part can be taken."""

    tile_px = (_UNCOMPRESSED_TILE_PX, _UNCOMPRESSED_TILE_PX)

    def __init__(self, page: TiffPage) -> None:
        self._page = page
        self.size_px = page.imagewidth, page.imagelength

    def tile(self, column: int, row: int, shrink: int) -> np.ndarray:
        page, file = self._page, self._page.parent.filehandle
        x, y = column * _UNCOMPRESSED_TILE_PX, row * _UNCOMPRESSED_TILE_PX
        width, height = (
            min(_UNCOMPRESSED_TILE_PX, page.imagewidth - x),
            min(_UNCOMPRESSED_TILE_PX, page.imagelength - y),
        )
        lines = []
        for line in range(y, y + height):
            file.seek(page.dataoffsets[0] + (line * page.imagewidth + x) * page.samplesperpixel)
            lines.append(file.read(width * page.samplesperpixel))
        if len(lines[-1]) < width * page.samplesperpixel:
            raise DamagedTileError
        values = np.frombuffer(b"".join(lines), np.uint8).reshape(height, width, -1)
        return shrunk(_as_rgb(values, page, self), shrink)


def _as_rgb(values: np.ndarray, page: TiffPage, level: Level) -> np.ndarray:
    """From (y, x, channel) of grey or RGB, either of which may be followed by one more channel."""
    height, width, channels = values.shape
    if channels == 3:
        return values
    extra = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
    if channels == 4:
        mode = {EXTRASAMPLE.ASSOCALPHA: "RGBa", EXTRASAMPLE.UNASSALPHA: "RGBA"}.get(EXTRASAMPLE(extra), "RGBX")
    else:
        mode = "L" if channels == 1 else "LA"
    return np.asarray(opaque(Image.frombytes(mode, (width, height), values.tobytes()), level.background))
