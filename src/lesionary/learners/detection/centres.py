"""The detector of `auto`: a map of objects' centres, with a box for each peak."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np
from PIL import Image

from lesionary.features.fields import Field
from lesionary.inference.onnx_network import OnnxNetwork
from lesionary.learners.detection.base import LEAST_SCORE, Detector, DetectorLearner, DetectorScorer, Search
from lesionary.learners.detection.crops import CELL_PX, Crop, as_if_interpolated
from lesionary.learners.detection.windows import Windows, windows_with_margins

if TYPE_CHECKING:
    from lesionary.networks.training import Batch, Trainable

_SMALL_OBJECT_PX, _MEDIAN_OBJECT_PX = 32, (40, 64)
_CROP_PX, _MOST_CORE_PX = 160, 768
_SMALL_IMAGE_PIXELS = 4_000_000
_VIEWS = [(zoom, flipped_axes) for zoom in (1, 0.8) for flipped_axes in ((), (0, 1), (1,), (0,))]
_HILL_WIDTH = 0.33  # Its standard deviation, as a share of the object's radius.
_NEAR = 0.1  # Of a hill's height.
_CELLS_A_PEAK = 8


class CentreSearch(Search):
    margin_px: int
    views: int
    softens: bool = False  # Whether each window is blurred as the training crops were.

    @property
    def view_count(self) -> int:
        return self.views

    def windows(self, field: Field) -> Windows:
        return windows_with_margins(field, self.downsample(field), most_core_px=_MOST_CORE_PX, margin_px=self.margin_px)

    def look(self, network: OnnxNetwork, rgb: np.ndarray) -> np.ndarray:
        rgb = as_if_interpolated(rgb) if self.softens else rgb
        maps = np.mean([_maps_of(network, rgb, zoom, axes) for zoom, axes in _VIEWS[: self.views]], axis=0)
        # A window answers for the peaks in its core and one cell round it, so that none falls between two windows.
        first = self.margin_px // CELL_PX - 1
        around = np.lib.stride_tricks.sliding_window_view(maps, (3, 3), (0, 1))[
            first - 1 : 1 - first or None, first - 1 : 1 - first or None
        ]
        heat = around[:, :, 0, 1, 1]
        rows, columns = np.nonzero(heat >= LEAST_SCORE)
        peaks = around[rows, columns]
        order = np.flatnonzero(peaks[:, 0, 1, 1] == peaks[:, 0].max(axis=(1, 2), initial=0))
        seen = np.zeros((heat.size // _CELLS_A_PEAK + 1, 6), np.float32)
        order = order[np.argsort(-peaks[order, 0, 1, 1], kind="stable")][: len(seen)]
        peaks, cells = peaks[order], np.column_stack([columns, rows])[order] + first

        # The cells round a peak vote on its box and class.
        weights = peaks[:, :1] ** 2 / (peaks[:, :1] ** 2).sum(axis=(2, 3), keepdims=True)
        voted = (weights * peaks).sum(axis=(2, 3))
        centres = (cells + 0.5 + (weights * (np.indices((3, 3))[::-1] - 1)).sum(axis=(2, 3))) * CELL_PX
        classes = voted[:, 5 : 5 + len(self.classes)]  # The rest is the chance of a look-alike.
        seen[: len(peaks)] = np.column_stack(
            [centres - voted[:, 1:3], centres + voted[:, 3:5], peaks[:, 0, 1, 1] * classes.sum(1), classes.argmax(1)]
        )
        return seen


def _maps_of(network: OnnxNetwork, rgb: np.ndarray, zoom: float, axes: tuple[int, ...]) -> np.ndarray:
    """The maps of one view, brought back to the window's own cells."""
    if zoom != 1:
        size = [16 * round(zoom * side / 16) for side in rgb.shape[1::-1]]
        maps = _maps_of(network, np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.HAMMING)), 1, axes)
        maps[..., 1:5] *= np.tile(np.divide(rgb.shape[1::-1], size), 2)
        cells = [side // CELL_PX for side in rgb.shape[1::-1]]
        planes = [Image.fromarray(one).resize(cells, Image.Resampling.BICUBIC) for one in np.moveaxis(maps, 2, 0)]
        return np.dstack(list(map(np.asarray, planes))).clip(0)
    maps = network(np.flip(rgb, axes)[None])[0][0]
    channels = list(range(maps.shape[2]))
    for axis in axes:
        channels[2 - axis], channels[4 - axis] = 4 - axis, 2 - axis
    return np.flip(maps, axes)[..., channels]


class CentreDetector(Detector):
    search: CentreSearch


class CentreScorer(DetectorScorer):
    kind: Literal["centres"] = "centres"
    detectors: Mapping[str, CentreDetector]


class CentreLearner(DetectorLearner):
    scorer_type = CentreScorer
    object_px: float | None
    views: int | None

    def _search(self, sides: np.ndarray, classes: tuple[str, ...], fields: Sequence[Field]) -> tuple[Search, int]:
        small, median, large = np.percentile(np.sqrt(sides.prod(axis=1)), [10, 50, 95])
        pixel_size = median / (self.object_px or np.clip(_SMALL_OBJECT_PX * median / small, *_MEDIAN_OBJECT_PX))
        own_size = np.median([field.reading.mpp or 1 for field in fields])
        level_size = own_size * 2 ** round(math.log2(pixel_size / own_size))
        if not self.object_px and not fields[0].reading.is_plain and abs(math.log(level_size / pixel_size)) < 0.1:
            pixel_size = level_size  # A pyramid has these pixels ready.
        most_pixels = max(math.prod(one.reading.size_px) * ((one.reading.mpp or 1) / pixel_size) ** 2 for one in fields)
        views = self.views or (len(_VIEWS) if most_pixels < _SMALL_IMAGE_PIXELS else 1)
        search = CentreSearch(
            pixel_size=pixel_size,
            object_size=median,
            classes=classes,
            margin_px=16 * int(np.clip(math.ceil(large / pixel_size / 32) + 1, 3, 12)),
            views=views,
            softens=views == 1,  # Averaging over views removes false objects too.
        )
        return search, max(_CROP_PX, 32 * round(2.5 * median / pixel_size / 32))

    def _builder(self, search: Search, examples: np.ndarray, class_count: int) -> Callable[[], "Trainable"]:
        from lesionary.networks.detection.centres import CentreNetwork

        return partial(CentreNetwork, self.backbone, examples, class_count, search.object_size / search.pixel_size)

    def _batch(self, crops: Sequence[Crop], class_count: int) -> "Batch":
        return tuple(map(np.stack, zip(*((crop.rgb, *_targets(crop, class_count)) for crop in crops), strict=True)))


def _targets(crop: Crop, class_count: int) -> tuple[np.ndarray, ...]:
    """The arguments of the network's loss that follow the picture."""
    shape, boxes, is_scored = crop.is_scored.shape, crop.boxes, crop.is_scored.copy()
    cells = (np.moveaxis(np.indices(shape)[::-1], 0, -1) + 0.5) * CELL_PX
    heat, highest, box_weights, class_weights = np.zeros((4, *shape), np.float32)
    reach, classes = np.ones((*shape, 4), np.float32), np.zeros(shape, np.int64)
    for corners, centre, sides, index in zip(boxes.corners, boxes.centres, boxes.sides, boxes.classes, strict=True):
        spread = np.maximum(_HILL_WIDTH * sides / 2, CELL_PX / 2)
        hill = np.exp(-(((cells - centre) / spread) ** 2).sum(axis=-1) / 2)
        if not ((centre >= 0) & (centre <= len(crop.rgb))).all():
            is_scored[(hill > _NEAR / 2) & (highest < _NEAR)] = False
            continue
        hill /= hill.max()
        is_own = (hill > highest) & (hill > _NEAR)
        highest, is_object = np.maximum(highest, hill), index < class_count
        heat = np.maximum(heat, hill * is_object, dtype=np.float32)
        is_scored[is_own], classes[is_own] = True, index
        class_weights[is_own] = hill[is_own] / hill[hill > _NEAR].sum()
        box_weights[is_own] = class_weights[is_own] * is_object
        reach[is_own] = np.hstack([cells[is_own] - corners[:2], corners[2:] - cells[is_own]])
    return heat, is_scored, reach, box_weights, classes, class_weights
