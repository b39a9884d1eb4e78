"""Training windows, drawn at random from annotated fields."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageFilter

from lesionary.boxes.overlap import Boxes
from lesionary.features.fields import Field
from lesionary.sampling.stains import restained
from lesionary.store.records import Record

if TYPE_CHECKING:
    from lesionary.slides.slide import Slide

CELL_PX = 8
_BLOCK_PX = 256
_MOST_BLOCKS = 1500  # 300 MB.
_CROPS_A_RUN = 4
_WHITE = 255
_OUTWARD = np.array([-1, -1, 1, 1])
# The weights of bilinear interpolation, averaged over all shifts by a fraction of a pixel.
_MEAN_INTERPOLATION = ImageFilter.Kernel((3, 3), np.outer([1, 6, 1], [1, 6, 1]).ravel().tolist())


class Augmentation(Record):
    """The defaults are the paper's: windows on objects, and flips."""

    on_objects: float = 1.0  # The share of windows that lie on a drawn object. The others lie anywhere.
    jitter: float = 0.25  # Of the window's side.
    zoom: float = 0.0  # The logarithm of the largest factor.
    turns: bool = False
    restains: bool = False
    cuts: bool = False  # Makes the objects that a picture's edge cuts through less rare.


@dataclass(frozen=True)
class Crop:
    rgb: np.ndarray
    boxes: Boxes  # In its pixels. They may overhang.
    is_scored: np.ndarray  # For each cell of `CELL_PX`: whether an object there would have been annotated.


class Cropper:
    def __init__(
        self,
        fields: Sequence[Field],
        drawn: Sequence[Boxes],
        downsamples: Sequence[float],
        side_px: int,
        augmentation: Augmentation,
    ) -> None:
        self._fields, self._drawn, self._side_px, self._augmentation = fields, drawn, side_px, augmentation
        self._downsamples = downsamples
        self._has_many_stains = len({field.stain for field in fields}) > 1
        self._objects = np.concatenate([_owned(row, boxes.centres) for row, boxes in enumerate(drawn)])
        self._places = np.concatenate([_owned(row, self._lattice(row)) for row in range(len(fields))])
        blocks = sum(one.searched.area / (_BLOCK_PX * step) ** 2 for one, step in zip(fields, downsamples, strict=True))
        self._fits_in_memory = blocks < _MOST_BLOCKS
        self._block = lru_cache(_MOST_BLOCKS)(self._read_block)
        self._open: tuple[str, Slide] | None = None

    def close(self) -> None:
        if self._open:
            self._open[1].close()
            self._open = None

    def draw(self, count: int, rng: np.random.Generator) -> list[Crop]:
        """If the fields do not fit in memory, runs of crops come from one, since opening its file is what costs."""
        crops: list[Crop] = []
        while len(crops) < count:
            anchors = self._objects if rng.random() < self._augmentation.on_objects else self._places
            row, *anchor_px = anchors[rng.integers(len(anchors))]
            crops.append(self._crop(int(row), anchor_px, rng))
            own = anchors[slice(*np.searchsorted(anchors[:, 0], [row, row + 1]))]
            for _ in range(0 if self._fits_in_memory else min(_CROPS_A_RUN - 1, count - len(crops))):
                crops.append(self._crop(int(row), own[rng.integers(len(own)), 1:].tolist(), rng))
        return crops

    def _crop(self, row: int, anchor_px: list[float], rng: np.random.Generator) -> Crop:
        side, how = self._side_px, self._augmentation
        field, drawn, downsample = self._fields[row], self._drawn[row], self._downsamples[row]
        centre = np.divide(anchor_px, downsample) + rng.uniform(-how.jitter, how.jitter, 2) * side
        warp = self._warp(rng)
        unwarp = np.linalg.inv(warp)

        rgb = self._warped_pixels(row, centre.round(), unwarp)
        # A turned box would swell, so it stands for the ellipse within it.
        centres = (drawn.centres / downsample - centre.round()) @ warp.T + side / 2
        radii = np.sqrt((drawn.sides / downsample / 2) ** 2 @ warp.T**2)
        is_near = (np.abs(centres - side / 2) < side / 2 + radii).all(axis=1)
        boxes = drawn.at(np.tile(centres, 2) + np.tile(radii, 2) * _OUTWARD).take(is_near)

        cells = (np.moveaxis(np.indices((side // CELL_PX,) * 2)[::-1], 0, -1) + 0.5) * CELL_PX - side / 2
        cells_px = (cells @ unwarp.T + centre.round()) * downsample
        is_scored = field.holds(cells_px) | ((cells_px < 0) | (cells_px > field.reading.size_px)).any(axis=-1)
        if how.restains:
            rgb = self._restained(rgb, rng)
        if how.cuts and field.reading.is_plain and rng.random() < 0.5:
            boxes = _cut(rgb, boxes, rng)
        return Crop(rgb, boxes, is_scored)

    def _lattice(self, row: int) -> np.ndarray:
        """Points spread evenly over what is searched, as (point, xy)."""
        import shapely

        searched, step_px = self._fields[row].searched, self._downsamples[row] * self._side_px / 2
        if searched.is_empty:
            return np.empty((0, 2))
        low, high = np.reshape(searched.bounds, (2, 2))
        counts = np.clip((high - low) // step_px, 1, 300).astype(int)
        points = low + (np.indices(counts).reshape(2, -1).T + 0.5) * (high - low) / counts
        inside = points[shapely.intersects_xy(searched, points)]
        return inside if len(inside) else shapely.get_coordinates(searched.representative_point())

    def _warp(self, rng: np.random.Generator) -> np.ndarray:
        how = self._augmentation
        stretch = rng.uniform(-how.zoom, how.zoom) / 4 * np.array([1, -1])
        scaling = np.diag(np.exp(rng.uniform(-how.zoom, how.zoom) + stretch) * rng.choice([-1, 1], 2))
        angle = how.turns * math.pi / 2 * (rng.random() if rng.random() < 0.5 else rng.integers(2))
        return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) @ scaling

    def _warped_pixels(self, row: int, centre: np.ndarray, unwarp: np.ndarray) -> np.ndarray:
        reach = np.abs(unwarp).sum(axis=1) * self._side_px / 2 + 1
        first, last = (((centre + sign * reach) // _BLOCK_PX).astype(int).tolist() for sign in (-1, 1))
        size_px = np.divide(self._fields[row].reading.size_px, self._downsamples[row])
        low = np.floor(centre - reach).astype(int)
        source = Image.new("RGB", np.ceil(2 * reach + 1).astype(int).tolist(), (_WHITE,) * 3)
        for x in range(max(first[0], 0), min(last[0], int(size_px[0] // _BLOCK_PX)) + 1):
            for y in range(max(first[1], 0), min(last[1], int(size_px[1] // _BLOCK_PX)) + 1):
                source.paste(self._block(row, x, y), (x * _BLOCK_PX - int(low[0]), y * _BLOCK_PX - int(low[1])))
        offset = centre - low - unwarp.sum(axis=1) * self._side_px / 2
        matrix = np.column_stack([unwarp, offset]).ravel().tolist()
        return np.array(
            source.transform((self._side_px,) * 2, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
        )

    def _read_block(self, row: int, x: int, y: int) -> Image.Image:
        reading = self._fields[row].reading
        if self._open is None or self._open[0] != reading.key:
            self.close()
            self._open = reading.key, reading.open()
        corner = x * _BLOCK_PX, y * _BLOCK_PX
        return Image.fromarray(self._open[1].read(*corner, _BLOCK_PX, _BLOCK_PX, downsample=self._downsamples[row]).rgb)

    def _restained(self, rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Colour may be what tells an object apart, so it is scrambled only if it differs among the stains anyway."""
        changed = restained(rgb[None], rng, hue_spread=0.1 if self._has_many_stains else 0.04)[0]
        if self._has_many_stains and rng.random() < 0.3:
            changed = changed[..., rng.permutation(3)]
        lit = (changed * np.float32(rng.uniform(0.7, 1.3) if self._has_many_stains else 1)).clip(0, _WHITE)
        is_padding = (rgb[..., :1] & rgb[..., 1:2] & rgb[..., 2:]) == _WHITE
        return np.where(is_padding, rgb, lit.astype(np.uint8))


def as_if_interpolated(rgb: np.ndarray) -> np.ndarray:
    """As blurred as a turned or zoomed crop. A network that saw only those finds false objects in sharper pixels."""
    return np.asarray(Image.fromarray(rgb).filter(_MEAN_INTERPOLATION))


def _owned(row: int, points: np.ndarray) -> np.ndarray:
    return np.column_stack([np.full(len(points), row), points])


def _cut(rgb: np.ndarray, boxes: Boxes, rng: np.random.Generator) -> Boxes:
    """Whiten all beyond a line, and return what is left of the boxes' ellipses.

    Only some lines aim at a box, or else an edge would itself be a sign of an object.
    """
    side, axis, outward = len(rgb), rng.integers(2), rng.choice([-1, 1])
    centres, radii = boxes.centres, boxes.sides / 2
    line = side * (0.5 + outward * rng.uniform(0.1, 0.4))
    if len(boxes) and rng.random() < 0.5:
        chosen = rng.integers(len(boxes))
        line = centres[chosen, axis] + outward * rng.uniform(-0.45, 0.5) * radii[chosen, axis]
    if not -0.2 < (line / side - 0.5) * outward < 0.4:
        return boxes
    rgb.swapaxes(0, 1 - axis)[(np.arange(side) + 0.5 - line) * outward > 0] = _WHITE
    depth = np.clip((line - centres[:, axis]) * outward / radii[:, axis], -1, 1)  # 1 leaves a box whole.
    centres[:, axis] += outward * radii[:, axis] * (depth - 1) / 2
    radii[:, axis] *= (depth + 1) / 2
    radii[:, 1 - axis] *= np.sqrt(1 - np.minimum(depth, 0) ** 2)
    return boxes.at(np.hstack([centres - radii, centres + radii])).take(depth > -0.6)
