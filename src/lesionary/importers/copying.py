"""Turns a draft into one that gives no patient away: new ids, and copies of the pixels without their headers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lesionary.errors import CaseError, listed
from lesionary.executor import WORKER_DIED, Executor
from lesionary.images.loading import LesionSource, load_lesions, open_images
from lesionary.images.masks import read_outline
from lesionary.images.volume import Volume
from lesionary.importers.dicom import DicomDraft
from lesionary.importers.draft import Cells, Draft, Leftover
from lesionary.importers.export import series_folder
from lesionary.importers.pseudonyms import Key, harmless_columns
from lesionary.importers.saving import save_nifti

_SLICES_AT_ONCE = 16
_INT16 = np.iinfo(np.int16)


@dataclass(frozen=True)
class _Job:
    source: LesionSource
    cells: Cells  # Already pseudonymous.
    original_case_id: str


def pseudonymised(
    drafted: DicomDraft, sheet_columns: Sequence[str], keep: Sequence[str], key: Key, out: Path, executor: Executor
) -> Draft:
    """The result's leftovers and notes still name patients, and must not be written to `out`."""
    original = drafted.draft
    ids = {identifier for keys in drafted.keys for identifier in keys.values()}
    kept = harmless_columns(original.rows, sheet_columns, ids, keep)
    jobs_of_image = defaultdict(list)
    for row, pair in zip(original.rows, drafted.pairs, strict=True):
        image, segment = key.pseudonym("scan", pair.series.uid), row.get("segment", "")
        lesion = " | ".join(
            filter(None, [row["case_id"], pair.series.uid, pair.mask.name if pair.mask else "", segment])
        )
        cells = {
            "case_id": key.pseudonym("case", lesion),
            "patient_id": key.pseudonym("patient", row["patient_id"]),
            "image": f"images/{image}.nii.gz",
        }
        if pair.mask:
            cells["mask"] = f"masks/{cells['case_id']}.nii.gz"
        source = LesionSource(
            images=(series_folder(pair.series),),
            series_uids=(pair.series.uid,),
            series_files=(tuple(pair.series.files),),
            volume_index=int(row["volume_index"]) if row.get("volume_index") else None,
            mask=pair.mask,
            segments=(segment,) if segment else (),
        )
        jobs_of_image[image].append(_Job(source, cells | {name: row.get(name, "") for name in kept}, row["case_id"]))
    key.save()  # First, so that no file exists whose pseudonym is lost.

    draft = Draft(leftovers=original.leftovers, notes=original.notes)
    # In the pseudonyms' order, since file times and row order would show that of the ids.
    of_images: list[list[Cells | Leftover]] = executor.map(
        partial(_copy, out),
        [jobs for _, jobs in sorted(jobs_of_image.items())],
        label="Copying pixels",
        if_worker_dies=lambda jobs: [_failure(job, WORKER_DIED) for job in jobs],
    )
    draft.add([outcome for outcomes in of_images for outcome in outcomes])
    draft.rows.sort(key=lambda row: (row["patient_id"], row["case_id"]))
    if dropped := [column for column in sheet_columns if column not in kept]:
        draft.notes.append(f"Left out as they may identify patients: {listed(dropped, 60)}. --keep COLUMN keeps one.")
    if kept:
        draft.notes.append(f"Kept from the sheet: {listed(kept, 60)}. Look through them before sharing.")
    return draft


def _copy(out: Path, jobs: list[_Job]) -> list[Cells | Leftover]:
    try:
        [image] = open_images(jobs[0].source)
        if not image.has_scale:
            raise CaseError("the series records no voxel size or positions. Export it with its geometry.")
        voxels = _compact(image)
    except CaseError as error:
        return [_failure(job, str(error)) for job in jobs]
    outcomes: list[Cells | Leftover] = []
    for job in jobs:
        try:
            if mask := job.source.mask:
                load_lesions(job.source, [image])  # The copy could no longer tell of a missing slice.
                outline = read_outline(mask, image, segment=next(iter(job.source.segments), None), threshold=None)
                save_nifti(out / job.cells["mask"], outline.mask, outline.grid)
            outcomes.append(job.cells | {"modality": image.modality or ""})
        except CaseError as error:
            outcomes.append(_failure(job, str(error)))
    if any(isinstance(outcome, dict) for outcome in outcomes):
        save_nifti(out / jobs[0].cells["image"], voxels, image.grid)
    return outcomes


def _compact(image: Volume) -> np.ndarray:
    """All voxels, as 16-bit integers if that loses nothing. A CT's padding becomes the lowest of them."""
    compact = np.empty(image.grid.shape_zyx, np.int16)
    for start in range(0, len(compact), _SLICES_AT_ONCE):
        slices = slice(start, start + _SLICES_AT_ONCE)
        values = np.nan_to_num(image.read_slices(slices), nan=_INT16.min if image.modality == "CT" else 0.5)
        compact[slices] = np.clip(values, _INT16.min, _INT16.max)
        if not np.array_equal(compact[slices], values):
            return image.read_all()
    return compact


def _failure(job: _Job, problem: str) -> Leftover:
    return Leftover("failed", "case", job.original_case_id, problem)
