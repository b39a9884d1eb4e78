"""Kidney biopsy phantoms: cores of tubules, with round glomeruli of which some are sclerosed."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from PIL import Image, ImageDraw, ImageFilter

from lesionary.annotations.qupath import Drawn, to_geojson
from lesionary.phantoms.demo_tables import write_demo_tables
from lesionary.phantoms.slides import write_slide

MPP = 3.0
_SIZE_PX = (1100, 640)
_CORES_PX = ((40, 40, 1060, 290), (120, 350, 1000, 600))
_GLASS = (245, 244, 246)
_STAINS = {  # Stroma, tubules, nuclei and scars.
    "PAS": ((214, 150, 196), (228, 182, 216), (92, 52, 140), (190, 70, 150)),
    "Masson": ((178, 156, 204), (212, 130, 150), (90, 40, 80), (126, 96, 180)),
}


def biopsy_phantom(stain: str, rng: np.random.Generator) -> tuple[np.ndarray, list[Drawn]]:
    """Two cores of tissue at `MPP`, as (y, x, 3) uint8, and the box of each glomerulus."""
    tints = np.array(_STAINS[stain]) + rng.integers(-10, 11, 3)
    stroma, tubule, nucleus, scar = (tuple(tint) for tint in tints.tolist())
    picture, drawn = Image.new("RGB", _SIZE_PX, _GLASS), []
    pen = ImageDraw.Draw(picture)

    def disc(centre: np.ndarray, radius: float | np.ndarray, colour: tuple[int, ...]) -> None:
        pen.ellipse([*(centre - radius), *(centre + radius)], colour)

    for core in _CORES_PX:
        low, high = np.reshape(core, (2, 2))
        pen.rounded_rectangle(core, 40, stroma)
        for centre in rng.uniform(low + 24, high - 24, (420, 2)):
            disc(centre, radii := rng.uniform(7, 17, 2), tubule)
            disc(centre, 0.35 * radii, _GLASS)
        for centre in rng.uniform(low + 12, high - 12, (900, 2)):
            disc(centre, 1.2, nucleus)
        for x in np.arange(low[0] + 70, high[0] - 60, 105):
            if rng.random() < 0.45:
                continue
            is_sclerosed = rng.random() < 0.3
            centre = np.array([x + rng.uniform(-14, 14), rng.uniform(low[1] + 50, high[1] - 50)])
            radii = rng.uniform(0.9, 1.1, 2) * rng.uniform(27, 34) * (0.8 if is_sclerosed else 1)
            disc(centre, radii, scar)
            if not is_sclerosed:
                disc(centre, radii - 2, _GLASS)
                disc(centre, radii - 6, stroma)
            for offset in rng.uniform(-0.55, 0.55, (8 if is_sclerosed else 70, 2)):
                disc(centre + offset * radii, 1.6, nucleus)
            drawn.append(
                Drawn(shapely.box(*(centre - radii), *(centre + radii)), "sclerosed" if is_sclerosed else "glomerulus")
            )
    rgb = np.asarray(picture.filter(ImageFilter.GaussianBlur(0.7))) + rng.normal(0, 2, (*_SIZE_PX[::-1], 1))
    return rgb.clip(0, 255).astype(np.uint8), drawn


def write_biopsy_cohort(folder: Path, patient_count: int, *, seed: int = 0, prefix: str = "phantom") -> pd.DataFrame:
    """Write a slide and its annotations for each patient, and return their table."""
    rng, rows = np.random.default_rng(seed), []
    for kind in ("slides", "annotations"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    for patient in range(1, patient_count + 1):
        name, stain = f"{prefix}-{patient:03d}", list(_STAINS)[patient % len(_STAINS)]
        rgb, drawn = biopsy_phantom(stain, rng)
        paths = {"image": f"slides/{name}.tiff", "annotations": f"annotations/{name}.geojson"}
        write_slide(folder / paths["image"], rgb, MPP)
        (folder / paths["annotations"]).write_text(to_geojson(drawn, regions=[shapely.box(0, 0, *_SIZE_PX)]), "utf-8")
        rows.append({"case_id": name, "patient_id": name, **paths, "stain": stain})
    return pd.DataFrame(rows)


def write_glomerulus_demo(folder: Path, times: int) -> None:
    """One test set, since every fold would train a network."""
    cohort, new = write_biopsy_cohort(folder, 20 * times), write_biopsy_cohort(folder, 2, seed=1, prefix="new")
    split = (["train"] * 10 + ["validation"] * 4 + ["test"] * 6) * times
    write_demo_tables(folder, cohort=cohort.assign(split=split), new=new.drop(columns="annotations"))
