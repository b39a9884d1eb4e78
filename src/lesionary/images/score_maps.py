"""Tile scores that were worked out elsewhere: a picture with a pixel for each tile, or a table of tiles."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from lesionary.errors import CaseError, listed, reading

MOST_CELLS = 25_000_000
_MOST_SCORES = 50


@dataclass(frozen=True)
class ScoreMaps:
    maps: dict[str, np.ndarray]  # Each (row, column) float32 from 0 to 1, with NaN where it has no tile.
    tissue_tiles: int


def read_score_maps(path: Path) -> ScoreMaps:
    with reading(path):
        maps = _from_table(path) if path.suffix.lower() == ".parquet" else _from_picture(path)
        tissue_tiles = int(np.any([~np.isnan(grid) for grid in maps.values()], axis=0).sum())
        if not tissue_tiles:
            raise CaseError("it holds no tissue. In a colour map, blue above 0 marks tissue.")
        if any(((grid < 0) | (grid > 1)).any() for grid in maps.values()):
            raise CaseError("it has scores outside 0 to 1. Save probabilities, or an 8-bit or 16-bit picture.")
    return ScoreMaps(maps, tissue_tiles)


def _from_picture(path: Path) -> dict[str, np.ndarray]:
    with Image.open(path) as picture:
        _check_size(picture.height, picture.width)
        if picture.mode == "F":
            return {"score": np.asarray(picture)}
        if picture.mode.startswith("I"):
            levels = np.asarray(picture, np.float32)
            return {"score": np.where(levels != 0, levels / 65535, np.nan)}
        red, green, blue, alpha = np.asarray(picture.convert("RGBA"), np.float32).transpose(2, 0, 1) / 255
    if (red == green).all() and (green == blue).all():
        return {"score": np.where(alpha > 0 if (alpha == 0).any() else red > 0, red, np.nan)}
    is_tissue = (blue > 0) & (alpha > 0)
    return {"red": np.where(is_tissue, red, np.nan), "green": np.where(is_tissue, green, np.nan)}


def _from_table(path: Path) -> dict[str, np.ndarray]:
    import pandas as pd

    table = pd.read_parquet(path)
    names = [name for name in map(str, table.columns) if name.startswith("p_")]
    if not {"x", "y", "size"} <= set(table.columns) or not 1 <= len(names) <= _MOST_SCORES:
        raise CaseError(
            f"a tile table needs x, y, size and 1 to {_MOST_SCORES} columns p_<class>, but it has "
            f"{listed(table.columns)}."
        )
    corners, sizes = table[["y", "x"]].to_numpy(float), table["size"].to_numpy(float)
    if not len(table) or not np.isfinite(corners).all() or not (sizes > 0).all():
        raise CaseError("it has no tiles, or a tile lacks its place or its size.")
    # Tiles may overlap, and rounded corners lie a pixel more or less apart: each gap is counted in steps by itself.
    axes = [np.unique(axis, return_inverse=True) for axis in corners.T]
    step = np.concatenate([sizes[:1], *(np.diff(places) for places, _ in axes)]).min()
    rows, columns = (np.append(0, np.rint(np.diff(places) / step).cumsum())[index] for places, index in axes)
    _check_size((rows.max() + 1) * len(names) / 3, columns.max() + 1)
    grids = np.full((len(names), int(rows.max()) + 1, int(columns.max()) + 1), np.nan, np.float32)
    grids[:, rows.astype(int), columns.astype(int)] = table[names].to_numpy(np.float32).T
    return {name.removeprefix("p_"): grid for name, grid in zip(names, grids, strict=True)}


def _check_size(rows: float, columns: float) -> None:
    if rows * columns > MOST_CELLS:
        raise CaseError(f"its grid has over {MOST_CELLS:,} cells. A score map has one pixel for each tile of a grid.")
