import itertools

import numpy as np
import pytest
from builders import lesion_of, lopsided_ct
from scipy import ndimage

from lesionary.features.samples import Cube, SliceStack, VoxelPatches
from lesionary.sampling import channels
from lesionary.sampling.augmenting import flip_and_turn, shifted_crop
from lesionary.sampling.margins import with_margin
from lesionary.sampling.slices import evenly_spaced_slices
from lesionary.sampling.voxels import draw_voxels, patches_at, quotas

HU, MASK = lopsided_ct()
RNG = np.random.default_rng(0)


def test_slices_run_from_the_first_to_the_last_that_hold_mask(tmp_path):
    mask = np.zeros_like(MASK)
    mask[[1, 2, 4, 5, 7], 5:9, 5:9] = mask[2, 5:12, 5:12] = 1
    lesion = lesion_of(tmp_path, HU, mask)
    assert evenly_spaced_slices(lesion, 3).tolist() == [1, 4, 7]
    assert evenly_spaced_slices(lesion, 7).tolist() == [1, 2, 2, 4, 5, 5, 7]  # round(j × 4 / 6) = 0 1 1 2 3 3 4
    assert evenly_spaced_slices(lesion, 1).tolist() == [2]


@pytest.mark.parametrize("box", [np.s_[4, 0, 0], np.s_[4, 3:9, 3:9], np.s_[:, 2:38, 2:28]])
def test_every_lesion_yields_the_same_number_of_samples(tmp_path, box):
    mask = np.zeros_like(MASK)
    mask[box] = 1
    views = [lesion_of(tmp_path, HU, mask)]
    assert SliceStack(slices=10).measure(views, None).values.shape == (10, 1, 2, 64, 64)
    assert VoxelPatches(voxels=1000, side_px=7, seed=0).measure(views, None).values.shape == (1000, 1, 49)


def test_a_cube_is_isotropic_centred_and_windowed(tmp_path):
    mask = np.zeros_like(MASK)
    mask[3:7, 10:30, 10:20] = 1  # 12 × 10 × 8 mm
    (cube,) = (
        Cube(side_px=32, voxel_mm=1)
        .measure([lesion_of(tmp_path, np.where(mask, 400, -1000).astype(np.int16), mask)], None)
        .values
    )
    (bright,) = ndimage.find_objects((cube > 127).astype(int))
    assert bright == np.s_[12:24, 13:23, 14:22]
    assert (cube.min(), cube.max()) == (0, 255)


def test_quotas_follow_slice_areas_and_always_add_up():
    assert quotas(np.array([10, 30, 60]), 10).tolist() == [1, 3, 6]
    assert quotas(np.array([0, 14, 37, 49]), 10).tolist() == [0, 1, 4, 5]  # 1.4, 3.7 and 4.9


def test_voxels_lie_in_the_mask_and_repeat_only_if_it_is_too_small():
    few, many = (draw_voxels(MASK > 0, count, RNG) for count in (156, 400))
    assert MASK[tuple(many.T)].all()
    assert (len(np.unique(few, axis=0)), len(many)) == (156, 400)


def test_a_corner_patch_repeats_the_edge_row_by_row():
    plane = np.arange(6).reshape(1, 2, 3)
    assert patches_at(plane, np.array([[0, 0, 0]]), 3).tolist() == [[0, 0, 1, 0, 0, 1, 3, 3, 4]]


def test_all_channels_share_a_shape_and_a_flat_picture_has_no_edges():
    derived = channels.derive_channels(np.full((5, 16, 24), 0.3, np.float32), ["raw", "lbp", "hog", "gradient"])
    assert derived.shape == (5, 4, 16, 24)
    assert np.unique(derived[:, 1]) == pytest.approx(1)
    assert not derived[:, 2:].any()


def test_the_local_binary_pattern_by_hand():
    picture = np.array([[9, 1, 5], [1, 5, 1], [1, 7, 1]], np.float32)
    assert channels.local_binary_pattern(picture)[1, 1] == pytest.approx((1 + 4 + 32) / 255)


def test_the_gradient_is_sobel_over_its_largest_possible_value():
    picture = RNG.random((16, 24))
    expected = np.hypot(*(ndimage.sobel(picture, axis, mode="nearest") for axis in (0, 1)))
    assert channels.gradient_magnitude(picture) == pytest.approx(expected / np.sqrt(20))
    every_pattern = np.reshape(list(itertools.product([0.0, 1.0], repeat=9)), (-1, 3, 3))
    assert channels.gradient_magnitude(every_pattern)[:, 1, 1].max() == pytest.approx(1)


def test_hog_draws_a_line_along_an_edge_in_that_cell_only():
    picture = np.zeros((8, 24), np.float32)
    picture[4:] = 1
    along_rows = channels.oriented_gradients(picture)
    assert along_rows.max() == 1
    assert set(np.flatnonzero(along_rows.any(axis=1))) == {3, 4}
    picture = np.zeros((8, 24), np.float32)
    picture[:, 12:] = 1
    assert set(np.flatnonzero(channels.oriented_gradients(picture).any(axis=0))) <= {10, 11, 12, 13}


def test_augmentation_gives_the_eight_symmetries_and_shifts_of_two_voxels():
    squares = np.tile(np.arange(4).reshape(2, 2), (200, 1, 1))
    assert len(np.unique(flip_and_turn(squares, RNG), axis=0)) == 8
    cubes = np.broadcast_to(np.arange(8), (200, 1, 8, 8, 8))
    assert set(shifted_crop(cubes, 2, RNG)[:, 0, 0, 0, 0]) == {0, 1, 2, 3, 4}
    assert shifted_crop(cubes, 2, None)[0, 0, 0, 0].tolist() == [2, 3, 4, 5]


def test_a_margin_moves_the_border_past_the_voxel_centres_within_it(tmp_path):
    mask = np.zeros_like(MASK)
    mask[3:6, 10:20, 10:18] = 1
    lesion = lesion_of(tmp_path, HU, mask)
    # Centres lie 1.5 mm from the border along z, 0.25 and 0.75 mm along y, and 0.4 mm along x.
    assert with_margin(lesion, 1).extent_zyx / lesion.spacing_zyx == pytest.approx((3, 14, 10))
    assert with_margin(lesion, -1).facts.mask_size == pytest.approx(3 * 6 * 6 * 0.8 * 0.5 * 3)
    assert with_margin(lesion, -9).mask.sum() == 1
