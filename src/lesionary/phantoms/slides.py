"""Writes generated pixels as a scanner would."""

from pathlib import Path

import numpy as np
import tifffile

from lesionary.slides.levels import shrunk

_TILE_PX = 256
_LEVEL_STEP = 4


def write_slide(path: Path, rgb: np.ndarray, mpp: float | None) -> None:
    """Save (y, x, 3) uint8 as a tiled, pyramidal JPEG TIFF. With no `mpp`, it records no scale."""
    with tifffile.TiffWriter(path) as tiff:
        step = 1
        while step == 1 or max(rgb.shape) >= _TILE_PX:
            tiff.write(
                rgb,
                tile=(_TILE_PX, _TILE_PX),
                photometric="rgb",
                compression="jpeg",
                compressionargs={"level": 90},
                subfiletype=int(step > 1),
                resolution=(10_000 / mpp / step,) * 2 if mpp else None,
                resolutionunit="CENTIMETER" if mpp else None,
                metadata=None,
            )
            rgb, step = shrunk(rgb, _LEVEL_STEP), step * _LEVEL_STEP
