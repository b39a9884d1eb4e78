"""Chooses the reader for a file."""

from collections.abc import Sequence
from pathlib import Path

from lesionary.errors import CaseError, reading
from lesionary.images.dicom.files import is_dicom_file
from lesionary.images.itk import detached_data, open_itk
from lesionary.images.nifti import open_nifti
from lesionary.images.pictures import open_picture
from lesionary.images.volume import Volume
from lesionary.slides.formats import PICTURES, SCANS

NIFTI = (".nii", ".nii.gz")
NRRD = (".nrrd", ".nhdr")
ITK = (*NRRD, ".mha", ".mhd")


def has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.name.lower().endswith(suffixes)


def is_dicom(path: Path) -> bool:
    """DICOM files go by any name, so their content decides."""
    return path.is_dir() or (not has_suffix(path, NIFTI + ITK + PICTURES) and is_dicom_file(path))


def is_image(path: Path) -> bool:
    return has_suffix(path, NIFTI + ITK + PICTURES + SCANS) or is_dicom(path)


def open_volume(
    path: Path,
    *,
    volume_index: int | None = None,
    as_labels: bool = False,
    series_uid: str | None = None,
    mask: Path | None = None,
    series_files: Sequence[str] = (),
) -> Volume:
    """The last three concern DICOM: the series to choose, a mask that may name it, and its files if they are known."""
    with reading(path):
        if is_dicom(path):
            from lesionary.images.dicom.series import open_series  # pydicom is slow to load.

            return open_series(path, volume_index=volume_index, series_uid=series_uid, mask=mask, files=series_files)
        if has_suffix(path, NIFTI):
            return open_nifti(path, volume_index, as_labels=as_labels)
        if has_suffix(path, ITK):
            return open_itk(path, volume_index)
        if has_suffix(path, PICTURES):
            return open_picture(path, as_labels=as_labels)
        if has_suffix(path, SCANS):
            raise CaseError("it is a whole slide, and this task or model is for lesions.")
        raise CaseError(
            "lesionary does not read this format. Give DICOM, NIfTI, NRRD, MetaImage, PNG, JPEG, TIFF or BMP."
        )


def files_of(path: Path) -> list[Path]:
    """Every file whose content decides what is read from a mask, or from an image that is not DICOM."""
    if path.is_dir():
        raise CaseError(f"the mask {path.name} is a folder. Give the SEG, RTSTRUCT or label image in it.")
    return [path, *(detached_data(path) if has_suffix(path, (".nhdr", ".mhd")) else [])]
