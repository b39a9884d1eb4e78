"""Reading speed against OpenSlide's read_region, on one core, and the time to find the tissue."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import openslide
from harness import Bench, run_parts, show

from lesionary.slides.opening import open_slide
from lesionary.slides.tissue import find_tissue

SLIDES = {
    "Pyramidal TIFF, JPEG": "kidney-slide/kidney-he.tiff",
    "SVS, JPEG": "formats/slides/cmu_small_region.svs",
    "SVS, JPEG 2000": "formats/slides/tcga-cr-7395-01a-01-ts1.svs",
}
BLOCK_PX = 1792


def least_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        started = time.process_time()
        work()
        times.append(1000 * (time.process_time() - started))
    return min(times)


def read_with_openslide(slide: openslide.OpenSlide, x: int, y: int) -> np.ndarray:
    slide.set_cache(openslide.OpenSlideCache(32 << 20))  # An empty one, as for a block that was not read before.
    return np.asarray(slide.read_region((x, y), 0, (BLOCK_PX, BLOCK_PX)).convert("RGB"))


def measure(run: Bench) -> None:
    rows: list[dict[str, object]] = []
    for name, path in SLIDES.items():
        with open_slide(run.data / path, mpp=None if "kidney" in path else 0.5) as slide:
            x, y = (slide.size_px[0] - BLOCK_PX) // 6, (slide.size_px[1] - BLOCK_PX) * 2 // 3
            read = partial(slide.read, x, y, BLOCK_PX, BLOCK_PX)
            ways = {
                "OpenSlide": partial(read_with_openslide, openslide.OpenSlide(run.data / path), x, y),
                "lesionary": partial(read, downsample=1),
                "Resampled by 0.2%": partial(read, downsample=1.002),
            }
            cells = {way: f"{least_ms(work) / (BLOCK_PX / 224) ** 2:.2f}" for way, work in ways.items()}
            rows.append({"Slide": name, **cells, "Finding tissue, ms": round(least_ms(partial(find_tissue, slide)))})
    show("Milliseconds for 224 × 224 pixels", rows)


if __name__ == "__main__":
    run_parts(__doc__, {"all": measure})
