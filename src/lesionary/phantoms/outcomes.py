"""Generated slides with follow-up, in which patches of large, crowded nuclei bring the event forward."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage

from lesionary.phantoms.demo_tables import write_demo_tables
from lesionary.phantoms.slides import write_slide

MPP, PATCH_PX = 0.5, 96
STROMA, TUMOUR, AGGRESSIVE = range(3)
_CYTOPLASM_RGB = np.array([[232, 165, 200], [200, 140, 195], [196, 136, 194]], np.float32)
_NUCLEUS_RGB = np.array([85, 45, 135], np.float32)
_NUCLEI_PER_PX, _NUCLEUS_RADIUS_PX = np.array([0.0006, 0.003, 0.0015]), (3, 4, 8)


def draw_slide(kinds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(row, column) kinds of patch as pixels, on a margin of glass one patch wide, and with a colour cast."""
    kind_of_px = np.kron(kinds, np.ones((PATCH_PX, PATCH_PX), int))
    centres, nuclei = rng.random(kind_of_px.shape) < _NUCLEI_PER_PX[kind_of_px], np.zeros_like(kind_of_px, np.float32)
    for kind, radius in enumerate(_NUCLEUS_RADIUS_PX):
        rows, columns = np.argwhere(centres & (kind_of_px == kind)).T
        for down, across in np.argwhere(np.hypot(*np.indices((2 * radius + 1,) * 2) - radius) <= radius):
            nuclei[(rows + down - radius) % len(nuclei), (columns + across - radius) % len(nuclei[0])] = 1
    nuclei = ndimage.uniform_filter(nuclei, 3)[..., None]
    grain = 30 * ndimage.uniform_filter(rng.standard_normal(kind_of_px.shape, np.float32), (3, 5))[..., None]
    rgb = (_CYTOPLASM_RGB[kind_of_px] * (1 - nuclei) + _NUCLEUS_RGB * nuclei + grain) * rng.uniform(0.92, 1.04, 3)
    return np.pad(rgb.clip(0, 255).astype(np.uint8), [(PATCH_PX,) * 2] * 2 + [(0, 0)], constant_values=245)


def draw_patches(shape: tuple[int, int], aggressive_share: float, rng: np.random.Generator) -> np.ndarray:
    """A tumour in stroma, with that share of the tumour aggressive."""
    field = ndimage.gaussian_filter(rng.standard_normal(shape), 1.5)
    is_tumour = field > np.quantile(field, rng.uniform(0.3, 0.5))
    return np.where(is_tumour, np.where(rng.random(shape) < aggressive_share, AGGRESSIVE, TUMOUR), STROMA)


def write_outcome_cohort(
    folder: Path, patient_count: int, *, shape: tuple[int, int] = (6, 8), seed: int = 0, prefix: str = "phantom"
) -> pd.DataFrame:
    """Every tenth patient has two slides. Times are in months, and about a third of the patients have the event."""
    rng, rows = np.random.default_rng(seed), []
    (folder / "slides").mkdir(parents=True, exist_ok=True)
    for number in range(1, patient_count + 1):
        share = rng.uniform(0.15, 0.5) * (rng.random() < 0.3)
        is_high_grade = rng.random() < 0.2 + share
        event_time = rng.exponential(700) / np.exp(2.2 * (share > 0) + 2 * share + 0.9 * is_high_grade)
        follow_up, patient = rng.uniform(36, 120), f"{prefix}-{number:03}"
        cells = {"time": round(min(event_time, follow_up), 1), "event": int(event_time <= follow_up)}
        table_cells = cells | {"grade": "high" if is_high_grade else "low", "age": int(rng.normal(60, 10))}
        for slide in range(1, 2 + (number % 10 == 0)):
            image = f"slides/{patient}-{slide}.tiff"
            write_slide(folder / image, draw_slide(draw_patches(shape, share, rng), rng), MPP)
            rows.append({"case_id": f"{patient}-{slide}", "patient_id": patient, "image": image} | table_cells)
    return pd.DataFrame(rows)


def write_risk_demo(folder: Path, times: int) -> None:
    cohort = write_outcome_cohort(folder, 100 * times)
    new = write_outcome_cohort(folder, 5, seed=1, prefix="new-phantom")
    write_demo_tables(folder, cohort=cohort, new=new.drop(columns=["time", "event"]))
