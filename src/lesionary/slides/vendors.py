"""Slides that are read through OpenSlide."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np
import openslide
from PIL import ImageColor

from lesionary.errors import CaseError
from lesionary.slides.levels import DamagedTileError, Level, opaque
from lesionary.slides.scale import VENDOR, RecordedScale
from lesionary.slides.slide import Slide

_USUAL_TILE_PX = 512
_TILE_RANGE_PX = range(8, 4097)


class _Handle:
    """After one error OpenSlide fails every read, so the file is opened again."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.opened = openslide.OpenSlide(path)

    def reopen(self) -> None:
        self.opened.close()
        self.opened = openslide.OpenSlide(self._path)

    def close(self) -> None:
        self.opened.close()


class _VendorLevel(Level):
    """OpenSlide interpolates a coarse level by where a read begins. Reading on a fixed grid keeps pixels the same."""

    def __init__(self, handle: _Handle, index: int) -> None:
        self._handle, self._index = handle, index
        properties = handle.opened.properties
        self.size_px = handle.opened.level_dimensions[index]
        self._downsample = handle.opened.level_downsamples[index]
        width, height = (
            int(properties.get(f"openslide.level[{index}].tile-{side}", 0)) for side in ("width", "height")
        )
        is_usable = width in _TILE_RANGE_PX and height in _TILE_RANGE_PX
        self.tile_px = (width, height) if is_usable else (_USUAL_TILE_PX, _USUAL_TILE_PX)
        red, green, blue, *_ = ImageColor.getrgb("#" + properties.get("openslide.background-color", "FFFFFF"))
        self.background = red, green, blue

    def tile(self, column: int, row: int, shrink: int) -> np.ndarray:
        x, y = column * self.tile_px[0], row * self.tile_px[1]
        size = min(self.tile_px[0], self.size_px[0] - x), min(self.tile_px[1], self.size_px[1] - y)
        corner = math.ceil(x * self._downsample), math.ceil(y * self._downsample)
        try:
            rgba = self._handle.opened.read_region(corner, self._index, size)
        except openslide.OpenSlideError:
            self._handle.reopen()
            raise DamagedTileError from None
        return np.asarray(opaque(rgba, self.background).reduce(shrink))


def vendor_of(path: Path) -> str | None:
    return openslide.OpenSlide.detect_format(path)


def open_with_openslide(path: Path) -> tuple[Slide, list[RecordedScale]]:
    try:
        handle = _Handle(path)
    except openslide.OpenSlideUnsupportedFormatError:
        raise CaseError(
            "it is not a slide that OpenSlide reads, or it is cut short. Export it again, as SVS, DICOM or tiled TIFF."
        ) from None
    properties, recorded = handle.opened.properties, []
    with suppress(KeyError, ValueError):
        recorded.append(
            RecordedScale(VENDOR, float(properties["openslide.mpp-x"]), float(properties["openslide.mpp-y"]))
        )
    slide = Slide(
        levels=[_VendorLevel(handle, index) for index in range(handle.opened.level_count)],
        scanned_from_px=(int(properties.get("openslide.bounds-x", 0)), int(properties.get("openslide.bounds-y", 0))),
        close=handle.close,
    )
    return slide, recorded
