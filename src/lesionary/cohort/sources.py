"""Reads the cells that say where a row's lesion is."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from lesionary.errors import CaseError
from lesionary.images.intensity import Modality
from lesionary.images.loading import LesionSource
from lesionary.tables.cells import NumberColumn, fold, is_missing, split_list
from lesionary.tables.reading import Table

POINT_COLUMNS = ("x_mm", "y_mm", "z_mm")
_NUMBER_COLUMNS = (*POINT_COLUMNS, "box", "spacing", "mask_threshold", "volume_index", "hu_scale", "hu_offset")
SOURCE_COLUMNS = ("image", "mask", "segment", "modality", "series_uid", *_NUMBER_COLUMNS)

_MODALITIES: dict[str, Modality] = {"mr": "MR", "mri": "MR", "other": "other"}
_MODALITIES |= dict.fromkeys(["ct", "cect", "ncct", "ldct", "hrct", "cta"], "CT")
_OTHER_MODALITIES = {"pt", "pet", "us", "ultrasound", "cr", "dx", "xr", "x-ray", "mg", "nm", "spect", "oct"}


@dataclass(frozen=True)
class RowCells:
    """Reads one row's cells, and gathers what is wrong with them in `faults`."""

    cells: dict[str, str]
    folder: Path
    number_columns: Mapping[str, NumberColumn]
    faults: list[str] = field(default_factory=list)

    def text(self, column: str) -> str:
        return "" if is_missing(self.cells.get(column, "")) else self.cells[column]

    def numbers(
        self, column: str, counts: Collection[int] = (1,), form: str = "one number"
    ) -> tuple[float, ...] | None:
        texts = _number_texts(self.text(column), column)
        try:
            if texts and len(texts) not in counts:
                raise ValueError(f"'{self.text(column)}' is not {form}")
            return tuple(map(self.number_columns[column].read, texts)) or None
        except ValueError as error:
            self.faults.append(f"in '{column}', {error}.")
            return None

    def number(self, column: str) -> float | None:
        return (self.numbers(column) or [None])[0]

    def paths(self, what: str, texts: Iterable[str]) -> tuple[Path, ...]:
        found = []
        for written in texts:
            try:
                found.append(self._resolve(written))
            except CaseError as error:
                self.faults.append(f"the {what} {error}")
        return tuple(found)

    def _resolve(self, written: str) -> Path:
        written = written.strip('"')  # Windows' "Copy as path" adds them.
        portable = os.path.expanduser(written.replace("\\", "/"))  # noqa: PTH111 (Path's raises on an unknown user)
        # macOS stores accents as two code points where keyboards type one.
        for spelling in (portable, unicodedata.normalize("NFD", portable)):
            if os.path.exists(self.folder / spelling):  # noqa: PTH110 (Path's raises on an overlong name)
                return self.folder / spelling
        if PureWindowsPath(written).drive and os.name != "nt":
            raise CaseError(f"'{written}' is on a Windows drive. Write its path relative to the table.")
        raise CaseError(f"'{written}' does not exist. Paths start from the table's folder, {self.folder}.")


class CellReader:
    """All of a column's cells settle how its numbers are written."""

    def __init__(self, table: Table, rows: Collection[dict[str, str]], number_columns: Iterable[str]) -> None:
        self._folder = table.folder
        self._numbers = {
            column: table.numbers(text for cells in rows for text in _number_texts(cells.get(column, ""), column))
            for column in number_columns
        }

    def row(self, cells: dict[str, str]) -> RowCells:
        return RowCells(cells, self._folder, self._numbers)


class SourceReader(CellReader):
    def __init__(self, table: Table, rows: Collection[dict[str, str]]) -> None:
        super().__init__(table, rows, _NUMBER_COLUMNS)

    def read(self, cells: dict[str, str]) -> tuple[LesionSource, list[str]]:
        """Return the source with everything that is wrong with it."""
        row = self.row(cells)
        text, numbers, number, paths, faults = row.text, row.numbers, row.number, row.paths, row.faults
        if not (image_texts := split_list(text("image"))):
            faults.append("the image is blank. Enter its path, relative to the table.")
        images = paths("image", image_texts)
        masks = paths("mask", split_list(text("mask")))
        if len(masks) > 1:
            faults.append("'mask' takes one file, which is laid on every image of the row in patient space.")
        box = numbers("box", (4, 6), "'x0 y0 x1 y1' or 'x0 y0 z0 x1 y1 z1'")
        if box and not all(low < high for low, high in zip(box, box[len(box) // 2 :], strict=False)):
            faults.append(f"the box '{text('box')}' does not run from low to high. Give two corners, not a size.")
        point = [value for value in map(number, POINT_COLUMNS) if value is not None]
        if 0 < sum(bool(text(column)) for column in POINT_COLUMNS) < 3:
            faults.append("a point needs all of 'x_mm', 'y_mm' and 'z_mm'.")
        spacing = numbers("spacing", (1, 2, 3), "a spacing in mm, 'x y z' or for a 2D image 'x y'")
        if spacing and min(spacing) <= 0:
            faults.append(f"the spacing '{text('spacing')}' must be above zero.")
        volume_index = number("volume_index")
        if volume_index is not None and volume_index % 1:
            faults.append(f"'volume_index' must be a whole number, not {volume_index:g}.")
        for column in ("modality", "series_uid"):
            if len(split_list(text(column))) not in (0, 1, len(image_texts) or 1):
                faults.append(f"'{column}' needs one value, or one for each of the {len(image_texts)} images.")

        return LesionSource(
            images=images,
            mask=masks[0] if masks else None,
            segments=tuple(split_list(text("segment"))),
            mask_threshold=number("mask_threshold"),
            box_px=box,
            point_lps_mm=tuple(point) or None,
            spacing_xyz_mm=spacing,
            modalities=tuple(_modality(name, faults) for name in split_list(text("modality"))),
            volume_index=None if volume_index is None else int(volume_index),
            series_uids=tuple(split_list(text("series_uid"))),
            hu_scale=number("hu_scale"),
            hu_offset=number("hu_offset"),
        ), faults


def _number_texts(cell: str, column: str) -> list[str]:
    """Split '1 2', '1, 2', '[1,2]', '1;2', '1|2' or '1 × 2', keeping decimal commas together."""
    cell = cell.strip("()[] ")
    if column not in ("box", "spacing", "annotation_offset"):
        return [cell] if cell else []
    texts = re.split(r",?\s*[|;×x\\]\s*|,?\s+", cell) if cell else []
    return cell.split(",") if len(texts) == 1 and (cell.count(",") > 1 or "." in cell) else texts


def _modality(name: str, faults: list[str]) -> Modality:
    if fold(name) not in _MODALITIES and fold(name) not in _OTHER_MODALITIES:
        faults.append(f"the modality '{name}' is not known. Enter CT, MR or other, or give --column modality=.")
    return _MODALITIES.get(fold(name), "other")
