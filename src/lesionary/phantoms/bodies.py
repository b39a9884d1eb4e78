"""Body phantoms: thin CT slabs of a chest or an abdomen, each with a lesion in one organ and a sentence about it."""

from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from scipy import ndimage

from lesionary.phantoms.demo_tables import write_demo_tables

_SHAPE_XYZ, _SPACING_XYZ_MM = (200, 150, 4), np.array([1.6, 1.6, 3.0])
# Ellipses in LPS: centre and radii in mm, and HU.
_WALL = {"fat": (0, 0, 150, 108, -100), "muscle": (0, 0, 138, 96, 45)}
_SPINE = {"spine": (0, 62, 19, 17, 380)}
_LEVELS = {
    "chest": {
        "right lung": (-72, 5, 52, 72, -820),
        "left lung": (74, 8, 48, 70, -820),
        "heart": (14, -25, 40, 36, 130),
    },
    "abdomen": {
        "inner fat": (0, 0, 128, 86, -90),
        "liver": (-68, -22, 54, 48, 105),
        "spleen": (96, -4, 24, 40, 95),
        "right kidney": (-54, 52, 24, 22, 180),
        "left kidney": (52, 52, 24, 22, 180),
    },
}
_HOSTS = {"chest": ("right lung", "left lung"), "abdomen": ("liver", "liver", "spleen", "right kidney", "left kidney")}
_LESION_HU = {"nodule": 40, "mass": 55, "cyst": 5}
_LARGE_FROM_MM = 11


def _body_phantom(rng: np.random.Generator) -> tuple[np.ndarray, dict[str, str]]:
    """Return HU as (x, y, z), with the cells of its row."""
    level, scale = str(rng.choice(list(_LEVELS))), rng.uniform(0.88, 1.03)
    middle_px = np.array(_SHAPE_XYZ[:2]) / 2
    position_mm = (np.moveaxis(np.indices(_SHAPE_XYZ[:2]), 0, -1) + 0.5 - middle_px) * _SPACING_XYZ_MM[:2]
    hu, organs = np.full(_SHAPE_XYZ[:2], -1000.0), {}
    for name, (*shape_mm, organ_hu) in (_WALL | _LEVELS[level] | _SPINE).items():
        centre_mm, radii_mm = organs[name] = np.reshape(shape_mm, (2, 2)) * scale + rng.normal(0, 1.5, (2, 2))
        hu[np.linalg.norm((position_mm - centre_mm) / radii_mm, axis=-1) <= 1] = organ_hu + rng.normal(0, 10)

    host, radius_mm = str(rng.choice(_HOSTS[level])), rng.uniform(5, 15)
    centre_mm = organs[host][0] + rng.uniform(-0.5, 0.5, 2) * organs[host][1]
    is_large = radius_mm + rng.normal(0, 1) > _LARGE_FROM_MM
    kind = "cyst" if level == "abdomen" and rng.random() < 0.5 else "mass" if is_large else "nodule"
    is_calcified = kind != "cyst" and rng.random() < 0.3
    distance_mm = np.linalg.norm(position_mm - centre_mm, axis=-1)
    hu[distance_mm <= radius_mm] = _LESION_HU[kind] + rng.normal(0, 12)
    hu[distance_mm <= 0.4 * radius_mm] += is_calcified * rng.uniform(100, 500)
    slab = ndimage.gaussian_filter(hu, 0.7)[..., None] + rng.normal(0, 25, _SHAPE_XYZ)

    (x0, y0), (x1, y1) = middle_px + (centre_mm + np.array([[-1], [1]]) * radius_mm) / _SPACING_XYZ_MM[:2]
    attributes = ["large"] * bool(is_large) + ["calcified"] * is_calcified
    report = f"There is a {' '.join([*attributes, kind])} in the {host} BOOKMARK. No pleural effusion."
    box = f"{x0:.1f} {y0:.1f} 1 {x1:.1f} {y1:.1f} 3"
    return slab.astype(np.int16), {"box": box, "tags": "|".join([host, kind, *attributes]), "report": report}


def write_body_cohort(folder: Path, patient_count: int, *, seed: int = 0, prefix: str = "phantom") -> pd.DataFrame:
    """Write images, and return their table. Every fourth patient has two lesions."""
    rng, rows = np.random.default_rng(seed), []
    (folder / "images").mkdir(parents=True, exist_ok=True)
    to_ras = np.diag([*_SPACING_XYZ_MM * [-1, -1, 1], 1])
    for patient in range(1, patient_count + 1):
        age = int(rng.normal(63, 9))
        for lesion in range(1, 3 if patient % 4 == 0 else 2):
            case_id, (hu, cells) = f"{prefix}-{patient:03d}-{lesion}", _body_phantom(rng)
            nibabel.save(nibabel.Nifti1Image(hu, to_ras), folder / f"images/{case_id}.nii.gz")
            rows.append(
                {"case_id": case_id, "patient_id": f"{prefix}-{patient:03d}", "image": f"images/{case_id}.nii.gz"}
                | {"modality": "CT", **cells, "age": age}
            )
    return pd.DataFrame(rows)


def write_body_demo(folder: Path, times: int) -> None:
    """The cohort has no tags: they are mined from its reports."""
    cohort, new = write_body_cohort(folder, 140 * times), write_body_cohort(folder, 5, seed=1, prefix="new-phantom")
    write_demo_tables(folder, cohort=cohort.drop(columns="tags"), new=new.drop(columns=["tags", "report"]))
