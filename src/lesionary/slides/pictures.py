"""Plain pictures, which are decoded whole when first read."""

import warnings
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from lesionary.errors import CaseError, reading
from lesionary.slides.formats import MAX_PIXELS
from lesionary.slides.levels import Level, opaque, shrunk

_TILE_PX = 1024
_TURNED = (5, 6, 7, 8)  # The EXIF orientations that swap width and height.


class PictureLevel(Level):
    tile_px = (_TILE_PX, _TILE_PX)

    def __init__(self, path: Path) -> None:
        self._path = path
        with opened_picture(path) as stored:
            if stored.mode in {"I", "F"} or stored.mode.startswith("I;"):
                raise CaseError("its grey values have more than 8 bits. Save it with 8 bits a channel.")
            # Asking a PNG for EXIF data that its header does not hold would decode it.
            self._has_exif = "exif" in stored.info
            is_turned = self._has_exif and stored.getexif().get(ExifTags.Base.Orientation) in _TURNED
            self.size_px = (stored.height, stored.width) if is_turned else stored.size

    @cached_property
    def _rgb(self) -> np.ndarray:
        with reading(self._path), opened_picture(self._path) as stored:
            return np.asarray(opaque(ImageOps.exif_transpose(stored) if self._has_exif else stored, self.background))

    def tile(self, column: int, row: int, shrink: int) -> np.ndarray:
        x, y = column * _TILE_PX, row * _TILE_PX
        return shrunk(self._rgb[y : y + _TILE_PX, x : x + _TILE_PX], shrink)


def opened_picture(path: Path, if_too_large: str = "Save it as a tiled TIFF, which may be of any size.") -> Image.Image:
    """Only its header has been read. `if_too_large` is the advice for one past the limit."""
    too_large = CaseError(f"it has more than {MAX_PIXELS:,} pixels. {if_too_large}")
    try:
        with warnings.catch_warnings(action="ignore"):
            stored = Image.open(path)
    except Image.DecompressionBombError:
        raise too_large from None
    if stored.width * stored.height > MAX_PIXELS:
        stored.close()
        raise too_large
    return stored
