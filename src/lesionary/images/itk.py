"""NRRD and MetaImage, read with SimpleITK."""

import math
import re
from functools import cache, partial
from pathlib import Path

import numpy as np

from lesionary.errors import CaseError, reading
from lesionary.geometry import MAX_VOXELS, Grid
from lesionary.images.volume import Volume, pick_volume

_HEADER_BYTES = 1 << 16
_MOST_VOLUMES = 100_000
_SPACING_FIELD = re.compile(rb"^\s*(space directions|spacings|ElementSpacing|ElementSize)\s*[:=]", re.MULTILINE)
_DATA_FILE_FIELD = re.compile(rb"^\s*(?:data ?file\s*:|ElementDataFile\s*=)\s*(.+?)\s*$", re.MULTILINE)


def open_itk(path: Path, volume_index: int | None) -> Volume:
    layers, _ = open_itk_layers(path)
    return layers[pick_volume(len(layers), volume_index)]


def open_itk_layers(path: Path) -> tuple[list[Volume], dict[str, str]]:
    """Every volume along the fourth axis, and the header's fields."""
    import SimpleITK as sitk  # Slow to load, and NIfTI users never need it.

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    dimensions, components = reader.GetDimension(), reader.GetNumberOfComponents()
    spatial = min(dimensions, 3)
    steps_xyz = np.eye(3)
    directions = np.reshape(reader.GetDirection(), (dimensions, dimensions))
    steps_xyz[:spatial, :spatial] = (directions * reader.GetSpacing())[:spatial, :spatial].T
    shape_zyx = (*reader.GetSize(), 1)[:3][::-1]
    grid = Grid.from_axes(shape_zyx, steps_xyz[::-1], (*reader.GetOrigin(), 0.0)[:3])
    count = components * math.prod(reader.GetSize()[3:])
    if count * math.prod(shape_zyx) > MAX_VOXELS or count > _MOST_VOLUMES:
        raise CaseError(
            f"its {count:,} volumes pass the limit of {_MOST_VOLUMES:,} or of {MAX_VOXELS:,} voxels. Save one alone."
        )

    @cache
    def voxels() -> np.ndarray:
        with reading(path):
            return sitk.GetArrayFromImage(reader.Execute()).reshape(-1, *shape_zyx, components)

    def read_slices(volume: int, slices: slice) -> np.ndarray:
        return voxels()[volume // components, slices, ..., volume % components]

    # ITK answers 1 mm for a header that gives no spacing, so the header itself has to be asked.
    has_scale = _SPACING_FIELD.search(_header(path)) is not None
    layers = [
        Volume(grid=grid, read_slices=partial(read_slices, volume), has_scale=has_scale, is_flat=dimensions == 2)
        for volume in range(count)
    ]
    return layers, {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}


def detached_data(path: Path) -> list[Path]:
    """The file that holds the voxels of a .mhd or .nhdr header; empty if they follow the header."""
    field = _DATA_FILE_FIELD.search(_header(path))
    if field is None or field[1].upper() == b"LOCAL":
        return []
    data = path.parent / field[1].decode(errors="replace")
    if not data.is_file():
        raise CaseError(f"{path.name} keeps its voxels in '{data.name}', which is not beside it. Copy both files.")
    return [data]


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES)
