"""One level of a pyramid: a grid of stored tiles, each of which may be absent or damaged."""

import math
from abc import ABC, abstractmethod

import numpy as np
from PIL import Image

Box = tuple[int, int, int, int]  # Left, top, right and bottom; the last two are exclusive.
Colour = tuple[int, int, int]
WHITE: Colour = (255, 255, 255)


class DamagedTileError(Exception):
    """One stored tile cannot be decoded."""


class Level(ABC):
    size_px: tuple[int, int]
    tile_px: tuple[int, int]
    background: Colour = WHITE

    @abstractmethod
    def tile(self, column: int, row: int, shrink: int) -> np.ndarray | None:
        """A stored tile as (y, x, RGB), `shrink` times smaller, or None where nothing was scanned.

        `shrink` is a power of two that divides the tile's sides. Tiles at the level's edge may be whole or cut.
        """

    def read(self, box: Box, shrink: int) -> tuple[np.ndarray, list[Box]]:
        """A part of the level after `shrink` × `shrink` pixels have become one, and where in the level it is damaged.

        `box` lies inside the shrunk level. Memory follows the result's size, however much is decoded for it.
        """
        early = math.gcd(shrink, *self.tile_px)
        late = shrink // early
        if late == 1:
            return self._mosaic(box, early)
        width, height = (math.ceil(side / early) for side in self.size_px)
        left, top, right, bottom = box[0] * late, box[1] * late, min(box[2] * late, width), min(box[3] * late, height)
        step = self.tile_px[1] // early
        step *= math.ceil(late / step)
        bands, damaged = [], []
        waiting = np.empty((0, right - left, 3), np.uint8)
        for start in range(top - top % step, bottom, step):
            band, boxes = self._mosaic((left, max(start, top), right, min(start + step, bottom)), early)
            waiting = np.concatenate([waiting, band])
            ready = len(waiting) if start + step >= bottom else len(waiting) // late * late
            if ready:
                bands.append(shrunk(waiting[:ready], late))
            waiting = waiting[ready:]
            damaged += [(x0 // late, y0 // late, -(-x1 // late), -(-y1 // late)) for x0, y0, x1, y1 in boxes]
        return np.concatenate(bands), damaged

    def _mosaic(self, box: Box, shrink: int) -> tuple[np.ndarray, list[Box]]:
        left, top, right, bottom = box
        tile_width, tile_height = self.tile_px[0] // shrink, self.tile_px[1] // shrink
        rgb, damaged = np.empty((bottom - top, right - left, 3), np.uint8), []
        for y in range(top - top % tile_height, bottom, tile_height):
            for x in range(left - left % tile_width, right, tile_width):
                x0, y0, x1, y1 = max(x, left), max(y, top), min(x + tile_width, right), min(y + tile_height, bottom)
                try:
                    tile = self.tile(x // tile_width, y // tile_height, shrink)
                    if tile is not None and (tile.shape[0] < y1 - y or tile.shape[1] < x1 - x):
                        raise DamagedTileError
                except DamagedTileError:
                    tile = None
                    damaged.append((x, y, x + tile_width, y + tile_height))
                part = rgb[y0 - top : y1 - top, x0 - left : x1 - left]
                if tile is None:
                    fill(part, self.background)
                else:
                    part[:] = tile[y0 - y : y1 - y, x0 - x : x1 - x]
        return rgb, damaged


def shrunk(rgb: np.ndarray, shrink: int) -> np.ndarray:
    """The mean of each `shrink` × `shrink` pixels."""
    return rgb if shrink == 1 else np.asarray(Image.fromarray(rgb).reduce(shrink))


def fill(rgb: np.ndarray, colour: Colour) -> None:
    rgb[:] = np.full((rgb.shape[1], 3), colour, np.uint8)  # Broadcasting a row is ten times faster than a pixel.


def opaque(picture: Image.Image, background: Colour) -> Image.Image:
    """An RGB picture, in which what was transparent has the background's colour."""
    if not picture.has_transparency_data:
        return picture if picture.mode == "RGB" else picture.convert("RGB")
    rgba = picture if picture.mode == "RGBA" else picture.convert("RGBA")
    canvas = Image.new("RGB", picture.size, background)
    canvas.paste(rgba, mask=rgba)
    return canvas
