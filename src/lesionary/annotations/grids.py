"""From a grid of square tiles to polygons, and back. Both take time in proportion to cells plus outline."""

import numpy as np
import shapely
from shapely import Geometry, Polygon
from skimage.measure import label

from lesionary.annotations.shapes import area_only

# A cell's top, right, bottom and left edges, walked clockwise: where each starts and where it heads, as (row, column).
_STARTS = np.array([(0, 0), (0, 1), (1, 1), (1, 0)])
_HEADINGS = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])


def regions_of_grid(labels: np.ndarray, side_px: float, size_px: tuple[int, int]) -> list[tuple[int, Polygon]]:
    """The class and the valid polygon of each region of a (row, column) grid from (0, 0), where -1 is no class.

    Tiles that share an edge are one region; a shared corner is not enough. Polygons end at the slide's (width, height).
    """
    width, height = size_px
    labels = labels[np.arange(labels.shape[0]) * side_px < height][:, np.arange(labels.shape[1]) * side_px < width]
    if not (labels >= 0).any():
        return []
    regions = np.pad(label(labels, background=-1, connectivity=1), 1)
    cells, sides, ring_of_corner = _corners(regions)
    rows, columns = np.divmod(cells, regions.shape[1])
    corners_yx = np.column_stack([rows, columns]) - 1 + _STARTS[sides]
    rings = shapely.linearrings(np.minimum(corners_yx[:, ::-1] * side_px, size_px), indices=ring_of_corner)

    # Rings come in the order of their first cell, so a region's shell is ahead of its holes.
    ring_cells = cells[np.flatnonzero(np.diff(ring_of_corner, prepend=-1))]
    region_of_ring = regions.flat[ring_cells] - 1
    order = np.argsort(region_of_ring, kind="stable")
    polygons = shapely.polygons(rings[order], indices=region_of_ring[order])
    classes = np.empty(len(polygons), dtype=int)
    classes[region_of_ring] = np.pad(labels, 1).flat[ring_cells]
    return list(zip(classes.tolist(), polygons, strict=True))


def _corners(regions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Walk round each region of a zero-padded grid. Gives the flat cell, side and ring of each edge after a corner."""
    flat, ahead = regions.ravel(), _HEADINGS @ (regions.shape[1], 1)
    left = np.roll(ahead, 1)  # The region is on the walker's right.
    is_edge = np.column_stack([(flat > 0) & (flat != np.roll(flat, -step)) for step in left])
    edges = np.flatnonzero(is_edge)
    cells, sides = np.divmod(edges, 4)

    # Turning left wherever possible makes two rings where a region meets itself at a corner, as validity requires.
    straight, diagonal = cells + ahead[sides], cells + ahead[sides] + left[sides]
    next_edges = np.select(
        [flat[diagonal] == flat[cells], flat[straight] == flat[cells]],
        [4 * diagonal + (sides - 1) % 4, 4 * straight + sides],
        4 * cells + (sides + 1) % 4,
    )
    successors = np.searchsorted(edges, next_edges)
    follows_corner = np.empty(len(edges), dtype=bool)
    follows_corner[successors] = sides[successors] != sides

    walk, ring_of_edge, following = [], [-1] * len(edges), successors.tolist()
    ring = 0
    for edge in range(len(edges)):
        if ring_of_edge[edge] < 0:
            while ring_of_edge[edge] < 0:
                ring_of_edge[edge] = ring
                walk.append(edge)
                edge = following[edge]
            ring += 1
    kept = np.array(walk)[follows_corner[walk]]
    return cells[kept], sides[kept], np.array(ring_of_edge)[kept]


def cover_shares(
    geometry: Geometry, side_px: float, shape: tuple[int, int], origin_px: tuple[float, float] = (0, 0)
) -> np.ndarray:
    """The exact share of each cell that a valid geometry covers, as (row, column), in a grid from (x, y) `origin_px`.

    By Green's theorem: each piece of outline adds its signed height to all that lies to its right.
    """
    rows, columns = shape
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(area_only(geometry), exterior_cw=True)))
    vertices, ring_of_vertex = shapely.get_coordinates(rings, return_index=True)
    vertices = (vertices - origin_px) / side_px
    is_segment = np.diff(ring_of_vertex) == 0
    starts, ends = vertices[:-1][is_segment], vertices[1:][is_segment]
    for axis, count in enumerate((columns, rows)):
        starts, ends = _split_at_grid_lines(starts, ends, axis, count)
    # Pressing what overhangs flat against the grid's border leaves the area inside as it is.
    starts, ends = starts.clip(0, (columns, rows)), ends.clip(0, (columns, rows))

    middles, heights = (starts + ends) / 2, ends[:, 1] - starts[:, 1]
    column, row = middles.astype(int).T
    share_on_left = middles[:, 0] - column
    steps = np.zeros((rows + 1, columns + 2))
    np.add.at(steps, (row, column), heights * (1 - share_on_left))
    np.add.at(steps, (row, column + 1), heights * share_on_left)
    return np.abs(steps.cumsum(axis=1)[:rows, :columns].round(9))  # Rounded, so that whole cells are exactly 0 or 1.


def _split_at_grid_lines(starts: np.ndarray, ends: np.ndarray, axis: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut (segment, 2) segments wherever they cross 0, 1, ..., `count` along an axis."""
    low, high = np.minimum(starts[:, axis], ends[:, axis]), np.maximum(starts[:, axis], ends[:, axis])
    first, last = np.maximum(np.floor(low) + 1, 0), np.minimum(np.ceil(high) - 1, count)
    cuts = np.maximum(last - first + 1, 0).astype(int)
    cut_segment = np.repeat(np.arange(len(cuts)), cuts)
    rank = np.arange(len(cut_segment)) - (cuts.cumsum() - cuts)[cut_segment]
    start, step = starts[cut_segment], (ends - starts)[cut_segment]
    line = np.where(step[:, axis] > 0, first[cut_segment] + rank, last[cut_segment] - rank)
    crossings = start + step * ((line - start[:, axis]) / step[:, axis])[:, None]
    return np.insert(starts, cut_segment + 1, crossings, axis=0), np.insert(ends, cut_segment, crossings, axis=0)
