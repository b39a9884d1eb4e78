"""Pools a network's maps of the wide view, which are (..., y, x), over the lesion's box or over a grid."""

from collections.abc import Callable, Sequence

import numpy as np

from lesionary.images.context import SIDE_PX

_WHOLE_STAGES = 2


def box_mean(maps: np.ndarray, extent_yx_px: Sequence[float]) -> np.ndarray:
    """Each cell counts by how much of it the centred box covers."""
    borders = np.linspace(-SIDE_PX / 2, SIDE_PX / 2, maps.shape[-1] + 1)
    rows, columns = (np.diff(np.clip(borders, -extent / 2, extent / 2)) / extent for extent in extent_yx_px)
    return maps @ columns @ rows


def _box_in_map(extent_yx_px: Sequence[float] | np.ndarray, map_side: int) -> tuple[slice, ...]:
    """The cells of the centred box: never none."""
    margins = np.clip(np.rint(map_side * (1 - np.asarray(extent_yx_px) / SIDE_PX) / 2), 0, (map_side - 1) // 2)
    return tuple(slice(int(margin), map_side - int(margin)) for margin in margins)


def stage_regions(extent_yx_px: Sequence[float] | np.ndarray, map_sides: Sequence[int]) -> list[tuple[slice, ...]]:
    """LesaNet pools its early stages over the lesion's box, and its last two over the whole view."""
    boxed = len(map_sides) - _WHOLE_STAGES
    return [_box_in_map(extent_yx_px if at < boxed else (SIDE_PX, SIDE_PX), side) for at, side in enumerate(map_sides)]


def pool_grid(maps: np.ndarray, cells: int, reduce: Callable[..., np.ndarray]) -> np.ndarray:
    """To (..., cells²), with the bins of ROI pooling: they overlap where they do not divide the map."""
    rows, columns = (
        [slice(cell * length // cells, -(-(cell + 1) * length // cells)) for cell in range(cells)]
        for length in maps.shape[-2:]
    )
    return np.stack([reduce(maps[..., row, column], axis=(-2, -1)) for row in rows for column in columns], axis=-1)


def region_maxima(maps: Sequence[np.ndarray], extent_yx_px: Sequence[float] | np.ndarray, cells: int) -> np.ndarray:
    """From each stage's (channel, y, x) to (channel of any stage, cell)."""
    regions = stage_regions(extent_yx_px, [one.shape[-1] for one in maps])
    return np.concatenate([pool_grid(one[:, *box], cells, np.max) for one, box in zip(maps, regions, strict=True)])
