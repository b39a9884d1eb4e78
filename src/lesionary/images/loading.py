"""From a row's files to its lesions."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lesionary.errors import CaseError
from lesionary.geometry import ROUNDING_SKEW, Box, Grid, resample
from lesionary.images import intensity, markers
from lesionary.images.context import cut_context
from lesionary.images.formats import is_dicom, open_volume
from lesionary.images.intensity import Modality
from lesionary.images.lesion import Lesion, LesionFacts, Marker, Scale
from lesionary.images.masks import read_outline
from lesionary.images.outline import Outline, check_lesion_size
from lesionary.images.volume import Volume

LOADER_VERSION = 3  # Raise it when the same files would give another Lesion; cached ones are then read again.

_MARGIN = 12.0  # Kept around every lesion, in mm or pixels.
_LEAST_REACH = 20.0  # Kept around the centre of a small one.
_FEWEST_BINS = 8


@dataclass(frozen=True, kw_only=True)
class LesionSource:
    """The cells of a row that decide which pixels are read."""

    images: tuple[Path, ...]
    mask: Path | None = None
    segments: tuple[str, ...] = ()
    mask_threshold: float | None = None
    box_px: tuple[float, ...] | None = None
    point_lps_mm: tuple[float, ...] | None = None
    spacing_xyz_mm: tuple[float, ...] | None = None
    modalities: tuple[Modality, ...] = ()
    volume_index: int | None = None
    series_uids: tuple[str, ...] = ()
    hu_scale: float | None = None
    hu_offset: float | None = None
    series_files: tuple[tuple[str, ...], ...] = ()  # Not a cell: each image's DICOM files, where they are known.
    with_context: bool = False  # Not a cell: whether the task also needs the wide view around the lesion.
    inverts_negatives: bool = True  # Not a cell: a saved model reads radiographs as it did in training.

    @property
    def series_uid_of_each(self) -> tuple[str | None, ...]:
        return self.series_uids if len(self.series_uids) > 1 else (self.series_uids or (None,)) * len(self.images)

    def naming_mask(self, image_index: int) -> Path | None:
        """The SEG or RTSTRUCT that chooses an image's series, where nothing else does."""
        is_open = self.series_uid_of_each[image_index] is None and self.images[image_index].is_dir()
        return self.mask if is_open and self.mask and is_dicom(self.mask) else None

    @property
    def marker(self) -> Marker:
        return "mask" if self.mask else "box" if self.box_px else "point" if self.point_lps_mm else "whole image"


def open_images(source: LesionSource) -> list[Volume]:
    return [
        open_volume(
            path,
            volume_index=source.volume_index,
            series_uid=source.series_uid_of_each[index],
            mask=source.naming_mask(index),
            series_files=source.series_files[index] if source.series_files else (),
        )
        for index, path in enumerate(source.images)
    ]


def load_lesions(source: LesionSource, images: list[Volume] | None = None) -> list[Lesion]:
    """One lesion for each segment in each image. Rows that share their images can pass them in, opened once."""
    images = images or open_images(source)
    scaled = [_with_table_spacing(_with_polarity(image, source), source.spacing_xyz_mm) for image in images]
    modalities = source.modalities * len(images) if len(source.modalities) == 1 else source.modalities
    return [
        _cut_out(source, image, outline, modalities[phase] if modalities else None)
        for outline in _outlines(source, images[0], scaled[0])
        for phase, image in enumerate(scaled)
    ]


def _with_polarity(image: Volume, source: LesionSource) -> Volume:
    if (total := image.inverted_from) is None:
        return image
    if source.inverts_negatives:
        return replace(image, notes=(*image.notes, "The radiograph is stored as a negative, and was inverted."))
    return replace(image, read_slices=lambda slices: np.float32(total) - image.read_slices(slices))


def _with_table_spacing(image: Volume, spacing_xyz_mm: tuple[float, ...] | None) -> Volume:
    if spacing_xyz_mm is None:
        if not (image.has_scale or image.is_picture):
            raise CaseError("the image records no voxel size. Enter it in mm, as 'x y z', in the column 'spacing'.")
        return image
    if len(spacing_xyz_mm) < 3 and not image.is_flat:
        raise CaseError("the spacing of a volume needs three numbers. Write it in mm as 'x y z'.")
    in_plane = (spacing_xyz_mm * 2)[:2]
    spacing_zyx = (min(in_plane) if image.is_flat else spacing_xyz_mm[2], in_plane[1], in_plane[0])
    return replace(image, grid=image.grid.with_spacing(spacing_zyx), has_scale=True)


def _outlines(source: LesionSource, as_stored: Volume, image: Volume) -> list[Outline]:
    if source.mask:
        # A mask is aligned by the files' own headers, and then stretched with the image if the table overrides them.
        stretch = image.grid.affine @ np.linalg.inv(as_stored.grid.affine)
        outlines = [
            read_outline(source.mask, as_stored, segment=segment, threshold=source.mask_threshold)
            for segment in source.segments or [None]
        ]
        return [replace(one, grid=Grid(one.grid.shape_zyx, stretch @ one.grid.affine)) for one in outlines]
    if source.box_px:
        return [markers.outline_from_box(source.box_px, image.grid)]
    if source.point_lps_mm:
        if not image.has_scale:
            raise CaseError("a point in mm needs an image with a scale. Fill the column 'spacing', or give a box.")
        return [markers.outline_from_point(source.point_lps_mm, image)]
    return [markers.outline_of_whole(image.grid)]


def _cut_out(source: LesionSource, image: Volume, outline: Outline, declared: Modality | None) -> Lesion:
    notes = [*image.notes, *outline.notes]
    outside = outline.share_outside(image.grid)
    if outside > 0.5:
        raise CaseError(
            f"{outside:.0%} of the mask lies outside the image. The lesion spans {outline.grid.describe_extent()} mm "
            f"and the image {image.grid.describe_extent()} mm. Check that they belong together."
        )
    if outside:
        notes.append("Part of the mask lies outside the image and was left out.")
    outline = _tightened(outline, image.grid)
    check_lesion_size(outline.grid.shape_zyx)
    if source.marker != "whole image":
        _check_no_slice_missing(outline, image)

    half_extent = outline.grid.spacing_zyx * outline.grid.shape_zyx / 2
    margin = np.maximum(_MARGIN, _LEAST_REACH - half_extent)
    box = image.grid.box_covering(outline.grid.corners_lps(), margin)
    assert box is not None
    grid, slices = image.grid.crop(box), image.read_slices(box[0])
    rescaled = source.hu_scale is not None or source.hu_offset is not None
    modality, modality_notes = intensity.settle_modality(declared or image.modality, slices, rescaled=rescaled)
    values, mask = _rescaled(slices, box, source), outline.on(grid)

    if unmeasured := np.count_nonzero(~np.isfinite(values) & mask):
        notes.append(f"{unmeasured:,} voxels of the lesion are NaN or padding and were ignored.")
    values[~np.isfinite(values) | ((modality == "CT") & (values <= intensity.PADDING_BELOW_HU))] = np.nan
    if np.isnan(values[mask]).all():
        raise CaseError("the lesion lies wholly in padding or NaN voxels. Check that mask and image belong together.")
    if source.marker != "whole image" and _touches_edge(outline, image):
        notes.append("The lesion touches the edge of the image; crops around it were padded.")
    mask_voxels, mask_mean = int(mask.sum()), float(np.nanmean(values[mask], dtype=np.float64))

    if grid.skew > ROUNDING_SKEW:
        notes.append(f"The slices are sheared by {np.degrees(np.arcsin(grid.skew)):.1f}° and were resampled.")
        rectangular = grid.rectangular()
        values, mask, grid = resample(values, grid, rectangular), outline.on(rectangular), rectangular
    spacing_zyx = grid.spacing_zyx
    if not image.is_flat:
        (values, spacing_zyx), (mask, _) = grid.upright(values), grid.upright(mask)
        grid = grid.upright_grid()
    spacing_zyx = spacing_zyx.round(5)  # Headers store single precision; formats must not differ by that.
    standardised = intensity.standardise(values, modality)
    bins = np.floor(standardised[mask & ~np.isnan(values)] / intensity.BIN_WIDTH[modality])
    if len(np.unique(bins)) < _FEWEST_BINS:
        notes.append(f"The lesion's values fill fewer than {_FEWEST_BINS} bins, so texture features say little.")

    axes = 2 if image.is_flat else 3
    lesion = Lesion(
        values=standardised,
        mask=mask,
        spacing_zyx=tuple(spacing_zyx),
        facts=LesionFacts(
            scale=Scale(unit="mm" if image.has_scale else "px", is_flat=image.is_flat, modality=modality),
            marker=source.marker,
            image_size_xyz=image.grid.shape_zyx[::-1][:axes],
            spacing_xyz=tuple(image.grid.spacing_zyx[::-1][:axes].round(5)),
            mask_voxels=mask_voxels,
            mask_size=mask_voxels * float(np.prod(spacing_zyx[-axes:])),
            mask_mean=mask_mean,
            pixel_hash=hashlib.sha256(values.tobytes()).hexdigest(),
            series_uid=image.series_uid,
            notes=tuple(dict.fromkeys([*notes, *modality_notes])),
        ),
    )
    if not source.with_context:
        return lesion
    context = cut_context(lesion, grid, image.grid, lambda wide: _rescaled(image.read_slices(wide[0]), wide, source))
    return Lesion(values=lesion.values, mask=mask, spacing_zyx=lesion.spacing_zyx, facts=lesion.facts, context=context)


def _rescaled(slices: np.ndarray, box: Box, source: LesionSource) -> np.ndarray:
    values = slices[:, box[1], box[2]].astype(np.float32) * np.float32(source.hu_scale or 1)
    return values + np.float32(source.hu_offset or 0)


def _tightened(outline: Outline, image_grid: Grid) -> Outline:
    """The outline on the image's own voxels, so that the grid a mask was saved on changes nothing further."""
    box = image_grid.box_covering(outline.grid.corners_lps())
    assert box is not None
    return Outline.around(outline.on(image_grid.crop(box)), image_grid.crop(box))


def _check_no_slice_missing(outline: Outline, image: Volume) -> None:
    """`outline` is on the image's voxels. A lesion that shows on both sides of a gap runs through it."""
    first_z = round(image.grid.to_index(outline.grid.affine[:3, 3])[0])
    occupied_z = first_z + np.flatnonzero(outline.mask.any(axis=(1, 2)))
    for low, high in image.gaps_z:
        near = occupied_z[(occupied_z > low - 1) & (occupied_z < high + 1)]
        if near.size and near.max() > low + 0.5 and near.min() < high - 0.5:
            axis = int(np.abs(image.grid.steps_zyx[0]).argmax())
            ends = " and ".join(f"{image.grid.to_lps(np.array([z, 0, 0]))[axis]:.1f}" for z in (low, high))
            raise CaseError(
                f"a slice is missing inside the lesion, between {'xyz'[axis]} = {ends} mm. Export the series again."
            )


def _touches_edge(outline: Outline, image: Volume) -> bool:
    corners = image.grid.to_index(outline.grid.corners_lps())
    at_edge = (corners.min(axis=0) < 0) | (corners.max(axis=0) > np.subtract(image.grid.shape_zyx, 1))
    return bool(at_edge[1:].any() if image.is_flat else at_edge.any())
