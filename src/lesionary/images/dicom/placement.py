"""Puts a stack's slices on a regular grid, by their true positions."""

from dataclasses import dataclass
from statistics import median_low

import numpy as np

from lesionary.errors import CaseError, listed
from lesionary.geometry import Grid
from lesionary.images.dicom.headers import Frame
from lesionary.images.dicom.stacks import normal_of

_UNEVEN = 0.1  # Of the median step.
_GAP = 1.5  # Times the steps on either side.
_NEIGHBOURS = 3


@dataclass(frozen=True)
class Placement:
    grid: Grid
    has_scale: bool
    acquired_z: tuple[float, ...]  # Where each frame lies, as an index on the grid.
    gaps_z: tuple[tuple[float, float], ...] = ()
    notes: tuple[str, ...] = ()


def frame_grid(frame: Frame, step_lps: np.ndarray | None = None, slice_count: int = 1) -> Grid:
    """The grid that starts with a placed frame. By default its slices are 1 mm apart along the normal."""
    spacing_y, spacing_x = frame.spacing_yx_mm or (1, 1)
    along_x, along_y = (axis / np.linalg.norm(axis) for axis in np.reshape(frame.orientation, (2, 3)))
    steps = np.array([normal_of(frame) if step_lps is None else step_lps, along_y * spacing_y, along_x * spacing_x])
    return Grid.from_axes((slice_count, *frame.shape_yx), steps, frame.position_lps)


def place(frames: list[Frame]) -> Placement:
    first, count = frames[0], len(frames)
    in_order = tuple(map(float, range(count)))
    if not first.is_placed:
        spacing_yx = first.spacing_yx_mm if count == 1 else ()
        spacing_zyx = (min(spacing_yx), *spacing_yx) if spacing_yx else (1, 1, 1)
        notes = ("The slices record no positions and were stacked by instance number.",) * (count > 1)
        return Placement(Grid.axial((count, *first.shape_yx), spacing_zyx), bool(spacing_yx), in_order, notes=notes)
    normal, has_scale = normal_of(first), bool(first.spacing_yx_mm)
    if count == 1:
        return Placement(
            frame_grid(first, normal * (first.thickness_mm or 1)), has_scale and first.thickness_mm > 0, in_order
        )

    offsets = np.array([frame.position_lps for frame in frames]) - first.position_lps
    heights = offsets @ normal
    per_mm = offsets[-1] / heights[-1]  # Leaves the normal when the gantry is tilted.
    drift_mm = np.linalg.norm(offsets - heights[:, None] * per_mm, axis=1)
    if drift_mm.max() > max(0.5 * min(first.spacing_yx_mm or (1,)), 0.1):
        raise CaseError(
            f"its slices do not line up: {frames[drift_mm.argmax()].file_name} lies {drift_mm.max():.1f} mm to one "
            "side. Export one acquisition as one series."
        )
    steps, even_step = np.diff(heights), heights[-1] / (count - 1)
    usual = median_low(steps.tolist())
    is_odd = np.abs(steps - usual) > _UNEVEN * usual
    if not is_odd.any() and np.abs(heights / even_step - in_order).max() < _UNEVEN:
        return Placement(frame_grid(first, per_mm * even_step, count), has_scale, in_order)

    step = heights[-1] / round(heights[-1] / usual)
    grid = frame_grid(first, per_mm * step, round(heights[-1] / step) + 1)
    acquired = heights / step
    acquired = np.where(np.abs(acquired - acquired.round()) < 0.02, acquired.round(), acquired).tolist()
    gaps = [index for index in range(count - 1) if _is_gap(steps, index)]
    changes = [
        index for index in np.flatnonzero(is_odd) if not index or abs(steps[index] / steps[index - 1] - 1) > _UNEVEN
    ]
    where = listed((f"{steps[index]:.3g} mm after {describe_position(frames[index])}" for index in changes), 5)
    odd_steps = f", but {where}" if where else ""
    note = f"The slices are mostly {usual:.3g} mm apart{odd_steps}. They were resampled from their true positions."
    return Placement(
        grid, has_scale, tuple(acquired), tuple((acquired[index], acquired[index + 1]) for index in gaps), (note,)
    )


def describe_position(frame: Frame) -> str:
    axis = int(np.abs(normal_of(frame)).argmax())
    return f"{'xyz'[axis]} = {frame.position_lps[axis]:.1f}"


def _is_gap(steps: np.ndarray, index: int) -> bool:
    """Slices are missing where one step stands out. A run of longer steps is a change of protocol."""
    sides = steps[max(index - _NEIGHBOURS, 0) : index], steps[index + 1 : index + 1 + _NEIGHBOURS]
    return bool(steps[index] > _GAP * max(median_low(side.tolist()) for side in sides if side.size))
