"""Chooses the reader for a slide. Each reader's libraries load only when it is needed."""

import re
from pathlib import Path

from lesionary.errors import CaseError, reading
from lesionary.slides.formats import PICTURES, SCANS, TIFFS, files_in, is_dicom_slide
from lesionary.slides.pictures import PictureLevel
from lesionary.slides.scale import RecordedScale, with_scale
from lesionary.slides.slide import Slide


def is_slide(path: Path, *, is_tiling_enough: bool = True) -> bool:
    """Whether it is a scan, not a plain picture or a volume. A tiled TIFF with no scale or pyramid may be either."""
    if path.suffix.lower() in TIFFS and not path.is_dir():
        from lesionary.slides.tiff import is_tiff_scan

        try:
            with reading(path):
                return is_tiff_scan(path, is_tiling_enough=is_tiling_enough)
        except CaseError:
            return False  # Whoever opens it says what is wrong.
    return path.suffix.lower() in SCANS or is_dicom_slide(path)


def open_slide(path: Path, *, mpp: float | None = None) -> Slide:
    """Open a scan or a plain picture. `mpp`, from the table, overrides what the file records."""
    with reading(path):
        slide, recorded = _open(path, has_table_scale=mpp is not None)
        try:
            return with_scale(slide, recorded, mpp)
        except CaseError:
            slide.close()
            raise


def slide_files(path: Path) -> list[Path]:
    """Every file whose content decides the slide's pixels."""
    with reading(path):
        if is_dicom_slide(path):
            from lesionary.slides.dicom import level_files

            return level_files(path)
        if path.is_dir():
            raise CaseError("the folder holds no DICOM slide. Give the slide's file, or the folder with its files.")
        if path.suffix.lower() == ".mrxs":
            return [path, *sorted(files_in(path.with_suffix("")))]
        if path.suffix.lower() in (".vms", ".vmu"):
            named = set(re.findall(r"=\s*(.*\S)", path.read_text(errors="replace")))
            return [path, *sorted(file for file in files_in(path.parent) if file.name in named)]
        return [path]


def _open(path: Path, *, has_table_scale: bool) -> tuple[Slide, list[RecordedScale]]:
    suffix = path.suffix.lower()
    if is_dicom_slide(path):
        from lesionary.slides.dicom import open_dicom_slide

        return open_dicom_slide(path)
    if suffix in (*TIFFS, ".svs", ".qptiff"):
        from lesionary.slides.tiff import open_tiff

        if opened := open_tiff(path, has_table_scale=has_table_scale):
            return opened
    elif suffix in PICTURES:
        return Slide(levels=[PictureLevel(path)], is_plain=True), []
    from lesionary.slides.vendors import open_with_openslide

    return open_with_openslide(path)
