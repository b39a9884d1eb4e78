"""NIfTI, read with nibabel, which keeps a sheared sform as it is."""

import math
from functools import cache
from pathlib import Path

import numpy as np
from isal import igzip

from lesionary.errors import CaseError, reading
from lesionary.geometry import Grid
from lesionary.images.volume import Volume, pick_volume

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
_FORMS_AGREE_MM = 0.01


def open_nifti(path: Path, volume_index: int | None, *, as_labels: bool) -> Volume:
    """A mask that gives no position counts as having no scale: its voxel size alone cannot place it."""
    import nibabel  # Slow to load, and DICOM users never need it.

    image = nibabel.load(path)
    header, stored = image.header, image.dataobj
    shape_xyz = (*image.shape, 1, 1)[:3]
    volume = pick_volume(math.prod(image.shape[3:]), volume_index)
    if stored.dtype.kind not in "iuf":
        raise CaseError("its voxels are colours or complex numbers. Export it with one value per voxel.")

    notes = []
    (sform, has_sform), (qform, has_qform) = header.get_sform(coded=True), header.get_qform(coded=True)
    if has_sform and has_qform and not np.allclose(sform, qform, atol=_FORMS_AGREE_MM):
        notes.append("The NIfTI sform and qform disagree; the sform was used.")
    if is_placed := bool(has_sform or has_qform):
        affine = RAS_TO_LPS @ (sform if has_sform else qform)
    else:
        used = "it was laid on the image voxel for voxel" if as_labels else "its voxel size was used"
        notes.append(f"The NIfTI {'mask' if as_labels else 'file'} gives no position in the patient; {used}.")
        affine = np.diag([*(*header.get_zooms(), 1, 1)[:3], 1.0])
    affine[:3] *= _MM_PER_UNIT.get(header.get_xyzt_units()[0], 1.0)
    grid = Grid(shape_xyz[::-1], affine[:, [2, 1, 0, 3]])

    @cache
    def unscaled() -> np.ndarray:
        size_bytes = math.prod(shape_xyz) * stored.dtype.itemsize
        # isal inflates several times faster than zlib, and inflating is most of the time on whole scans.
        with reading(path), (igzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            file.seek(stored.offset + volume * size_bytes)
            content = file.read(size_bytes)
            file.read(1)  # At the end of the file, this makes gzip check its checksum.
            if len(content) < size_bytes:
                raise EOFError("the voxels end early")
            return np.frombuffer(content, stored.dtype).reshape(grid.shape_zyx)

    def read_slices(slices: slice) -> np.ndarray:
        values = unscaled()[slices]
        if (stored.slope, stored.inter) == (1, 0):
            return values.astype(values.dtype.newbyteorder("="), copy=False)
        return values.astype(np.float32) * np.float32(stored.slope) + np.float32(stored.inter)

    return Volume(
        grid=grid,
        read_slices=read_slices,
        has_scale=is_placed or not as_labels,
        is_flat=len(image.shape) == 2,
        notes=tuple(notes),
    )
