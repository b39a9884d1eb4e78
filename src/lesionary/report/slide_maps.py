"""Maps of a grid of tiles, laid over a slide's thumbnail."""

import io

import numpy as np
from PIL import Image


def map_png(rgba: np.ndarray, side_px: float, size_px: tuple[int, int], thumbnail: np.ndarray) -> bytes:
    """Draw (row, column, RGBA) tiles of a grid from (0, 0) at the size of the thumbnail of a (width, height) slide."""
    rows, columns = (
        ((np.arange(shown) + 0.5) * length_px / shown / side_px).astype(int).clip(max=cells - 1)
        for shown, length_px, cells in zip(thumbnail.shape[:2], size_px[::-1], rgba.shape[:2], strict=True)
    )
    content = io.BytesIO()
    Image.fromarray(rgba[rows][:, columns]).save(content, "PNG", compress_level=4)
    return content.getvalue()
