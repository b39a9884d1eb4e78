"""Plain 2D images, which record no scale that can be trusted."""

from pathlib import Path

import numpy as np
from PIL import ImageOps

from lesionary.errors import CaseError
from lesionary.geometry import Grid
from lesionary.images.volume import Volume
from lesionary.slides.pictures import opened_picture


def open_picture(path: Path, *, as_labels: bool) -> Volume:
    """With `as_labels`, each colour keeps a value of its own; otherwise colour becomes grey."""
    with opened_picture(path, if_too_large="Crop it around the lesion, or shrink a mask of tissue.") as stored:
        if stored.format == "TIFF" and getattr(stored, "n_frames", 1) > 1:
            raise CaseError("it is a TIFF of several pages. Save the stack as NIfTI or NRRD, with its spacing.")
        picture = ImageOps.exif_transpose(stored)

    notes: tuple[str, ...] = ()
    if picture.mode in {"L", "I", "F"} or picture.mode.startswith("I;") or (as_labels and picture.mode in {"P", "1"}):
        values = np.asarray(picture).astype(np.uint8) if picture.mode == "1" else np.asarray(picture)
    else:
        rgba = np.asarray(picture.convert("RGBA"))
        is_grey = (rgba[..., :3] == rgba[..., :1]).all()
        if as_labels:
            colours = rgba[..., 0] if is_grey else rgba[..., :3].astype(np.int32) @ [1 << 16, 1 << 8, 1]
            values = colours * (rgba[..., 3] > 0)
        else:
            values = np.asarray(picture.convert("L"))
            notes = () if is_grey else ("The colour image was turned to grey.",)
    stack = values[None]
    return Volume(
        grid=Grid.axial(stack.shape),
        read_slices=lambda slices: stack[slices],
        has_scale=False,
        is_picture=True,
        is_flat=True,
        notes=notes,
    )
