"""Whole-process speed and memory of mapping a slide, beside WSInfer and a plain OpenSlide and PyTorch loop.

The peers' scripts lie in ../shared/peers, whose README says how to install WSInfer in an environment of its own.
Name that environment's Python in the variable WSINFER_PYTHON.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import tifffile
from harness import Bench, run_parts, show, timed, timed_command
from PIL import Image

import lesionary
from lesionary.engine.model import read_description

MPP, PEER_TILE_MM2 = 0.5, (224 * 0.5 / 1000) ** 2
STORED_TILE_PX = 256
METHODS = {"tile-cnn": {"mpp": MPP, "input_px": 224}, "auto": {}}


def trained(b: Bench, method: str) -> Path:
    out = b.out / f"model-{method}"
    if not (out / "model").exists():
        table = b.data / "kather2016/cohort.csv"
        lesionary.train(table, task="tissue", method=method, settings=METHODS[method], validate=False, out=out)
    return out / "model"


def peers_slide(b: Bench) -> Path:
    if not (slide := b.out / "slide.tiff").exists():
        b.out.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, b.data.parent / "peers/make_slide.py", slide], check=True)
    return slide


def mapped(b: Bench, slide: Path, model: Path, name: str) -> tuple[float, float, pd.Series]:
    """With nothing cached."""
    for folder in (name, "cache"):
        shutil.rmtree(b.out / folder, ignore_errors=True)
    seconds, peak_mb = timed_command(
        "predict", slide, "--model", model, "-o", b.out / name, "--cache", b.out / "cache", "-q"
    )
    return seconds, peak_mb, lesionary.open_run(b.out / name).predictions.iloc[0]


def side_by_side(b: Bench) -> None:
    slide, peers, models = peers_slide(b), b.data.parent / "peers", b.out / "peer-models"
    ours = {method: trained(b, method) for method in METHODS}
    if not models.exists():
        subprocess.run([sys.executable, peers / "make_models.py", slide, models], check=True)
    os.environ["PEER_MODELS"] = str(models)
    for folder in ("wsinfer", "plain"):
        shutil.rmtree(b.out / folder, ignore_errors=True)

    results = {}  # Tiles, the mm² of one, seconds and MB.
    cost = timed(
        peers / "run_wsinfer.py", slide, b.out / "wsinfer", 2, "--speedup", python=os.environ["WSINFER_PYTHON"]
    )
    results["WSInfer --speedup"] = len(pd.read_csv(b.out / "wsinfer/model-outputs-csv/slide.csv")), PEER_TILE_MM2, *cost
    cost = timed(peers / "plain.py", slide, b.out / "plain", 2)
    results["OpenSlide and PyTorch"] = len(np.load(b.out / "plain/probs.npz")["xy"]), PEER_TILE_MM2, *cost
    for method, model in ours.items():
        seconds, peak_mb, row = mapped(b, slide, model, method)
        tile_mm2 = (read_description(model)["scale"]["side"] / 1000) ** 2
        results[f"lesionary {method} ({row['precision']})"] = row["tiles"], tile_mm2, seconds, peak_mb

    rates = {name: tiles * mm2 / seconds for name, (tiles, mm2, seconds, _) in results.items()}
    rows = [
        {
            "Tool": name,
            "Tiles": f"{tiles:,}",
            "Seconds": f"{seconds:.1f}",
            "Peak MB": f"{peak_mb:,.0f}",
            "Tiles a second": f"{tiles / seconds:.1f}",
            "mm² a second": f"{rates[name]:.2f}",
            "Against WSInfer": f"{rates[name] / rates['WSInfer --speedup']:.2f}×",
            "Against the loop": f"{rates[name] / rates['OpenSlide and PyTorch']:.2f}×",
        }
        for name, (tiles, _, seconds, peak_mb) in results.items()
    ]
    show("The same slide, one process at a time", rows)


def int8_agreement(b: Bench) -> None:
    slide, model, rows = peers_slide(b), trained(b, "tile-cnn"), []
    classes = {}
    for precision in ("auto", "float"):
        run = lesionary.predict(slide, model=model, out=b.out / f"agreement-{precision}", precision=precision)
        (table,) = (run.folder / "tiles").iterdir()
        classes[precision] = pd.read_parquet(table).filter(like="p_").idxmax(axis=1)
        rows.append({"Precision": run.predictions["precision"][0], "Tiles": len(classes[precision])})
    show(f"The classes agree on {(classes['auto'] == classes['float']).mean():.2%} of the tiles", rows)


def assemble(source: Path, path: Path, copies_across: int, copies_down: int) -> None:
    """A pyramid of copies of a slide. Its tiles are compressed once, and written many times."""
    pixels = tifffile.imread(source, key=0)
    rows, columns = (side // (16 * STORED_TILE_PX) * 16 for side in pixels.shape[:2])
    top, left = (np.subtract(pixels.shape[:2], np.multiply((rows, columns), STORED_TILE_PX)) // 2).tolist()
    pixels = pixels[top : top + rows * STORED_TILE_PX, left : left + columns * STORED_TILE_PX]
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for step in (1, 4, 16):
            cut = pixels.reshape(rows // step, STORED_TILE_PX, columns // step, STORED_TILE_PX, 3).swapaxes(1, 2)
            coded = [[imagecodecs.jpeg8_encode(np.ascontiguousarray(tile), 80) for tile in row] for row in cut]

            def tiles(coded: list[list[bytes]] = coded) -> Iterator[bytes]:
                return (tile for row in coded * copies_down for tile in row * copies_across)

            tiff.write(
                tiles(),
                shape=(pixels.shape[0] * copies_down, pixels.shape[1] * copies_across, 3),
                dtype=np.uint8,
                tile=(STORED_TILE_PX,) * 2,
                photometric="ycbcr",
                subsampling=(2, 2),
                compression="jpeg",
                subfiletype=int(step > 1),
                resolution=(10_000 / MPP / step,) * 2,
                resolutionunit="CENTIMETER",
                metadata=None,
            )
            pixels = np.asarray(Image.fromarray(pixels).reduce(4))


def large_slides(b: Bench) -> None:
    model, rows = trained(b, "auto"), []
    for across, down in ((4, 2), (10, 8)):
        slide = b.out / "assembled.tiff"
        assemble(b.data / "kidney-slide/kidney-he.tiff", slide, across, down)
        with tifffile.TiffFile(slide) as tiff:
            gigapixels = np.prod(tiff.pages.first.shape[:2]) / 1e9
        seconds, peak_mb, row = mapped(b, slide, model, "large")
        slide.unlink()
        rows.append(
            {
                "Gigapixels": f"{gigapixels:.2f}",
                "Tissue, mm²": f"{row['tissue_mm2']:,.0f}",
                "Seconds": f"{seconds:.0f}",
                "Seconds per 100 mm²": f"{100 * seconds / row['tissue_mm2']:.1f}",
                "Peak MB": f"{peak_mb:,.0f}",
            }
        )
    show("Assembled slides with the default model", rows)


if __name__ == "__main__":
    run_parts(__doc__, {"peers": side_by_side, "int8": int8_agreement, "large": large_slides})
