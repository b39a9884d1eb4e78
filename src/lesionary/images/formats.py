"""Chooses the reader for a file."""

from pathlib import Path

from lesionary.errors import CaseError
from lesionary.images.itk import detached_data, open_itk
from lesionary.images.nifti import open_nifti
from lesionary.images.pictures import open_picture
from lesionary.images.volume import Volume, reading

NIFTI = (".nii", ".nii.gz")
ITK = (".nrrd", ".nhdr", ".mha", ".mhd")
PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")


def has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.name.lower().endswith(suffixes)


def is_image(path: Path) -> bool:
    return path.is_dir() or has_suffix(path, NIFTI + ITK + PICTURES)


def open_volume(path: Path, *, volume_index: int | None = None, as_labels: bool = False) -> Volume:
    with reading(path):
        if has_suffix(path, NIFTI):
            return open_nifti(path, volume_index)
        if has_suffix(path, ITK):
            return open_itk(path, volume_index)
        if has_suffix(path, PICTURES):
            return open_picture(path, as_labels=as_labels)
        raise CaseError("lesionary does not read this format. Give NIfTI, NRRD, MetaImage, PNG, JPEG, TIFF or BMP.")


def files_of(path: Path) -> list[Path]:
    """Every file whose content decides what `open_volume(path)` reads."""
    if path.is_dir():
        return sorted(entry for entry in path.rglob("*") if entry.is_file())
    return [path, *(detached_data(path) if has_suffix(path, (".nhdr", ".mhd")) else [])]
