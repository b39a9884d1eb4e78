"""DICOM SEG: binary, fractional and label-map."""

import numpy as np
from pydicom import Dataset

from lesionary.errors import CaseError
from lesionary.images.dicom.headers import Frame, Header
from lesionary.images.dicom.pixels import stored_values
from lesionary.images.dicom.placement import frame_grid
from lesionary.images.outline import Outline
from lesionary.images.planes import pixel_drawing, stack_drawings
from lesionary.images.segments import Segment
from lesionary.images.volume import Volume


def seg_segments(header: Header, dataset: Dataset) -> list[Segment]:
    if _is_label_map(dataset):
        present = {int(label) for values in stored_values(header.frames) for label in np.unique(values)} - {0}
    else:
        present = set(map(_segment_number, header.frames))
    return [
        Segment(int(item.SegmentNumber), str(item.get("SegmentLabel") or ""), item.SegmentNumber not in present)
        for item in dataset.SegmentSequence
        if item.SegmentNumber  # A label map describes its background as segment 0.
    ]


def seg_outline(
    header: Header,
    dataset: Dataset,
    segment: Segment,
    image: Volume,
    threshold: float | None,
    is_drawn_on_image: bool | None,
) -> Outline:
    is_label_map = _is_label_map(dataset)
    frames = [frame for frame in header.frames if is_label_map or _segment_number(frame) == segment.number]
    if not all(frame.is_placed and frame.spacing_yx_mm for frame in frames):
        raise CaseError("its frames record no position or pixel size. Export it again, from a scan that has them.")
    cut, notes = 1.0, []
    if dataset.get("SegmentationType") == "FRACTIONAL":
        maximum = dataset.get("MaximumFractionalValue") or 255
        cut = maximum / 2 if threshold is None else threshold * maximum if threshold <= 1 else threshold
        notes.append(
            f"The fractional SEG was cut at {'half' if threshold is None else f'{cut / maximum:.0%}'} of its maximum."
        )

    drawings = [
        drawing
        for frame, values in zip(frames, stored_values(frames), strict=True)
        if (drawing := pixel_drawing(values == segment.number if is_label_map else values >= cut, frame_grid(frame)))
    ]
    if not drawings:
        raise CaseError(f"its segment '{segment.name}' is empty. Outline the lesion, or remove the row.")
    return stack_drawings(
        drawings,
        frame_grid(frames[0]),
        image,
        combine=np.logical_or,
        step_mm=frames[0].thickness_mm,
        is_drawn_on_image=is_drawn_on_image,
        notes=tuple(notes),
    )


def _is_label_map(dataset: Dataset) -> bool:
    return bool(dataset.get("SegmentationType") == "LABELMAP")


def _segment_number(frame: Frame) -> int:
    return int(frame.elements.number("ReferencedSegmentNumber", 1))
