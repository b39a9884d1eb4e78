"""What a DICOM file says about itself and about each of its frames."""

import os
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydicom import Dataset, uid

from lesionary.errors import CaseError
from lesionary.images.dicom.elements import CUT_SHORT, Elements, Parsed, discreetly, parse, tag_of
from lesionary.slides.formats import MAX_PIXELS

MAX_FRAMES = 200_000

# What can tell apart the frames at one position, the most telling first, with its name in messages.
VARIANTS = {
    "EchoTime": "echo time",
    "EffectiveEchoTime": "echo time",
    "EchoNumbers": "echo",
    "TemporalPositionIdentifier": "phase",
    "TemporalPositionIndex": "phase",
    "DiffusionBValue": "b-value",
    "TriggerTime": "trigger time",
    "NominalCardiacTriggerDelayTime": "trigger time",
    "AcquisitionNumber": "acquisition",
}
_KEYWORDS = (
    *("ImageType", "SOPClassUID", "SOPInstanceUID", "AccessionNumber", "Modality", "SeriesDescription", "PatientID"),
    *("StudyInstanceUID", "SeriesInstanceUID", "InstanceNumber", "FrameOfReferenceUID", "SliceThickness"),
    *("SpacingBetweenSlices", "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "Rows", "Columns"),
    *("SamplesPerPixel", "NumberOfFrames", "BitsAllocated", "PixelRepresentation", "PhotometricInterpretation"),
    *("PixelPaddingValue", "PixelPaddingRangeLimit", "RescaleIntercept", "RescaleSlope", "SpecificCharacterSet"),
    *("BitsStored", *VARIANTS),
)
_TAGS = [tag_of(keyword) for keyword in _KEYWORDS]
_FUNCTIONAL_GROUPS = (
    *("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence", "FrameContentSequence"),
    *("PixelValueTransformationSequence", "SegmentIdentificationSequence", "MREchoSequence", "MRDiffusionSequence"),
    *("MRImageFrameTypeSequence", "CTImageFrameTypeSequence", "CardiacSynchronizationSequence"),
)
_NOT_SCANS = ("RTDOSE", "RTIMAGE", "SM")
_PROJECTIONS = ("CR", "DX", "MG", "US")

Kind = Literal["image", "SEG", "RTSTRUCT", "other"]


class Frame(NamedTuple):
    path: str
    place: int  # Among the frames of its file.
    shape_yx: tuple[int, int]
    position_lps: tuple[float, ...]  # Of the first pixel's centre. This and the next two are empty if not recorded.
    orientation: tuple[float, ...]  # The direction along a row, then down a column.
    spacing_yx_mm: tuple[float, ...]
    elements: Elements

    @property
    def file_name(self) -> str:
        return os.path.basename(self.path)  # noqa: PTH119 (the path is text)

    @property
    def is_placed(self) -> bool:
        return bool(self.position_lps and self.orientation)

    @property
    def is_projection(self) -> bool:
        return self.elements.text("Modality") in _PROJECTIONS

    @property
    def sum_of_black_and_white(self) -> float | None:
        """Rescaled. None unless this is a radiograph that stores its whitest pixels as its lowest values."""
        number = self.elements.number
        if not self.is_projection or self.elements.text("PhotometricInterpretation") != "MONOCHROME1":
            return None
        stored = -1 if number("PixelRepresentation") else 2 ** number("BitsStored") - 1
        return stored * (number("RescaleSlope") or 1) + 2 * number("RescaleIntercept")

    @property
    def image_type(self) -> str:
        return self.elements.text("FrameType") or self.elements.text("ImageType")

    @property
    def thickness_mm(self) -> float:
        """The declared step to the next slice, or 0. Positions are trusted before it."""
        return abs(self.elements.number("SpacingBetweenSlices") or self.elements.number("SliceThickness"))


@dataclass(frozen=True)
class Header:
    path: str
    kind: Kind
    elements: Elements
    frames: tuple[Frame, ...] = ()
    dataset: Dataset | None = None  # Kept for masks only.
    damage: str = ""  # Why the file cannot be used.

    @property
    def series_uid(self) -> str:
        return self.elements.text("SeriesInstanceUID")


def read_header(path: str, *, with_mask_frames: bool = False) -> Header | None:
    """None for a file that is not DICOM. A damaged one keeps whatever could be read, so that its series is known."""
    elements = Elements({})
    kind: Kind = "image"
    try:
        with discreetly():
            parsed = parse(path, _TAGS)
            if parsed is None:
                return None
            elements, kind = parsed.elements, _kind(parsed)
            has_frames = kind == "image" or (kind == "SEG" and with_mask_frames)
            frames = _frames(path, parsed) if has_frames else ()
            return Header(path, kind, elements, frames, parsed.dataset if kind in ("SEG", "RTSTRUCT") else None)
    except CaseError as error:
        return Header(path, kind, elements, damage=str(error))


def _kind(parsed: Parsed) -> Kind:
    modality = parsed.elements.text("Modality")
    sop_class = parsed.elements.text("SOPClassUID") or parsed.elements.text("MediaStorageSOPClassUID")
    if modality == "SEG" or sop_class == uid.SegmentationStorage:
        return "SEG"
    if modality == "RTSTRUCT" or sop_class == uid.RTStructureSetStorage:
        return "RTSTRUCT"
    if parsed.pixel_bytes is not None:
        return "other" if modality in _NOT_SCANS else "image"
    # With no pixels, an image's class or no class at all means that the file ends early.
    return "image" if not sop_class or "Image Storage" in uid.UID(sop_class).name else "other"


def _frames(path: str, parsed: Parsed) -> tuple[Frame, ...]:
    top, dataset = parsed.elements, parsed.dataset
    shape_yx, count = (int(top.number("Rows")), int(top.number("Columns"))), int(top.number("NumberOfFrames", 1)) or 1
    pixels = shape_yx[0] * shape_yx[1]
    if pixels > MAX_PIXELS or count > MAX_FRAMES:
        raise CaseError(
            f"it declares {count:,} frames of {pixels:,} pixels; the limits are {MAX_FRAMES:,} and {MAX_PIXELS:,}."
        )
    if not pixels or (parsed.pixel_bytes or 0) * 8 < count * pixels * top.number("BitsAllocated", 1):
        raise CaseError(CUT_SHORT)

    each = [top] * count
    if dataset is not None:
        for shared in dataset.get("SharedFunctionalGroupsSequence") or ():
            top |= _flattened(shared)
        each = [top | _flattened(own) for own in dataset.get("PerFrameFunctionalGroupsSequence") or ()] or [top] * count
        if len(each) != count:
            raise CaseError(f"it has {count} frames but describes {len(each)}. Export it again.")
    is_described = count == 1 or each[0] is not each[1]  # One position cannot stand for several frames.
    frames = []
    for place, elements in enumerate(each):
        position = _sized(elements.numbers("ImagePositionPatient"), 3) if is_described else ()
        orientation = _sized(elements.numbers("ImageOrientationPatient"), 6)
        spacing = _sized(elements.numbers("PixelSpacing"), 2)
        orientation, spacing = orientation if any(orientation) else (), spacing if min(spacing, default=0) > 0 else ()
        frames.append(Frame(path, place, shape_yx, position, orientation, spacing, elements))
    return tuple(frames)


def _flattened(groups: Dataset) -> Elements:
    merged = Elements({})
    for keyword in _FUNCTIONAL_GROUPS:
        if tag_of(keyword) in groups and (items := groups[tag_of(keyword)].value):
            merged |= Elements.of(items[0])
    return merged


def _sized(numbers: tuple[float, ...], count: int) -> tuple[float, ...]:
    return numbers if len(numbers) == count and abs(sum(numbers)) < 1e9 else ()  # NaN fails the comparison too.
