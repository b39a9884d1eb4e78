"""Sorts the frames of a series into stacks that hold each position once."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from lesionary.errors import CaseError, counted
from lesionary.images.dicom.headers import VARIANTS, Frame

SAME_PLACE_MM = 0.01
_SAME_DIRECTION = 2e-3


@dataclass(frozen=True)
class Stack:
    frames: list[Frame]  # Ascending along the normal.
    label: str = ""  # What sets it apart from the other stacks of its series.

    def __str__(self) -> str:
        return f"{self.label or 'own plane'}, {counted(len(self.frames), 'slice')}"


def layout_key(frame: Frame) -> str:
    """Equal for most frames that can be stacked; good enough to count slices by."""
    return _layout_key(frame.shape_yx, frame.orientation)


@lru_cache(maxsize=64)
def _layout_key(shape_yx: tuple[int, int], orientation: tuple[float, ...]) -> str:
    return str([*shape_yx, *(round(cosine * 100) for cosine in orientation)])


def normal_of(frame: Frame) -> np.ndarray:
    normal = np.cross(frame.orientation[:3], frame.orientation[3:])
    if abs(np.linalg.norm(normal) - 1) > 0.01:
        raise CaseError(f"the orientation in {frame.file_name} is not two unit vectors. Export it again.")
    return normal / np.linalg.norm(normal)


def levels_of(heights_mm: np.ndarray) -> np.ndarray:
    """Number the distinct heights from the lowest; return each height's number."""
    order = np.argsort(heights_mm)
    levels = np.empty(len(order), int)
    levels[order] = np.cumsum(np.diff(heights_mm[order], prepend=heights_mm[order[0]]) > SAME_PLACE_MM)
    return levels


def stacks_of(frames: Iterable[Frame]) -> list[Stack]:
    """In an order that no file name changes. Scouts and stray pictures inside a series are left out."""
    instances = {_identity(frame): frame for frame in frames}.values()
    scans = [frame for frame in instances if "LOCALIZER" not in frame.image_type] or list(instances)
    layouts = _by_layout(scans)
    layouts = [members for members in layouts if len(members) > 1] or layouts
    layouts.sort(key=lambda members: (-len(members), layout_key(members[0]), members[0].spacing_yx_mm))
    return [stack for members in layouts for stack in _split(members, "")]


def _identity(frame: Frame) -> tuple[object, ...]:
    """Equal for copies. Some anonymisers give all files one UID, so that alone does not do."""
    numbers = frame.elements.numbers("InstanceNumber")
    instance = frame.elements.text("SOPInstanceUID") or frame.path
    return instance, frame.place, frame.position_lps or numbers, frame.elements.numbers("EchoTime")


def _by_layout(frames: list[Frame]) -> list[list[Frame]]:
    exact: dict[tuple[Any, ...], list[Frame]] = {}
    for frame in frames:
        exact.setdefault((frame.is_placed, frame.shape_yx, frame.orientation, frame.spacing_yx_mm), []).append(frame)
    groups: list[tuple[tuple[float, ...], list[Frame]]] = []
    for (is_placed, shape_yx, orientation, spacing), members in sorted(exact.items()):
        key = (is_placed, *shape_yx, *orientation, *spacing)
        for other, joined in groups:  # Scanners round the same orientation differently from slice to slice.
            if len(other) == len(key) and all(abs(a - b) < _SAME_DIRECTION for a, b in zip(key, other, strict=True)):
                joined += members
                break
        else:
            groups.append((key, members))
    return [members for _, members in groups]


def _split(frames: list[Frame], label: str) -> list[Stack]:
    if not frames[0].is_placed:
        if frames[0].is_projection:  # Views, not slices.
            return [Stack([frame], "view") for frame in sorted(frames, key=_stored_order)]
        return [_in_stored_order(frames)]
    levels = levels_of(np.array([frame.position_lps for frame in frames]) @ normal_of(frames[0])).tolist()
    repeats = Counter(levels)
    if len(repeats) == len(frames):
        return [Stack([frames[index] for index in np.argsort(levels)], label)]

    most = max(repeats.values())
    for name, value_of in _ways_to_split():
        values = list(map(value_of, frames))
        # An attribute that changes from slice to slice, or only between slabs, separates no repeats.
        if 1 < len(set(values)) <= most and len(set(zip(values, levels, strict=True))) > len(repeats):
            return _split_by(frames, values, name, label)
    numbers = list(map(_stored_order, frames))
    if len(set(repeats.values())) == 1 and len(set(zip(numbers, levels, strict=True))) == len(frames):
        ranks, seen = [0] * len(frames), Counter[int]()
        for index in sorted(range(len(frames)), key=numbers.__getitem__):
            seen[levels[index]] += 1
            ranks[index] = seen[levels[index]]
        if len(repeats) > 1:
            return _split_by(frames, [(rank,) for rank in ranks], "repeat", label)
        # Anonymisers that blank the geometry often write one position into every slice.
        return [_in_stored_order([frame._replace(position_lps=()) for frame in frames])]
    twins = [
        frame.file_name for frame, level in zip(frames, levels, strict=True) if level == repeats.most_common(1)[0][0]
    ]
    raise CaseError(
        f"{twins[0]} and {twins[1]} are different images at one position, and no echo, phase or acquisition number "
        "tells them apart. Remove the files that do not belong."
    )


def _ways_to_split() -> list[tuple[str, Callable[[Frame], Any]]]:
    def reader(keyword: str) -> Callable[[Frame], Any]:
        return lambda frame: frame.elements.numbers(keyword)

    return [*((name, reader(keyword)) for keyword, name in VARIANTS.items()), ("type", lambda frame: frame.image_type)]


def _split_by(frames: list[Frame], values: Sequence[Any], name: str, label: str) -> list[Stack]:
    stacks = []
    for value in sorted(set(values)):
        shown = value if isinstance(value, str) else " ".join(f"{number:g}" for number in value)
        members = [frame for frame, own in zip(frames, values, strict=True) if own == value]
        stacks += _split(members, f"{label} {name} {shown}".strip())
    return stacks


def _stored_order(frame: Frame) -> tuple[float, int]:
    return frame.elements.number("InstanceNumber"), frame.place


def _in_stored_order(frames: list[Frame]) -> Stack:
    if len(set(map(_stored_order, frames))) < len(frames):
        raise CaseError("its slices have neither positions nor distinct instance numbers. Export it with its geometry.")
    return Stack(sorted(frames, key=_stored_order))
