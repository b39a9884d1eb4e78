"""DeepLesion as published: DL_info.csv and 16-bit PNG slices become a small CT volume around each lesion."""

import itertools
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath

import numpy as np

from lesionary.errors import CaseError, LesionaryError, listed
from lesionary.executor import WORKER_DIED, Executor
from lesionary.geometry import Grid
from lesionary.images.formats import open_volume
from lesionary.importers.draft import Cells, Draft, Leftover, numbered
from lesionary.importers.saving import save_nifti
from lesionary.store.files import safe_file_name
from lesionary.tables.cells import is_missing
from lesionary.tables.reading import Table, read_table

_REQUIRED = ("File_name", "Bounding_boxes", "Spacing_mm_px_")
_CARRIED = {"Patient_gender": "sex", "Patient_age": "age", "Possibly_noisy": "possibly_noisy"}
_TYPES = ("bone", "abdomen", "mediastinum", "liver", "lung", "kidney", "soft tissue", "pelvis")
_CODED = {"Coarse_lesion_type": ("label", _TYPES), "Train_Val_Test": ("split", ("train", "validation", "test"))}
_FILE_NAME = re.compile(r"((\d+)_\d+_\d+)_(\d+)\.png", re.IGNORECASE)
_PNG_OFFSET = 32768
_LEAST_HALF_WIDTH_MM = 64.0  # LesaNet looks at 120 mm.
_MARGIN_MM = 24.0
_HALF_DEPTH_MM = 12.0


@dataclass(frozen=True)
class _Lesion:
    row: int
    cells: Cells
    folder: Path
    key_slice: int
    box_px: np.ndarray  # (low and high, y and x), where pixel i spans i to i + 1.
    spacing_zyx_mm: np.ndarray


def draft_deeplesion(source: Path, out: Path, executor: Executor) -> Draft:
    """`source` is DL_info.csv, or the folder that holds it."""
    table = read_table(source / "DL_info.csv" if source.is_dir() else source, expected=[*_REQUIRED, *_CARRIED, *_CODED])
    if missing := [name for name in _REQUIRED if table.find(name) is None]:
        raise LesionaryError(f"{table.name} has no column {listed(missing)}. Its columns: {listed(table.columns, 60)}.")
    if not table.rows:
        raise LesionaryError(f"{table.name} has no rows below the header.")
    if not (table.folder / "Images_png").is_dir():
        raise LesionaryError(f"There is no folder Images_png beside {table.name}. Unpack DeepLesion's archives there.")
    columns = {name: table.find(name) or "" for name in (*_REQUIRED, *_CARRIED, *_CODED)}
    rows = [{name: row.cells.get(own, "") for name, own in columns.items()} for row in table.rows]
    draft, lesions = Draft(notes=list(table.notes)), []
    for row, cells, case_id in zip(
        table.rows, rows, numbered([PurePath(one["File_name"]).stem for one in rows]), strict=True
    ):
        try:
            lesions.append(_lesion(row.number, cells, case_id, table))
        except CaseError as error:
            draft.leftovers.append(Leftover("failed", "table row", str(row.number), str(error)))
    draft.add(
        executor.map(
            partial(_cut_out, out),
            lesions,
            label="Cutting out lesions",
            batch_size=16,
            if_worker_dies=lambda lesion: Leftover("failed", "table row", str(lesion.row), WORKER_DIED),
        )
    )
    return draft


def _lesion(row: int, cells: Cells, case_id: str, table: Table) -> _Lesion:
    name = _FILE_NAME.fullmatch(cells["File_name"])
    if name is None:
        raise CaseError(f"'{cells['File_name']}' is not a name such as 000001_01_01_109.png.")
    box, spacing_xyz_mm = _numbers(cells, "Bounding_boxes", 4).reshape(2, 2), _numbers(cells, "Spacing_mm_px_", 3)
    if (box[0] >= box[1]).any() or (spacing_xyz_mm <= 0).any():
        raise CaseError("its box must run from low to high, and its spacing must be above zero.")
    result = {"case_id": case_id, "patient_id": name[2], "image": f"images/{safe_file_name(case_id)}.nii.gz"}
    result |= {"box": "", "modality": "CT", "hu_offset": "0"}
    for column, (ours, meanings) in _CODED.items():
        code = re.sub(r"[.,]0+$", "", cells[column])
        by_code = {str(number): meaning for number, meaning in enumerate(meanings, start=1)}
        if code not in by_code and code != "-1" and not is_missing(code):
            raise CaseError(f"'{column}' is '{cells[column]}', but its codes run from 1 to {len(meanings)}.")
        result[ours] = by_code.get(code, "")
    result |= {ours: cells[column] for column, ours in _CARRIED.items()}
    # DeepLesion counts from 1, at pixel centres.
    return _Lesion(
        row, result, table.folder / "Images_png" / name[1], int(name[3]), box[:, ::-1] - 0.5, spacing_xyz_mm[::-1]
    )


def _numbers(cells: Cells, column: str, count: int) -> np.ndarray:
    try:
        numbers = np.array(cells[column].split(","), float)
    except ValueError:
        numbers = np.array([])
    if len(numbers) != count or not np.isfinite(numbers).all():
        raise CaseError(f"'{column}' is '{cells[column]}', not {count} numbers with commas between them.")
    return numbers


def _cut_out(out: Path, lesion: _Lesion) -> Cells | Leftover:
    def path(number: int) -> Path:
        return lesion.folder / f"{number:03d}.png"

    key, spacing = lesion.key_slice, lesion.spacing_zyx_mm
    if not path(key).is_file():
        problem = f"its slice {lesion.folder.name}/{path(key).name} is not in Images_png."
        return Leftover("unmatched", "table row", str(lesion.row), problem)
    reach = int(np.ceil(_HALF_DEPTH_MM / spacing[0]))
    before, after = (
        list(itertools.takewhile(lambda number: path(number).is_file(), range(key + way, key + way * (reach + 1), way)))
        for way in (-1, 1)
    )
    half_px = np.maximum(
        _LEAST_HALF_WIDTH_MM / spacing[1:], np.ptp(lesion.box_px, axis=0) / 2 + _MARGIN_MM / spacing[1:]
    )
    low = np.maximum(np.floor(lesion.box_px.mean(axis=0) - half_px), 0).astype(int)
    high = np.maximum(np.ceil(lesion.box_px.mean(axis=0) + half_px), 0).astype(int)
    try:
        slices = [
            _hounsfield(path(number))[low[0] : high[0], low[1] : high[1]] for number in [*before[::-1], key, *after]
        ]
        if len({one.shape for one in slices}) > 1 or (lesion.box_px.mean(axis=0) - low > slices[0].shape).any():
            raise CaseError("its box lies outside the slices, or they differ in size.")
        volume = np.stack(slices)
        grid = Grid.axial(volume.shape, (spacing * [-1, 1, 1]).tolist())  # Slice numbers rise from head to foot.
    except CaseError as error:
        return Leftover("failed", "table row", str(lesion.row), f"in {lesion.folder.name}, {error}")
    save_nifti(out / lesion.cells["image"], volume, grid)
    (y0, x0), (y1, x1) = lesion.box_px - low
    return lesion.cells | {"box": f"{x0:.3f} {y0:.3f} {len(before)} {x1:.3f} {y1:.3f} {len(before) + 1}"}


def _hounsfield(path: Path) -> np.ndarray:
    stored = open_volume(path).read_all()[0]
    if stored.dtype == np.uint8:
        raise CaseError(f"{path.name} has 8 bits, so it holds no Hounsfield units. Use Images_png, not Key_slices.")
    return (stored.astype(np.int32) - _PNG_OFFSET).astype(np.int16)
