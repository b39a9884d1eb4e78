"""Small files and quick runs for the tests."""

import subprocess
import sys

import nibabel
import numpy as np
import SimpleITK as sitk

import lesionary
from lesionary.images.loading import LesionSource, load_lesions

SPACING_XYZ = (0.8, 0.5, 3.0)
ORIGIN_LPS = (-20.0, 11.0, 40.0)
QUIET = {"workers": 1, "quiet": True}


def lopsided_ct(seed=0):
    """HU and mask as (z, y, x). The lesion is an L of 3 × 8 × 5 + 2 × 3 × 6 = 156 voxels, brighter to the left."""
    rng = np.random.default_rng(seed)
    mask = np.zeros((9, 40, 30), np.uint8)
    mask[3:6, 12:20, 8:13] = mask[3:5, 12:15, 13:19] = 1
    hu = np.where(mask, 10 * np.arange(30), -800) + rng.normal(0, 40, mask.shape)
    return hu.astype(np.int16), mask


def lps_affine(spacing_xyz=SPACING_XYZ, origin_lps=ORIGIN_LPS):
    affine = np.diag([*spacing_xyz, 1.0])
    affine[:3, 3] = origin_lps
    return affine


def nifti_image(values_zyx, affine_lps=None):
    affine = np.diag([-1.0, -1, 1, 1]) @ (lps_affine() if affine_lps is None else affine_lps)
    return nibabel.Nifti1Image(values_zyx.T, affine)


def write_nifti(path, values_zyx, affine_lps=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nifti_image(values_zyx, affine_lps), path)
    return path


def write_itk(path, values_zyx, orientation="LPS"):
    image = sitk.GetImageFromArray(values_zyx)
    image.SetSpacing(SPACING_XYZ)
    image.SetOrigin(ORIGIN_LPS)
    sitk.WriteImage(sitk.DICOMOrient(image, orientation), str(path))
    return path


def load(image, mask=None, **cells):
    (lesion,) = load_lesions(LesionSource(images=(image,), mask=mask, **cells))
    return lesion


def lesion_of(folder, values_zyx, mask_zyx, affine_lps=None, **cells):
    image = write_nifti(folder / "image.nii.gz", values_zyx, affine_lps)
    return load(image, write_nifti(folder / "mask.nii.gz", mask_zyx, affine_lps), **cells)


def notes(lesion):
    return " ".join(lesion.facts.notes)


def quick_train(table, out, task="classify", settings=None, **options):
    """A run without pretrained weights, with few trees, and one repeat unless told otherwise."""
    uses_auto = options.get("method", "auto") == "auto" and "recipe" not in options
    settings = {"trees": 10} | ({"encoder": "none"} if uses_auto else {}) | (settings or {})
    return lesionary.train(table, task=task, out=out, settings=settings, **{"repeats": 1, **QUIET, **options})


def command(*arguments, **keywords):
    line = [sys.executable, "-m", "lesionary", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False, **keywords)


def python(code, *arguments, **keywords):
    line = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False, **keywords)
