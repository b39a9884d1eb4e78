"""Writes volumes and masks as NIfTI that holds voxels and geometry, and nothing else."""

from pathlib import Path

import nibabel
import numpy as np
from isal import igzip

from lesionary.geometry import Grid
from lesionary.images.nifti import RAS_TO_LPS
from lesionary.store.files import write_atomically


def save_nifti(path: Path, values_zyx: np.ndarray, grid: Grid) -> None:
    values = values_zyx.view(np.uint8) if values_zyx.dtype == bool else values_zyx
    image = nibabel.Nifti1Image(values.T, RAS_TO_LPS @ grid.affine[:, [2, 1, 0, 3]])
    image.header.set_xyzt_units("mm")
    write_atomically(path, igzip.compress(image.to_bytes(), compresslevel=1, mtime=0), durable=False)
