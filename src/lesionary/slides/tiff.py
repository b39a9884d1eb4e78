"""Finds the slide among a TIFF's pages, and the scale that the file records."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT, TiffFile, TiffPage

from lesionary.errors import CaseError
from lesionary.slides.formats import MAX_PIXELS
from lesionary.slides.pictures import PictureLevel
from lesionary.slides.scale import TAGS, VENDOR, RecordedScale
from lesionary.slides.slide import Slide
from lesionary.slides.tiff_levels import level_of

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # What matters of its warnings becomes a message.

_MOST_PAGES = 200
_LARGEST_FIELD_PX = 1024  # A flat TIFF with a scale is a tile or a field of view up to this side, and a scan above.
_ASSOCIATED = re.compile(r"^(label|macro|overview)\b|<ImageType>(label|overview)", re.IGNORECASE | re.MULTILINE)
_MICROMETRES_IN: dict[int, int] = {
    RESUNIT.INCH: 25_400,
    RESUNIT.CENTIMETER: 10_000,
    RESUNIT.MILLIMETER: 1000,
    RESUNIT.MICROMETER: 1,
}
_MICROMETRES_IN_OME = {"µm": 1, "μm": 1, "um": 1, "nm": 0.001, "mm": 1000, "cm": 10_000, "m": 1e6}


def is_tiff_scan(path: Path, *, is_tiling_enough: bool) -> bool:
    with TiffFile(path) as tiff:
        pages = _pages(tiff)
        return _is_scan(pages, _largest(pages), has_table_scale=False, is_tiling_enough=is_tiling_enough)


def open_tiff(path: Path, *, has_table_scale: bool) -> tuple[Slide, list[RecordedScale]] | None:
    """None if the file has a vendor's own layout, which is for OpenSlide."""
    with ExitStack() as stack:
        tiff = stack.enter_context(TiffFile(path))
        pages = _pages(tiff)
        base = _largest(pages)
        if _needs_openslide(path, base):
            return None
        recorded, notes = list(_recorded_scales(pages[0], base)), []
        if sum(page.shape == base.shape for page in pages) > 1 and not pages[0].is_svs:
            if base.samplesperpixel < 3:
                raise CaseError("it is a TIFF of several channels or planes. Export one 8-bit RGB picture.")
            notes.append("The TIFF holds several pictures of full size; the first was read.")
        if not _is_scan(pages, base, has_table_scale=has_table_scale):
            return Slide(levels=[PictureLevel(path)], is_plain=True, notes=tuple(notes)), recorded
        levels = [level_of(page) for page in _pyramid(pages, base)]
        if len(levels) == 1 and not base.is_tiled:
            notes.append("The TIFF is flat, which is slow to read. A tiled one with a pyramid is faster.")
        return Slide(levels=levels, notes=tuple(notes), close=stack.pop_all().close), recorded


def _pages(tiff: TiffFile) -> list[TiffPage]:
    top = [page.aspage() for page in islice(tiff.pages, _MOST_PAGES)]
    return [one for page in top for one in (page, *(below.aspage() for below in page.pages or ()))]


def _is_associated(page: TiffPage) -> bool:
    """A photograph of the label or of the whole glass, which may show the patient's name."""
    return bool(_ASSOCIATED.search(page.description)) or page.subfiletype == 9


def _largest(pages: list[TiffPage]) -> TiffPage:
    if not (candidates := [page for page in pages if not _is_associated(page)]):
        raise CaseError("it holds no slide, or only a label. It may be cut short; export it again.")
    return max(candidates, key=lambda page: page.imagewidth * page.imagelength)


def _is_scan(pages: list[TiffPage], base: TiffPage, *, has_table_scale: bool, is_tiling_enough: bool = True) -> bool:
    if len({page.shape for page in pages}) > 1 or base.imagewidth * base.imagelength > MAX_PIXELS or base.is_svs:
        return True
    if base.photometric not in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
        return False
    has_scale = has_table_scale or any(scale.is_plausible for scale in _recorded_scales(pages[0], base))
    if base.is_tiled:
        return has_scale or is_tiling_enough
    return has_scale and max(base.imagewidth, base.imagelength) > _LARGEST_FIELD_PX


def _needs_openslide(path: Path, base: TiffPage) -> bool:
    if base.is_svs:
        return base.compression == COMPRESSION.APERIO_JP2000_YCBC
    from lesionary.slides.vendors import vendor_of

    return vendor_of(path) not in (None, "generic-tiff", "aperio", "dicom")


def _pyramid(pages: list[TiffPage], base: TiffPage) -> list[TiffPage]:
    """The base and its smaller copies, the finest first."""
    by_width = {base.imagewidth: base}
    for page in pages[pages.index(base) + 1 :]:
        if page.shape == base.shape and not base.is_svs:
            break  # What follows belongs to another picture.
        expected_height = base.imagelength * page.imagewidth / base.imagewidth
        is_alike = abs(page.imagelength - expected_height) <= 2 + 2 * base.imagelength / base.imagewidth
        if is_alike and (page.is_tiled or page.is_reduced) and not (_is_associated(page) or page.is_mask):
            by_width.setdefault(page.imagewidth, page)
    return [by_width[width] for width in sorted(by_width, reverse=True)]


def _recorded_scales(first: TiffPage, base: TiffPage) -> Iterator[RecordedScale]:
    description = base.description or first.description
    with suppress(ValueError):
        if found := re.search(r"\|\s*MPP\s*=\s*([\d.,]+)", description):
            mpp = float(found[1].replace(",", "."))
            yield RecordedScale(VENDOR, mpp, mpp)
        for pixels in re.findall(r"<(?:\w+:)?Pixels\b([^>]*)>", description):
            given = dict(re.findall(r'(\w+)="([^"]*)"', pixels))
            if given.get("SizeX") == str(base.imagewidth):
                mpp_x, mpp_y = (
                    float(given.get(name, 0)) * _MICROMETRES_IN_OME.get(given.get(f"{name}Unit", "µm"), 0)
                    for name in ("PhysicalSizeX", "PhysicalSizeY")
                )
                yield RecordedScale(VENDOR, mpp_x, mpp_y)
    is_imagej_micrometres = re.search(r"^unit=(micron|um|µm|\\u00B5m)", description, re.MULTILINE)
    unit_um = 1 if is_imagej_micrometres else _MICROMETRES_IN.get(base.resolutionunit)
    with suppress(ZeroDivisionError):
        if unit_um:
            yield RecordedScale(TAGS, unit_um / base.resolution[0], unit_um / base.resolution[1])
