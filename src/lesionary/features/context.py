"""Features of the wide view around a lesion. They keep its layout, since left and right are tags too."""

from typing import ClassVar, Literal

import numpy as np
from scipy import ndimage

from lesionary.features.base import EncoderFeaturiser, Features, Featuriser
from lesionary.features.embedding import DENSE_WINDOW_HU
from lesionary.images.context import SIDE_PX
from lesionary.images.intensity import SOFT_TISSUE_WINDOW_HU, WINDOW, to_unit_range
from lesionary.images.lesion import Context, Lesion
from lesionary.inference.onnx_network import shared_network
from lesionary.sampling.crops import cut_crop
from lesionary.sampling.regions import box_mean, pool_grid, region_maxima
from lesionary.store.cache import Cache

GRID_CELLS = 3
_LAYOUT_CELLS, _LAYOUT_LEVELS = 5, 9
_LAYOUT_LEVELS_HU = (-1000, -700, -100, -20, 30, 70, 130, 250, 700)  # Air, lung, fat, water, …, bone.
_ZONES = ((0, 0.3), (0, 0.6), (0.6, 1), (0.9, 1.5))  # From the centre, where the box's sides are at 1.
_LEAST_ZONED_PX = 6  # Every zone then has a pixel.
_PAPER_WINDOW_HU, _PAPER_MEAN = (-1024, 3071), 50 / 255


def _context(view: Lesion) -> Context:
    assert view.context is not None
    return view.context


class Layout(Featuriser):
    """How much of each grey level lies in each cell of a grid, and where the lesion is in its slice."""

    kind: Literal["layout"] = "layout"
    version: Literal[1] = 1
    seconds_per_case: ClassVar[float] = 0.002

    def measure(self, views: list[Lesion], cache: Cache) -> Features:
        parts = []
        for view in views:
            steps, context = np.arange(_LAYOUT_LEVELS), _context(view)
            levels = _LAYOUT_LEVELS_HU if view.modality == "CT" else np.linspace(*WINDOW[view.modality], len(steps))
            shares = np.maximum(1 - np.abs(np.interp(context.values[1], levels, steps) - steps[:, None, None]), 0)
            # The place is rounded, because in centred crops only noise would be left of it.
            parts += [np.sqrt(pool_grid(shares, _LAYOUT_CELLS, np.mean)).ravel(), np.round(context.place_yx, 1)]
        return Features(values=np.concatenate(parts).astype(np.float32))


class Zones(Featuriser):
    """The box's size, and the grey levels and edges in rings around its centre: few, and blind to the outline."""

    kind: Literal["zones"] = "zones"
    version: Literal[1] = 1
    seconds_per_case: ClassVar[float] = 0.002

    def measure(self, views: list[Lesion], cache: Cache) -> Features:
        features = []
        for context in map(_context, views):
            height, width = extents = np.array(context.extent_yx_px)
            rows, columns = 2 * (np.arange(SIDE_PX) - (SIDE_PX - 1) / 2) / np.maximum(extents, _LEAST_ZONED_PX)[:, None]
            reach, smooth = np.hypot(rows[:, None], columns), ndimage.gaussian_filter(context.values[1], 1)
            edges = ndimage.gaussian_gradient_magnitude(context.values[1], 1)
            zones = [(reach >= inner) & (reach < outer) for inner, outer in _ZONES]
            features += [*np.log([height, width, height * width, extents.max() / extents.min()])]
            for zone in zones:
                features += [*np.percentile(smooth[zone], [5, 25, 50, 75, 95]), smooth[zone].std(), edges[zone].mean()]
            features.append(smooth[zones[1]].mean() - np.median(smooth[zones[-1]]))
        return Features(values=np.array(features, np.float32))


class BoxMeasures(Featuriser):
    """(view, [extent, place], [y, x])."""

    kind: Literal["box measures"] = "box measures"
    version: Literal[1] = 1

    def measure(self, views: list[Lesion], cache: Cache) -> Features:
        return Features(values=np.array([[one.extent_yx_px, one.place_yx] for one in map(_context, views)]))


class ContextCrop(Featuriser):
    """(view, slice, y, x), scaled as by Yan et al. 2019."""

    kind: Literal["context crop"] = "context crop"
    version: Literal[1] = 1

    def measure(self, views: list[Lesion], cache: Cache) -> Features:
        crops = [
            to_unit_range(_context(view).values, _PAPER_WINDOW_HU if view.modality == "CT" else WINDOW[view.modality])
            for view in views
        ]
        return Features(values=(np.stack(crops) - _PAPER_MEAN).astype(np.float16))


class _Encoded(EncoderFeaturiser):
    version: Literal[1] = 1
    seconds_per_case: ClassVar[float] = 0.025

    def maps(self, view: Lesion, cache: Cache) -> list[np.ndarray]:
        """The encoder's channels are the key slice in three windows for CT, and otherwise the three slices."""
        network, slices = shared_network(cache, self.network_sha256), _context(view).values
        if (side_px := network.input_shape[-1]) != SIDE_PX:
            centre = np.full(2, (SIDE_PX - 1) / 2)
            slices = np.stack([cut_crop(plane, (1, 1), centre, SIDE_PX, side_px) for plane in slices])
        picture = to_unit_range(slices, WINDOW[view.modality])
        if view.modality == "CT":
            windows = WINDOW["CT"], SOFT_TISSUE_WINDOW_HU, DENSE_WINDOW_HU
            picture = np.stack([to_unit_range(slices[1], window) for window in windows])
        return [stage[0] for stage in network(picture[None])]


class ContextEmbedding(_Encoded):
    """(view, channel of any stage, region): the means over the whole view, the box, and the cells of a grid."""

    kind: Literal["context embedding"] = "context embedding"

    def measure(self, views: list[Lesion], cache: Cache) -> Features:
        def means(stage: np.ndarray, context: Context) -> np.ndarray:
            whole, boxed = (box_mean(stage, extents) for extents in ((SIDE_PX, SIDE_PX), context.extent_yx_px))
            return np.column_stack([whole, boxed, pool_grid(stage, GRID_CELLS, np.mean)])

        pooled = [np.vstack([means(stage, _context(view)) for stage in self.maps(view, cache)]) for view in views]
        return Features(values=_halved(pooled))


class RegionMaxima(_Encoded):
    """(view, channel of any stage, cell): LesaNet's ROI pooling, of a frozen encoder."""

    kind: Literal["region maxima"] = "region maxima"
    stage_channels: tuple[int, ...]

    def measure(self, views: list[Lesion], cache: Cache) -> Features:
        pooled = [region_maxima(self.maps(view, cache), _context(view).extent_yx_px, GRID_CELLS) for view in views]
        return Features(values=_halved(pooled))


def _halved(views: list[np.ndarray]) -> np.ndarray:
    most = np.finfo(np.float16).max
    return np.clip(views, -most, most).astype(np.float16)
