"""Reads a SEG or an RTSTRUCT as an outline."""

from dataclasses import replace
from pathlib import Path

from lesionary.errors import CaseError
from lesionary.images.dicom.catalogue import Wish
from lesionary.images.dicom.elements import discreetly
from lesionary.images.dicom.headers import Header
from lesionary.images.dicom.references import open_mask, references_of
from lesionary.images.dicom.rtstruct import structure_frame_of_reference, structure_outline, structures
from lesionary.images.dicom.seg import seg_outline, seg_segments
from lesionary.images.outline import Outline
from lesionary.images.segments import Segment, choose_segment
from lesionary.images.volume import Volume


def describe_mask(path: Path) -> tuple[Header, list[Segment], Wish]:
    header, dataset = open_mask(path, with_frames=True)
    with discreetly():
        segments = seg_segments(header, dataset) if header.kind == "SEG" else structures(dataset)
    return header, segments, references_of(dataset)


def read_dicom_outline(path: Path, image: Volume, *, segment: str | None, threshold: float | None) -> Outline:
    header, segments, references = describe_mask(path)
    dataset, chosen = header.dataset, choose_segment(segments, segment)
    assert dataset is not None
    if not image.has_scale or image.is_flat:
        raise CaseError(
            "it is drawn in patient space, but the image records no position there. Give the original scan."
        )
    with discreetly():
        is_seg = header.kind == "SEG"
        frame = header.elements.text("FrameOfReferenceUID") if is_seg else structure_frame_of_reference(dataset, chosen)
        if frame and image.frame_of_reference and frame != image.frame_of_reference:
            drawn_on = f" (it names series {references.mask_series_uids[0]})" if references.mask_series_uids else ""
            raise CaseError(
                f"it belongs to another frame of reference than the image, so to another scan{drawn_on}. "
                "Give the scan that it was drawn on."
            )
        is_known = image.series_uid and references.mask_series_uids
        is_own = image.series_uid in references.mask_series_uids if is_known else None
        if is_seg:
            outline = seg_outline(header, dataset, chosen, image, threshold, is_own)
        else:
            outline = structure_outline(dataset, chosen, image, is_own)
    if is_own is False:
        note = "The mask was drawn on another series with the same coordinates, and placed by position."
        return replace(outline, notes=(*outline.notes, note))
    return outline
