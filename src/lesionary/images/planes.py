"""Builds an outline from drawings on parallel planes, as SEG, RTSTRUCT and LIDC give them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median_low

import numpy as np

from lesionary.geometry import Grid, bounding_box, resample
from lesionary.images.outline import Outline, check_lesion_size
from lesionary.images.volume import Volume

_PARALLEL = 0.9999  # A cosine: within 0.8°.
_ON_SLICE = 0.25  # Of a slice step.
_SAME_PLANE_MM = 0.05
_THICKEST_SLICE_MM = 10.0
_MOST_SLICES = 1_000_000


@dataclass(frozen=True)
class Drawing:
    points_lps: np.ndarray  # (n, 3), in one plane and around all that is drawn.
    paint: Callable[[Grid], np.ndarray]  # The (y, x) mask on a one-slice grid in that plane.


def pixel_drawing(mask: np.ndarray, grid: Grid) -> Drawing | None:
    """Of a (y, x) mask on the first slice of `grid`; None if it is empty."""
    if (box := bounding_box(mask[None])) is None:
        return None
    cut, own = mask[None][box].copy(), grid.crop(box)
    corners = np.array([(0, y, x) for y in (-0.5, cut.shape[1] - 0.5) for x in (-0.5, cut.shape[2] - 0.5)])
    return Drawing(own.to_lps(corners), lambda target: resample(cut, own, target)[0])


def polygon_drawing(points_lps: np.ndarray) -> Drawing:
    return Drawing(points_lps, lambda target: fill_polygon(target.to_index(points_lps)[:, 1:], target.shape_zyx[1:]))


def fill_polygon(points_yx: np.ndarray, shape_yx: Sequence[int]) -> np.ndarray:
    """The pixels whose centres lie inside, by the even-odd rule.

    A centre on an edge belongs to one side only, so a keyhole's channel and a hole's rim cost no pixel.
    """
    starts = points_yx.round(4)  # So that rounding in the header does not choose the side.
    ends = np.roll(starts, -1, axis=0)
    rows = np.arange(shape_yx[0])[:, None]
    row, edge = np.nonzero((starts[:, 0] <= rows) != (ends[:, 0] <= rows))
    (y0, x0), (y1, x1) = starts[edge].T, ends[edge].T
    column = np.clip(np.ceil((x0 + (row - y0) / (y1 - y0) * (x1 - x0)).round(6)), 0, shape_yx[1]).astype(int)
    crossings = np.zeros((shape_yx[0], shape_yx[1] + 1), np.uint8)
    np.bitwise_xor.at(crossings, (row, column), 1)
    return np.bitwise_xor.accumulate(crossings, axis=1)[:, :-1].astype(bool)


@dataclass(frozen=True)
class _Slabs:
    """Evenly spaced slices along a grid's first axis, and which of them each drawing fills."""

    first_z: float
    step_z: float
    filled: list[np.ndarray]


def stack_drawings(
    drawings: Sequence[Drawing],
    own_grid: Grid,
    image: Volume,
    *,
    combine: np.ufunc,
    step_mm: float | None = None,
    is_drawn_on_image: bool | None,
    notes: tuple[str, ...] = (),
) -> Outline:
    """Drawings on the image's slices fill those slices; any others fill slabs as thick as they are apart.

    `own_grid` gives the drawings' plane, and their pixels too where the image's are not parallel to it.
    `is_drawn_on_image` is None where the files do not say.
    """
    normal = _normals(own_grid)[0]
    alignment = np.abs(_normals(image.grid) @ normal)
    axis = int(alignment.argmax())
    grid, is_parallel = own_grid, alignment[axis] > _PARALLEL
    if is_parallel:
        order = [axis, *(other for other in range(3) if other != axis)]
        grid = Grid(tuple(image.grid.shape_zyx[one] for one in order), image.grid.affine[:, [*order, 3]])
    mm_per_index = abs(float(grid.steps_zyx[0] @ normal))
    drawn_z = np.array([grid.to_index(drawing.points_lps)[:, 0].mean() for drawing in drawings])
    apart = [step for step in np.diff(np.sort(drawn_z)).tolist() if step * mm_per_index > _SAME_PLANE_MM]
    step_z = min([step_mm / mm_per_index, *apart]) if step_mm else median_low(apart or [1.0])

    is_regular = sum(abs(step / step_z - 1) < 0.1 for step in apart) > 1
    if not (step_mm or is_regular) and (is_drawn_on_image is None or step_z * mm_per_index > _THICKEST_SLICE_MM):
        step_z = min(step_z, 1.0)  # One long step parts two islands; it is no slice thickness.

    slabs = None
    if is_parallel and (is_drawn_on_image or step_z < 1.5):
        acquired_z = image.acquired_z if axis == 0 and image.acquired_z else range(grid.shape_zyx[0])
        slabs = _on_slices(drawn_z, np.array(acquired_z, float), image.gaps_z if axis == 0 else ())
    slabs = slabs or _on_own_planes(drawn_z, step_z)

    indices = grid.to_index(np.concatenate([drawing.points_lps for drawing in drawings]))[:, 1:]
    low_yx = np.floor(indices.min(axis=0))
    size = [max(slices.max(initial=0) for slices in slabs.filled), *(np.ceil(indices.max(axis=0)) - low_yx)]
    shape = tuple(int(length) + 1 for length in size)
    check_lesion_size(shape)
    mask = np.zeros(shape, bool)
    for drawing, z, slices in zip(drawings, drawn_z, slabs.filled, strict=True):
        target = Grid.from_axes((1, *shape[1:]), grid.steps_zyx, grid.to_lps(np.array([z, *low_yx])))
        mask[slices] = combine(mask[slices], drawing.paint(target))
    steps = grid.steps_zyx * np.array([[slabs.step_z], [1], [1]])
    return Outline.around(mask, Grid.from_axes(shape, steps, grid.to_lps(np.array([slabs.first_z, *low_yx]))), notes)


def _on_slices(drawn_z: np.ndarray, acquired_z: np.ndarray, gaps_z: Sequence[tuple[float, float]]) -> _Slabs | None:
    """Each slice of the grid shows what is drawn on the nearest acquired slice. None if the drawings lie elsewhere."""
    # Drawings beyond the scan's ends keep their places, so that the share outside can be told.
    first_z, last_z = min(round(drawn_z.min()), 0), max(round(drawn_z.max()), round(acquired_z[-1]))
    if last_z - first_z > _MOST_SLICES:
        return None
    slices_z = np.arange(first_z, last_z + 1)
    acquired_z = np.union1d(acquired_z, slices_z[(slices_z < 0) | (slices_z > acquired_z[-1] + 0.5)])
    drawn_on, sources = _nearest(acquired_z, drawn_z), _nearest(acquired_z, slices_z)
    for low, high in gaps_z:
        sources[(slices_z > low + 0.5) & (slices_z < high - 0.5)] = -1
    filled = [np.flatnonzero(sources == index) for index in drawn_on]
    used = np.concatenate(filled)
    if np.abs(acquired_z[drawn_on] - drawn_z).max() > _ON_SLICE or not used.size:
        return None
    return _Slabs(first_z + used.min(), 1.0, [slices - used.min() for slices in filled])


def _on_own_planes(drawn_z: np.ndarray, step_z: float) -> _Slabs:
    """Where two planes fall into one slab the nearer fills it, since their contours must not cancel."""
    places = (drawn_z - drawn_z.min()) / step_z
    slabs, misses = places.round().astype(int), places - places.round()
    best = {slab: min(misses[slabs == slab], key=abs) for slab in set(slabs.tolist())}
    filled = [
        np.array([slab] * int(abs(miss - best[slab]) < 0.1), int) for slab, miss in zip(slabs, misses, strict=True)
    ]
    return _Slabs(drawn_z.min(), step_z, filled)


def _normals(grid: Grid) -> np.ndarray:
    """For each axis, the unit normal of the planes on which its index is constant."""
    normals = np.linalg.inv(grid.steps_zyx).T
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)


def _nearest(ascending: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.searchsorted((ascending[1:] + ascending[:-1]) / 2, values)
