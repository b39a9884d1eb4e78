"""A slide that could be read. Tile workers load this module, so it imports little."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from lesionary.errors import reading
from lesionary.slides.opening import open_slide
from lesionary.slides.slide import Slide
from lesionary.slides.tissue import Tissue, find_tissue, mask_downsample
from lesionary.store.cache import Cache
from lesionary.store.records import Array, Record, digest_of

if TYPE_CHECKING:
    from lesionary.annotations.shapes import Annotations

THUMBNAIL_PX = 1400  # Its longer side, at most.


@dataclass(frozen=True, kw_only=True)
class SlideSource:
    """The cells of a row that say what is read of a slide."""

    image: Path
    mpp: float | None = None
    tissue_mask: Path | None = None
    annotations: Path | None = None
    annotation_scale: float | None = None
    annotation_offset_px: tuple[float, float] = (0, 0)


class Overview(Record):
    tissue: Tissue
    thumbnail: Array
    is_damaged: bool


@dataclass(frozen=True, kw_only=True)
class SlideReading:
    """`key` names the image's content, its scale and its tissue mask, wherever the files lie."""

    source: SlideSource
    key: str
    image_hashes: tuple[str, ...]
    mask_hash: str | None  # Of the tissue mask, and of the annotations with their scale and offset.
    fingerprints: set[str]  # Another case shares one only if it shows the same image.
    notes: tuple[str, ...]
    size_px: tuple[int, int]
    mpp: float | None
    mpp_source: str
    is_plain: bool
    tissue_area_px: float
    annotation_count: int | None = None  # None: the cell is blank.

    def open(self) -> Slide:
        return open_slide(self.source.image, mpp=self.source.mpp)

    def tissue(self, cache: Cache) -> Tissue:
        """The user's mask; else all of a plain picture, and what is found on a scan."""
        if self.is_plain and self.source.tissue_mask is None:
            return Tissue.everywhere(self.size_px)
        return cached_overview(self.source, self.key, cache).tissue

    def thumbnail(self, cache: Cache) -> np.ndarray:
        """All of the slide as (y, x, 3) uint8."""
        if not self.is_plain:
            return cached_overview(self.source, self.key, cache).thumbnail
        with self.open() as slide:
            return thumbnail_of(slide)

    def annotations(self) -> "Annotations | None":
        """In full-resolution pixels. None means not annotated, whereas an empty file means that nothing is there."""
        if (source := self.source).annotations is None:
            return None
        from lesionary.annotations.reading import read_annotations

        return read_annotations(
            source.annotations,
            scale=source.annotation_scale,
            offset_px=source.annotation_offset_px,
            size_px=self.size_px,
        )


def thumbnail_of(slide: Slide) -> np.ndarray:
    return slide.overview(max(max(slide.size_px) / THUMBNAIL_PX, 1)).rgb


def cached_overview(source: SlideSource, key: str, cache: Cache) -> Overview:
    return cache.remember(digest_of("overview", key), Overview, lambda: _overview(source))


def _overview(source: SlideSource) -> Overview:
    with open_slide(source.image, mpp=source.mpp) as slide:
        given = _given_tissue(source.tissue_mask, slide.size_px) if source.tissue_mask else None
        if slide.is_plain:
            return Overview(tissue=given or find_tissue(slide), thumbnail=thumbnail_of(slide), is_damaged=False)
        pixels = slide.overview(mask_downsample(slide))
        tissue = given or find_tissue(slide, pixels)
        if max(pixels.rgb.shape) < min(THUMBNAIL_PX / 2, max(slide.size_px)):
            thumbnail = thumbnail_of(slide)
        else:  # A flat slide is decoded once, not twice.
            step = max(max(pixels.rgb.shape) / THUMBNAIL_PX, 1)
            size = math.ceil(pixels.rgb.shape[1] / step - 1e-6), math.ceil(pixels.rgb.shape[0] / step - 1e-6)
            thumbnail = np.asarray(Image.fromarray(pixels.rgb).resize(size, Image.Resampling.HAMMING))
        return Overview(tissue=tissue, thumbnail=thumbnail, is_damaged=pixels.damaged is not None)


def _given_tissue(path: Path, size_px: tuple[int, int]) -> Tissue:
    from lesionary.images.pictures import open_picture

    with reading(path):
        is_lossy = path.suffix.lower() in (".jpg", ".jpeg")  # Its zeros are not quite zero.
        values = open_picture(path, as_labels=not is_lossy).read_slices(slice(None))[0]
        return Tissue.from_mask(values > values.max() / 2 if is_lossy else values != 0, size_px)
