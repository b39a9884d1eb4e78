import numpy as np
import pytest
from builders import load, lopsided_ct, lps_affine, write_itk, write_nifti
from PIL import Image

from lesionary.features.context import ContextCrop, Layout, Zones
from lesionary.sampling.regions import box_mean, region_maxima


def square_lesion(folder, spacing_mm, side_mm=20):
    """A bright square, 40 mm to the image's right of which lies a dark mark."""
    x_mm, y_mm = ((np.arange(round(extent / spacing_mm)) + 0.5) * spacing_mm for extent in (200, 160))
    inside = np.outer(np.abs(y_mm - 80) < side_mm / 2, np.abs(x_mm - 100) < side_mm / 2)
    hu = np.where(inside, 200, 0) - 900 * np.outer(np.abs(y_mm - 80) < 4, np.abs(x_mm - 140) < 4)
    slices = np.stack([hu - 50, hu, hu + 100]).astype(np.int16)
    path = write_nifti(folder / "image.nii.gz", slices, lps_affine((spacing_mm, spacing_mm, 5.0)))
    x0, x1, y0, y1 = (np.array([100, 100, 80, 80]) + np.array([-1, 1, -1, 1]) * side_mm / 2) / spacing_mm
    return load(path, box_px=(x0, y0, 1, x1, y1, 2), modalities=("CT",), with_context=True)


@pytest.mark.parametrize("spacing_mm", [0.4, 1.0, 2.0])
def test_a_20_mm_lesion_is_20_px_wide_at_any_spacing_and_every_time(tmp_path, spacing_mm):
    context, again = (square_lesion(tmp_path, spacing_mm).context for _ in range(2))
    assert context.extent_yx_px == again.extent_yx_px == pytest.approx((20, 20))
    assert np.flatnonzero(context.values[1, 60] > 100).tolist() == list(range(50, 70))
    assert context.values[1, 60, 100] == pytest.approx(-900, abs=1)


def test_the_outer_channels_lie_2_mm_from_the_key_slice_and_are_scaled_as_in_the_paper(tmp_path):
    lesion = square_lesion(tmp_path, 1.0)
    assert lesion.context.values[:, 60, 60] == pytest.approx([200 - 50 * 2 / 5, 200, 200 + 100 * 2 / 5])
    assert ContextCrop().measure([lesion], None).values[0, 1, 60, 60] == pytest.approx(1224 / 4095 - 50 / 255, abs=1e-4)


def test_the_view_widens_for_a_lesion_that_it_would_not_hold(tmp_path):
    assert square_lesion(tmp_path, 2.0, side_mm=140).context.extent_yx_px == pytest.approx((120, 120))


@pytest.mark.parametrize("orientation", ["RAS", "ASL"])
def test_left_stays_left_however_the_scan_is_stored(tmp_path, orientation):
    def context(name):
        paths = (write_itk(tmp_path / f"{name}{n}.nrrd", one, name) for n, one in enumerate(lopsided_ct()))
        return load(*paths, with_context=True).context

    assert context(orientation).values == pytest.approx(context("LPS").values, abs=0.01)
    assert context(orientation).place_yx == pytest.approx((16 / 40, 13.5 / 30))


def test_asking_for_the_view_changes_nothing_else_of_a_lesion(tmp_path):
    paths = [write_itk(tmp_path / f"{n}.nrrd", one) for n, one in enumerate(lopsided_ct())]
    plain, wide = load(*paths), load(*paths, with_context=True)
    assert "context" not in plain.split()[0]
    assert wide.model_copy(update={"context": None}).key == plain.key


def test_a_picture_repeats_its_slice_and_its_edge_and_a_1_px_box_gives_finite_features(tmp_path):
    Image.fromarray(np.tile(np.arange(50, 90, dtype=np.uint8), (30, 1))).save(tmp_path / "small.png")
    lesion = load(tmp_path / "small.png", box_px=(20, 10, 21, 11), with_context=True)
    context = lesion.context
    assert all(np.isfinite(one.measure([lesion], None).values).all() for one in (Layout(), Zones()))
    assert (context.values == context.values[0]).all()
    assert (context.values[0, 0, 0], context.values[0, -1, -1], context.extent_yx_px) == (50, 89, (1, 1))
    maps = [context.values[:, ::step, ::step] for step in (1, 2, 4, 8, 16)]
    assert np.isfinite(region_maxima(maps, context.extent_yx_px, 5)).all()


def test_a_box_mean_weighs_cells_by_how_much_of_them_is_covered():
    # Cells of 40 px: a box 60 wide has 10, 40 and 10 px of the columns, and at 20 high only the middle row.
    maps = np.array([[[9, 9, 9], [6, 3, 12], [9, 9, 9]]])
    assert box_mean(maps, (20, 60)) == pytest.approx([(60 + 120 + 120) / 60])
