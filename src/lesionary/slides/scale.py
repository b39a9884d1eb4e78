"""Settles a slide's micrometres per pixel, without guessing."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from lesionary.errors import CaseError
from lesionary.slides.slide import Slide

TABLE, VENDOR, TAGS = "table", "scanner metadata", "TIFF tags"
# Programs write 72 to 1,200 dpi into TIFF tags without knowing the scale, and converters 1 mm into a vendor's field.
_PLAUSIBLE_MPP = {VENDOR: (0.05, 80.0), TAGS: (0.05, 20.0)}
_ALIKE = 1.05
_ADVICE = "Enter the scanner's micrometres per pixel in the column 'mpp'."


@dataclass(frozen=True)
class RecordedScale:
    source: str
    mpp_x: float
    mpp_y: float

    @property
    def is_plausible(self) -> bool:
        low, high = _PLAUSIBLE_MPP[self.source]
        return low <= self.mpp_x <= high and low <= self.mpp_y <= high


def with_scale(slide: Slide, recorded: Iterable[RecordedScale], table_mpp: float | None) -> Slide:
    """The table's value comes first, and then the first plausible one of `recorded`."""
    found = next((scale for scale in recorded if scale.is_plausible), None)
    if table_mpp is not None:
        differs = found and not 1 / _ALIKE <= found.mpp_x / table_mpp <= _ALIKE
        notes = ("The table's mpp differs from the file's by more than 5%, and was used.",) if differs else ()
        return replace(slide, mpp=table_mpp, mpp_source=TABLE, notes=slide.notes + notes)
    if found is None:
        if slide.is_plain:
            return slide
        raise CaseError(f"it records no pixel size that can be trusted, and a magnification is not one. {_ADVICE}")
    if not 1 / _ALIKE <= found.mpp_x / found.mpp_y <= _ALIKE:
        raise CaseError(f"it records pixels of {found.mpp_x:g} × {found.mpp_y:g} µm, which are not square. {_ADVICE}")
    return replace(slide, mpp=float(f"{(found.mpp_x + found.mpp_y) / 2:.7g}"), mpp_source=found.source)
