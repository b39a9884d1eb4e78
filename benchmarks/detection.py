"""Accuracy and speed of `detect`.

The part 'sahi' needs SAHI in an environment of its own. Name that environment's Python in the variable SAHI_PYTHON.
"""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import shapely
import tifffile
from harness import Bench, estimate, run_parts, show, timed, timed_command
from PIL import Image

import lesionary
from lesionary.boxes.matching import match
from lesionary.cohort.reading import read_cohort
from lesionary.engine.workspace import Workspace, open_workspace
from lesionary.features.fields import Field
from lesionary.learners.detection import windows as windows_module
from lesionary.metrics.bootstrap import Estimate
from lesionary.phantoms.slides import write_slide
from lesionary.report.blocks import with_interval
from lesionary.tasks.detection.searching import field_of, search_fields
from lesionary.tasks.register import open_model
from lesionary.tasks.slides.reading import read_slides

METRICS = ("f1", "precision", "recall", "average_precision")
PAPER_SIZE_PX, PAPER_MPP = (16_733, 4_005), 1.82
KIDNEY_MPP, CORTEX_PX = 2.02, np.s_[3100:3868, 900:2000]
SAHI_WINDOWS_TIMED = 4


def glomeruli(b: Bench, method: str = "auto") -> None:
    run = lesionary.compare(b.data / "glomeruli/cohort.csv", task="detect", methods=[method], out=b.out / method)
    rows = [{"Stain": "All", **{metric: estimate(run, method, metric) for metric in METRICS}}]
    for stain, own in run.table("tables/subgroups.csv").groupby("group"):
        each = {one.metric: with_interval(Estimate(one.value, one.low, one.high), ".3f") for one in own.itertuples()}
        rows.append({"Stain": stain, **each})
    show(f"Glomeruli, {method}", rows)


def kidney(b: Bench) -> None:
    """Each seed deals the regions to other folds."""
    table, study = b.data / "kidney-slide/cohort.csv", {"task": "detect"}
    runs = [lesionary.train(table, out=b.out / "kidney", **study)]
    runs += [
        lesionary.compare(table, methods=["auto"], seed=seed, out=b.out / f"seed-{seed}", **study) for seed in (1, 2)
    ]
    rows = [
        {"Metric": name} | {f"Seed {seed}": estimate(run, "auto", name) for seed, run in enumerate(runs)}
        for name in runs[0].metrics["auto"]
    ]
    show("Kidney slide", rows)


def kidney_model(b: Bench) -> Path:
    """That of the part 'kidney', or else the result of one fit, which is timed."""
    if models := sorted(b.out.glob("kidney*/model")):
        return models[0]
    table, cache = b.data / "kidney-slide/cohort.csv", b.out / "fit-cache"
    options = ("--no-validate", "-o", b.out / "kidney-fit", "--cache", cache)
    seconds, peak_mb = timed_command("train", table, "--task", "detect", *options)
    show("One fit", [{"Seconds": f"{seconds:.0f}", "Peak MB": f"{peak_mb:,.0f}"}])
    return b.out / "kidney-fit/model"


def whole_field(slide: Path, workspace: Workspace) -> Field:
    cohort = read_cohort(pd.DataFrame({"image": [str(slide)]}), needs_patients=False)
    (reading,) = read_slides(cohort, workspace).values()
    return field_of(cohort.cases[0], reading, workspace.cache)


def grid_shift(b: Bench) -> None:
    with open_workspace() as workspace:
        predictor = open_model(kidney_model(b), workspace.cache)[1].predictor
        field, found = whole_field(b.data / "kidney-slide/kidney-he.tiff", workspace), {}
        for shift_px, stride_px in (0, 16), (203, 16), (411, 16), (5, 1):
            # The grid starts at the corner of what is searched, so one more point there moves every window.
            corner = shapely.Point(np.subtract(field.searched.bounds[:2], shift_px))
            shifted = replace(field, searched=shapely.union(field.searched, corner))
            # Out of step with the network's stride, the windows see the slide as if it had moved itself.
            with mock.patch.object(windows_module, "_in_step", lambda low, step=stride_px: low - low % step):
                ((candidates, _),) = search_fields(predictor.scorer, [shifted], workspace)
            found[shift_px] = candidates.above(predictor.head.thresholds[""])
    rows = [
        {
            "Shift, pixels": shift_px,
            "Count": len(boxes),
            "Change": f"{len(boxes) / len(found[0]) - 1:+.1%}",
            "Also found unshifted": f"{np.mean(match(boxes, found[0]) >= 0):.1%}",
        }
        for shift_px, boxes in found.items()
    ]
    show("The kidney slide's count as the windows move", rows)


def paper_sized_slide(b: Bench) -> Path:
    """A piece of the kidney's cortex, mirrored outward until it fills the slide."""
    if not (path := b.out / "all-tissue.tiff").exists():
        piece = Image.fromarray(tifffile.imread(b.data / "kidney-slide/kidney-he.tiff", key=0)[CORTEX_PX])
        piece = np.asarray(piece.resize([round(side * KIDNEY_MPP / PAPER_MPP) for side in piece.size]))
        rows, columns = np.subtract(PAPER_SIZE_PX[::-1], piece.shape[:2])
        write_slide(path, np.pad(piece, ((0, rows), (0, columns), (0, 0)), "symmetric"), PAPER_MPP)
    return path


def speed(b: Bench) -> float:
    """With nothing cached."""
    model, slide, out, cache = kidney_model(b), paper_sized_slide(b), b.out / "speed", b.out / "speed-cache"
    for folder in (out, cache):
        shutil.rmtree(folder, ignore_errors=True)
    seconds, peak_mb = timed_command("predict", slide, "--model", model, "-o", out, "--cache", cache, "-q")
    (row,) = lesionary.open_run(out).predictions.to_dict("records")
    cost = {"Seconds": f"{seconds:.1f}", "Peak MB": f"{peak_mb:,.0f}"}
    show(
        "A slide of the paper's mean size", [{"Tissue, mm²": f"{row['tissue_mm2']:.0f}", "Count": row["count"], **cost}]
    )
    return seconds


def sahi(b: Bench) -> None:
    """SAHI is timed on a strip of the same windows, without its start-up and reading, and scaled to all of them."""
    our_seconds, slide = speed(b), paper_sized_slide(b)
    with open_workspace() as workspace:
        (detector,) = open_model(kidney_model(b), workspace.cache)[1].predictor.scorer.detectors.values()
        windows = detector.search.windows(whole_field(slide, workspace))
    width, height = (round(side * windows.downsample) for side in windows.size_px)
    overlap = 2 * detector.search.margin_px / windows.size_px[0]
    script, result = Path(__file__).with_name("sahi_strip.py"), b.out / "sahi-seconds.txt"
    arguments = slide, width, height, overlap, SAHI_WINDOWS_TIMED, result
    _, peak_mb = timed(script, *arguments, python=os.environ["SAHI_PYTHON"])
    seconds = float(result.read_text()) * len(windows.corners_px)
    row = {"Windows": f"{len(windows.corners_px)} of {width} × {height}", "Seconds": f"{seconds:.0f}"}
    show("SAHI", [row | {"Peak MB": f"{peak_mb:,.0f}", "Against lesionary": f"{seconds / our_seconds:.0f}×"}])


if __name__ == "__main__":
    run_parts(
        __doc__,
        {
            "glomeruli": glomeruli,
            "faster-rcnn": lambda b: glomeruli(b, "faster-rcnn"),
            "kidney": kidney,
            "shift": grid_shift,
            "speed": speed,
            "sahi": sahi,
        },
    )
