"""LIDC-IDRI's XML files: each reader's outlines and ratings for one CT series."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from lesionary.errors import CaseError

ATTRIBUTES = ("subtlety", "calcification", "sphericity", "margin", "lobulation", "spiculation", "texture")
_MOST_BYTES = 100_000_000


@dataclass(frozen=True)
class Contour:
    z_mm: float
    pixels_yx: tuple[tuple[float, float], ...]
    is_hole: bool


@dataclass(frozen=True)
class Mark:
    """One reader's nodule of 3 mm or more. Smaller ones have neither outline nor rating."""

    reader: int
    scores: dict[str, str]
    contours: tuple[Contour, ...]


def read_marks(path: Path) -> tuple[str, list[Mark]] | None:
    """The series' UID and its marks. None for other XML, such as the readings of the chest radiographs."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise CaseError(f"it is larger than {_MOST_BYTES // 1_000_000} MB, which no LIDC reading is.")
        root = ElementTree.parse(path).getroot()
        if not root.tag.endswith("LidcReadMessage"):
            return None
        marks = [
            Mark(reader, scores, contours)
            for reader, session in enumerate(root.iterfind("{*}readingSession"), start=1)
            for nodule in session.iterfind("{*}unblindedReadNodule")
            if (scores := _scores(nodule)).get("malignancy", "0") not in ("", "0")
            and (contours := tuple(map(_contour, nodule.iterfind("{*}roi"))))
        ]
    except (ElementTree.ParseError, ValueError, OSError) as error:
        raise CaseError(f"it cannot be read ({error}). Download it again.") from None
    return root.findtext("{*}ResponseHeader/{*}SeriesInstanceUid", "").strip(), marks


def _scores(nodule: ElementTree.Element) -> dict[str, str]:
    return {item.tag.rpartition("}")[2]: (item.text or "").strip() for item in nodule.iterfind("{*}characteristics/*")}


def _contour(roi: ElementTree.Element) -> Contour:
    pixels = tuple(
        (float(edge.findtext("{*}yCoord", "")), float(edge.findtext("{*}xCoord", "")))
        for edge in roi.iterfind("{*}edgeMap")
    )
    is_hole = roi.findtext("{*}inclusion", "").strip().upper() == "FALSE"
    return Contour(float(roi.findtext("{*}imageZposition", "")), pixels, is_hole)
