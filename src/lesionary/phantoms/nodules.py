"""Lung nodule phantoms: CT crops whose size, spikes and calcium follow a hidden malignancy."""

from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from scipy import ndimage

from lesionary.phantoms.demo_tables import write_demo_tables

_SHAPE_XYZ = (56, 56, 22)


def nodule_phantom(
    malignancy: float, spacing_xyz_mm: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return HU and mask as (x, y, z), for a malignancy from 1 to 5."""
    position_mm = (np.moveaxis(np.indices(_SHAPE_XYZ), 0, -1) - np.array(_SHAPE_XYZ) / 2) * spacing_xyz_mm + 1e-3
    stretched = position_mm * rng.uniform(0.85, 1.15, 3)
    distance_mm = np.linalg.norm(stretched, axis=-1)
    radius_mm = np.clip(np.exp(1.15 + 0.14 * malignancy + rng.normal(0, 0.2)), 2.5, 10)
    spikes = rng.normal(size=(14, 3)) * [1, 1, 0.4]
    alignment = (stretched / distance_mm[..., None]) @ (spikes / np.linalg.norm(spikes, axis=1, keepdims=True)).T
    spikiness = np.clip(0.22 * (malignancy - 2.4) + rng.normal(0, 0.07), 0, None)
    mask = distance_mm <= radius_mm * (1 + spikiness * np.exp(45 * (alignment.max(axis=-1) - 1)))

    tissue_hu = np.full(_SHAPE_XYZ, -840.0)
    for _ in range(5):  # Vessels.
        through_mm, along = rng.uniform(-16, 16, 3), rng.normal(size=3)
        off_axis_mm = np.linalg.norm(np.cross(position_mm - through_mm, along / np.linalg.norm(along)), axis=-1)
        tissue_hu[off_axis_mm < rng.uniform(0.6, 1.2)] = -100
    tissue_hu[mask] = rng.normal(10, 30)
    tissue_hu[distance_mm < 0.55 * radius_mm] += max(0, 450 * (2.6 - malignancy) + rng.normal(0, 60))
    hu = ndimage.gaussian_filter(tissue_hu, 0.55 / spacing_xyz_mm) + rng.normal(0, 22, _SHAPE_XYZ)
    return hu.astype(np.int16), mask.astype(np.uint8)


def write_nodule_cohort(folder: Path, patient_count: int, *, seed: int = 0, prefix: str = "phantom") -> pd.DataFrame:
    """Write images and masks, and return their table. Every fifth patient has two nodules."""
    rng = np.random.default_rng(seed)
    for kind in ("images", "masks"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    rows = []
    for patient in range(1, patient_count + 1):
        site, age = ("A", "B")[patient % 2], int(rng.normal(63, 9))
        spacing_xyz_mm = np.array([0.7, 0.7, 1.5] if site == "A" else [0.8, 0.8, 2.0])
        for nodule in range(1, 3 if patient % 5 == 0 else 2):
            case_id = f"{prefix}-{patient:03d}-{nodule}"
            malignancy = float(np.clip(rng.uniform(1.2, 4.8) + 0.01 * (age - 63), 1, 5))
            paths = {kind: f"{kind}s/{case_id}.nii.gz" for kind in ("image", "mask")}
            for path, voxels in zip(paths.values(), nodule_phantom(malignancy, spacing_xyz_mm, rng), strict=True):
                nibabel.save(nibabel.Nifti1Image(voxels, np.diag([*spacing_xyz_mm, 1])), folder / path)
            ratings = np.clip(np.rint(malignancy + rng.normal(0, 0.5, 4)), 1, 5).astype(int)
            rows.append(
                {"case_id": case_id, "patient_id": f"{prefix}-{patient:03d}", **paths, "modality": "CT"}
                | {"ratings": "|".join(map(str, ratings)), "diagnosis": "malignant" if malignancy > 3 else "benign"}
                | {"site": f"phantom site {site}", "age": age}
            )
    return pd.DataFrame(rows)


def write_nodule_demo(folder: Path, times: int, *, is_diagnosed: bool) -> None:
    cohort = write_nodule_cohort(folder, 120 * times).rename(columns={"diagnosis": "label"} if is_diagnosed else {})
    new = write_nodule_cohort(folder, 5, seed=1, prefix="new-phantom")
    write_demo_tables(folder, cohort=cohort, new=new.drop(columns=["ratings", "diagnosis"]))
