"""Generated slides with three kinds of tissue, each slide in its own shade."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from scipy import ndimage

from lesionary.annotations.qupath import Drawn, to_geojson
from lesionary.phantoms.demo_tables import write_demo_tables
from lesionary.phantoms.slides import write_slide
from lesionary.store.files import write_atomically

TISSUES = ("stroma", "tumour", "lymphocytes")
_EOSIN, _HAEMATOXYLIN = np.array([0.07, 0.99, 0.4]), np.array([0.75, 0.9, 0.35])
# The size of nuclei, and their share of the area.
_NUCLEI = {"stroma": ((1.5, 5), 0.04), "tumour": ((3.5, 3.5), 0.3), "lymphocytes": ((1.6, 1.6), 0.45)}


def tissue_phantom(rng: np.random.Generator, size_px: tuple[int, int] = (1300, 900)) -> tuple[np.ndarray, list[Drawn]]:
    """(y, x, RGB) at 1 µm a pixel, and what a pathologist would draw: an oval of stroma with two islands in it."""
    width, height = size_px
    ovals = [(0.5, 0.5, 0.46, 0.44), (rng.uniform(0.3, 0.36), rng.uniform(0.42, 0.58), 0.17, 0.24)]
    ovals.append((rng.uniform(0.68, 0.74), rng.uniform(0.4, 0.6), 0.13, 0.19))
    y, x = np.ogrid[:height, :width]
    density, drawn = np.zeros((height, width, 3), np.float32), []
    for name, (centre_x, centre_y, reach_x, reach_y) in zip(TISSUES, ovals, strict=True):
        inside = ((x / width - centre_x) / reach_x) ** 2 + ((y / height - centre_y) / reach_y) ** 2 < 1
        sigma_px, share = _NUCLEI[name]
        blobs = ndimage.gaussian_filter(rng.standard_normal((height, width), np.float32), sigma_px)[inside]
        is_nucleus = blobs > np.quantile(blobs, 1 - share)
        density[inside] = np.outer(0.6 + 0.1 * blobs / blobs.std(), _EOSIN) + np.outer(is_nucleus, _HAEMATOXYLIN)
        circle = shapely.Point(0, 0).buffer(1)
        to_pixels = np.multiply((reach_x, reach_y), size_px), np.multiply((centre_x, centre_y), size_px)
        drawn.append(Drawn(shapely.Polygon(shapely.get_coordinates(circle) * to_pixels[0] + to_pixels[1]), name))
    return (245 * np.exp(-density * rng.uniform(0.8, 1.2, 3))).astype(np.uint8), drawn


def write_tissue_cohort(folder: Path, patient_count: int, *, seed: int = 0, prefix: str = "phantom") -> pd.DataFrame:
    rng, names = np.random.default_rng(seed), [f"{prefix}-{number}" for number in range(1, patient_count + 1)]
    for name in names:
        rgb, drawn = tissue_phantom(rng)
        write_slide(folder / f"{name}.tiff", rgb, 1.0)
        write_atomically(folder / f"{name}.geojson", to_geojson(drawn))
    files = {"image": [f"{name}.tiff" for name in names], "annotations": [f"{name}.geojson" for name in names]}
    return pd.DataFrame({"case_id": names, "patient_id": names, **files})


def write_tissue_demo(folder: Path, times: int) -> None:
    cohort, new = write_tissue_cohort(folder, 6 * times), write_tissue_cohort(folder, 2, seed=1, prefix="new-phantom")
    write_demo_tables(folder, cohort=cohort, new=new.drop(columns="annotations"))
