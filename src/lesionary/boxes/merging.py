"""From the overlapping boxes of many windows to one box for each object."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from lesionary.boxes.overlap import Boxes, overlaps

_Corners = tuple[float, ...]

_SAME_OBJECT_SHARE = 0.5  # Of the smaller box.
_MUTUAL_SHARE, _PARTIAL_SHARE = 0.6, 0.35
_NEAR_EDGE_UM, _LONG_SIDE_UM, _LARGE_AREA_UM2 = 30, 350, 300 * 300
_MOST_CELLS_A_SIDE = 16


def suppress(boxes: Boxes) -> Boxes:
    """Of boxes on one object, whatever their classes, keep the one with the highest score."""
    boxes = boxes.ranked()
    ones, others, shared = overlaps(boxes, boxes)
    clash = (ones < others) & (shared > _SAME_OBJECT_SHARE * np.minimum(boxes.areas[ones], boxes.areas[others]))
    is_kept = np.ones(len(boxes), bool)
    for better, worse in zip(ones[clash].tolist(), others[clash].tolist(), strict=True):
        if is_kept[better]:
            is_kept[worse] = False
    return boxes.take(is_kept)


def merge(boxes: Boxes, *, um_per_px: float) -> Boxes:
    """The rules of Kawazoe et al. 2018: boxes of one class join into the box around them, with the higher score.

    Boxes of two classes on one object then count once, as the class with the higher score.
    """
    merged = Boxes.joined(
        _merge_class(boxes.take(boxes.classes == index), um_per_px) for index in np.unique(boxes.classes)
    ).ranked()
    ones, others, _ = overlaps(merged, merged)
    is_kept, corners = np.ones(len(merged), bool), merged.corners.tolist()
    for better, worse in zip(ones[ones < others].tolist(), others[ones < others].tolist(), strict=True):
        if is_kept[better] and _belong_together(corners[better], corners[worse], um_per_px):
            is_kept[worse] = False
    return merged.take(is_kept)


def _merge_class(boxes: Boxes, um_per_px: float) -> Boxes:
    """A grown box is tried again, so no two boxes that are kept belong together, and one pass is enough."""
    sides = boxes.sides.max(axis=1)
    cell_px = max(np.median(sides), sides.max() / _MOST_CELLS_A_SIDE) or 1.0
    in_cell: defaultdict[tuple[int, int], set[_Corners]] = defaultdict(set)
    score_of: dict[_Corners, float] = {}

    def cells_of(box: _Corners) -> Iterator[set[_Corners]]:
        left, top, right, bottom = (math.floor(edge / cell_px) for edge in box)
        return (in_cell[cell] for cell in itertools.product(range(left, right + 1), range(top, bottom + 1)))

    order = np.lexsort([*boxes.corners.T[::-1], -boxes.areas])
    for box, score in zip(map(tuple, boxes.corners[order].tolist()), boxes.scores[order].tolist(), strict=True):
        while partners := [kept for kept in set().union(*cells_of(box)) if _belong_together(box, kept, um_per_px)]:
            partner = min((-_shared_area(box, kept), kept) for kept in partners)[1]
            for cell in cells_of(partner):
                cell.remove(partner)
            box = (*map(min, box[:2], partner[:2]), *map(max, box[2:], partner[2:]))
            score = max(score, score_of.pop(partner))
        score_of[box] = score
        for cell in cells_of(box):
            cell.add(box)
    return Boxes.of(list(score_of), list(score_of.values()), boxes.classes[0])


def _belong_together(one: _Corners, other: _Corners, um_per_px: float) -> bool:
    """The first rule that applies decides."""
    if not (shared := _shared_area(one, other)):
        return False
    sides = [(right - left, bottom - top) for left, top, right, bottom in (one, other)]
    smaller, larger = sorted(width * height for width, height in sides)
    if shared >= _MUTUAL_SHARE * larger:
        return True
    if sum(abs(edge - twin) * um_per_px < _NEAR_EDGE_UM for edge, twin in zip(one, other, strict=True)) >= 3:
        return True
    if max(map(max, sides)) * um_per_px > _LONG_SIDE_UM or larger * um_per_px**2 > _LARGE_AREA_UM2:
        return False
    return shared >= _PARTIAL_SHARE * smaller


def _shared_area(one: _Corners, other: _Corners) -> float:
    width, height = min(one[2], other[2]) - max(one[0], other[0]), min(one[3], other[3]) - max(one[1], other[1])
    return width * height if width > 0 and height > 0 else 0.0
