"""DICOM RTSTRUCT: closed contours in patient coordinates."""

from collections.abc import Iterator

import numpy as np
from pydicom import Dataset

from lesionary.errors import CaseError, counted
from lesionary.geometry import Grid
from lesionary.images.dicom.elements import CUT_SHORT
from lesionary.images.outline import Outline
from lesionary.images.planes import polygon_drawing, stack_drawings
from lesionary.images.segments import Segment
from lesionary.images.volume import Volume

_LEAST_AREA_MM2 = 1e-6
_FLAT_MM = 0.5
_OPEN_TYPES = ("POINT", "OPEN_PLANAR", "OPEN_NONPLANAR")


def structures(dataset: Dataset) -> list[Segment]:
    if "ROIContourSequence" not in dataset or any(map(_is_cut, dataset.values())):
        raise CaseError(CUT_SHORT)
    segments = []
    for item in dataset.StructureSetROISequence:
        is_empty = not any(_encloses(points) for points in _contours(dataset, int(item.ROINumber)))
        segments.append(Segment(int(item.ROINumber), str(item.get("ROIName") or ""), is_empty))
    return segments


def structure_frame_of_reference(dataset: Dataset, segment: Segment) -> str:
    item = next(item for item in dataset.StructureSetROISequence if item.ROINumber == segment.number)
    return str(item.get("ReferencedFrameOfReferenceUID") or "")


def structure_outline(dataset: Dataset, segment: Segment, image: Volume, is_drawn_on_image: bool | None) -> Outline:
    contours = list(_contours(dataset, segment.number))
    closed = list(filter(_encloses, contours))
    skipped = len(contours) - len(closed)
    widest = max(closed, key=lambda points: _spread(points)[1])
    along_x, along_y, normal = np.linalg.svd(widest - widest.mean(axis=0), full_matrices=False)[2]
    if any(np.ptp(points @ normal) > _FLAT_MM for points in closed):
        raise CaseError(f"the contours of '{segment.name}' do not lie in parallel planes. Export it as a SEG.")
    finest_mm = image.grid.spacing_zyx.min()
    steps = np.array([normal * image.grid.spacing_zyx.max(), along_y * finest_mm / 2, along_x * finest_mm / 2])
    return stack_drawings(
        list(map(polygon_drawing, closed)),
        Grid.from_axes((1, 1, 1), steps, widest[0]),
        image,
        combine=np.logical_xor,
        is_drawn_on_image=is_drawn_on_image,
        notes=(f"Skipped {counted(skipped, 'contour')} with no area.",) * bool(skipped),
    )


def _contours(dataset: Dataset, number: int) -> Iterator[np.ndarray]:
    """Each as (n, 3). One that is not closed comes as its first point, and so has no area."""
    for item in dataset.ROIContourSequence:
        if item.get("ReferencedROINumber") == number:
            for contour in item.get("ContourSequence") or ():
                # pydicom would build an object for each of what can be millions of numbers.
                text = getattr(contour.get_item("ContourData"), "value", None) or b""
                points = np.array(text.strip(b"\0 ").split(b"\\") if text else [], float).reshape(-1, 3)
                yield points[:1] if contour.get("ContourGeometricType") in _OPEN_TYPES else points


def _spread(points: np.ndarray) -> np.ndarray:
    return np.linalg.svd(points - points.mean(axis=0), compute_uv=False)


def _encloses(points: np.ndarray) -> bool:
    return len(points) > 2 and bool(_spread(points)[1] ** 2 > _LEAST_AREA_MM2)


def _is_cut(element: object) -> bool:
    """pydicom hands over what there is of an element that the file's end cut short."""
    value, length = getattr(element, "value", None), getattr(element, "length", 0)
    return isinstance(value, bytes) and len(value) < length < 0xFFFFFFFF
