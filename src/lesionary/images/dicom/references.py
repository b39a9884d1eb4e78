"""Opens a SEG or RTSTRUCT, and reads which scan it was drawn on."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pydicom import Dataset

from lesionary.errors import CaseError
from lesionary.images.dicom.catalogue import Wish
from lesionary.images.dicom.elements import discreetly
from lesionary.images.dicom.headers import Header, read_header


def open_mask(path: Path, *, with_frames: bool = False) -> tuple[Header, Dataset]:
    header = read_header(str(path), with_mask_frames=with_frames)
    if header is not None and header.damage:
        raise CaseError(header.damage)
    if header is None or header.dataset is None:
        raise CaseError("it is not a DICOM SEG or RTSTRUCT. Give one of those, or a label image, as the mask.")
    return header, header.dataset


def wish_for(image: Path, series_uid: str | None, mask: Path | None) -> Wish:
    if series_uid or not image.is_dir():
        return Wish(series_uid, None if image.is_dir() else str(image))
    if mask is None:
        return Wish()
    try:
        return references_of(open_mask(mask)[1])
    except CaseError as error:
        raise CaseError(f"its mask {mask.name} cannot be read: {error}") from None


def references_of(mask: Dataset) -> Wish:
    with discreetly():
        frames = list(_items([mask], "ReferencedFrameOfReferenceSequence"))
        series = [
            *_items([mask], "ReferencedSeriesSequence"),
            *_items(_items(frames, "RTReferencedStudySequence"), "RTReferencedSeriesSequence"),
        ]
        of_structures = _values(_items([mask], "StructureSetROISequence"), "ReferencedFrameOfReferenceUID")
        return Wish(
            mask_series_uids=_values(series, "SeriesInstanceUID"),
            mask_frames_of_reference=of_structures or _values([mask, *frames], "FrameOfReferenceUID"),
        )


def _items(parents: Iterable[Dataset], keyword: str) -> Iterator[Dataset]:
    return (item for parent in parents for item in parent.get(keyword) or ())


def _values(items: Iterable[Dataset], keyword: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(item.get(keyword)) for item in items if item.get(keyword)))
