"""DICOM on generated files: time for one lesion, memory against cohort size, and from an export to a report."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import SimpleITK as sitk
from harness import Bench, run_parts

import lesionary

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from dicom_builders import Scan, save

REPEATS = 7


def chest(shape: tuple[int, int, int], seed: int, radius_mm: float, contrast_hu: int = 700) -> tuple[Scan, np.ndarray]:
    """A noisy scan with a sphere in it, at a position of its own."""
    rng = np.random.default_rng(seed)
    scan = Scan(rng.integers(-900, -700, shape, np.int16), (1.25, 0.7, 0.7), tuple(rng.uniform(-200, -150, 3).round(2)))
    scan.patient_id = f"{seed + 1:06d}"
    axes = zip(np.indices(shape, sparse=True), shape, scan.spacing_zyx, strict=True)
    sphere = sum(np.float32((axis - 0.45 * length) * step) ** 2 for axis, length, step in axes) <= radius_mm**2
    scan.values[sphere] += contrast_hu
    return scan, sphere


def write_like_a_scanner(scan: Scan, folder: Path) -> Path:
    """With the hundred or so further elements that real headers have."""
    slices = scan.slices()
    for dataset in slices:
        block = dataset.private_block(0x0019, "Scanner", create=True)
        for offset in range(100):
            block.add_new(offset, "DS", "1.25")
    return scan.write(folder, slices)


def seconds(work: Callable[[], object]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def speed(b: Bench) -> None:
    folder = b.emptied("speed")
    scan, sphere = chest((400, 512, 512), 0, 12)
    series = write_like_a_scanner(scan, folder / "ct")
    masks = {
        "SEG": save(scan.seg({"nodule": sphere}), folder / "seg.dcm"),
        "NIfTI mask": scan.nifti(folder / "mask.nii.gz", sphere),
    }

    def check(mask: Path) -> None:
        cohort = pd.DataFrame({"image": [str(series)], "mask": [str(mask)]})
        cases = lesionary.check(cohort, cache=tempfile.mkdtemp(dir=folder), workers=1, quiet=True).cases
        assert cases["mask_voxels"][0] == sphere_voxels

    sphere_voxels = sphere.sum()
    work = {
        "SimpleITK": lambda: sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(series))),
        **{f"check, {name}": lambda mask=mask: check(mask) for name, mask in masks.items()},
    }
    rounds = [{name: seconds(one) for name, one in work.items()} for _ in range(REPEATS + 1)][1:]
    medians = {name: [statistics.median(one[name][part] for one in rounds) for part in (0, 1)] for name in work}
    print(f"A 24 mm lesion in 400 × 512 × 512, empty cache, median of {REPEATS} interleaved runs:")
    for name, (wall, cpu) in medians.items():
        ratios = np.divide((wall, cpu), medians["SimpleITK"])
        print(f"  {name:<18} wall {wall:.3f} s ({ratios[0]:.2f})   CPU {cpu:.3f} s ({ratios[1]:.2f})")


def command(*arguments: object, folder: Path) -> tuple[float, float]:
    """Run lesionary; return its seconds and the peak MB of its main process."""
    start, peak = time.perf_counter(), 0
    line = [sys.executable, "-m", "lesionary", *map(str, arguments), "--cache", str(folder / "cache"), "--quiet"]
    process = psutil.Popen(line, cwd=folder, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.005)
    assert process.returncode == 0, arguments
    return time.perf_counter() - start, peak / 1e6


def export_of(count: int, folder: Path) -> None:
    rows = []
    for number in range(count):
        is_malignant = number % 2
        scan, sphere = chest((40, 128, 128), number, 5 + number % 7 + 2 * is_malignant, 700 + 30 * is_malignant)
        scan.write(folder / "export" / f"PA{number}" / "ST0" / "SE0")
        path = folder / "masks" / f"Segmentation_{count - number}.seg.nrrd"
        scan.slicer(path, {"Tumour": (0, 1, sphere)}, start_zyx=(3, 20, 20))
        rows.append({"Patient ID": scan.patient_id, "Histology": ("benign", "malignant")[is_malignant]})
    pd.DataFrame(rows).to_excel(folder / "patients.xlsx", index=False, startrow=2)


def import_export(folder: Path) -> float:
    options = "--masks", "masks", "--table", "patients.xlsx", "--on", "Patient ID", "-o", "study"
    return command("import", "dicom", "export", *options, folder=folder)[0]


def memory(b: Bench) -> None:
    folder = b.emptied("memory")
    export_of(80, folder)
    import_export(folder)
    cohort = pd.read_csv(folder / "study" / "cohort.csv", dtype=str)
    print("check in one process, empty cache, scans of 40 × 128 × 128:")
    for name, table in {"own folders": cohort, "one folder": cohort.assign(image="../export")}.items():
        for count in (10, 80):
            table.head(count).to_csv(folder / "study" / "part.csv", index=False)
            shutil.rmtree(folder / "cache")
            wall, peak_mb = command("check", "study/part.csv", "--workers", 1, folder=folder)
            print(f"  {count} cases in {name}: peak {peak_mb:.0f} MB, {wall:.1f} s")


def export(b: Bench) -> None:
    folder = b.emptied("export")
    export_of(80, folder)
    importing = import_export(folder)
    options = "--task", "classify", "--column", "label=Histology", "-o", "run"
    training, _ = command("train", "study/cohort.csv", *options, folder=folder)
    cases = pd.read_csv(folder / "run" / "predictions.csv")["case_id"].nunique()
    assert (folder / "run" / "report.html").is_file()
    assert cases == 80, cases
    print(
        f"80 patients with Slicer masks and a workbook: import {importing:.0f} s, train {training:.0f} s, {cases} cases"
    )

    scan, sphere = chest((40, 128, 128), 100, 8.5, 715)
    images = scan.write(folder / "new"), scan.nifti(folder / "new.nii.gz")
    masks = save(scan.seg({"nodule": sphere}), folder / "seg.dcm"), scan.nifti(folder / "mask.nii.gz", sphere)
    scores = []
    for index, (image, mask) in enumerate(zip(images, masks, strict=True)):
        command("predict", image, "--mask", mask, "--model", "run/model", "-o", f"new{index}", folder=folder)
        scores.append(pd.read_csv(folder / f"new{index}" / "predictions.csv")["p_malignant"][0])
    print(f"One lesion's probability from DICOM with SEG: {scores[0]:.6f}; from its NIfTI twin: {scores[1]:.6f}")


if __name__ == "__main__":
    run_parts(__doc__, {"speed": speed, "memory": memory, "export": export})
