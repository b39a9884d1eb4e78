import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from builders import ORIGIN_LPS, lesion_of, load, lopsided_ct, lps_affine, nifti_image, notes, write_itk, write_nifti
from PIL import Image

from lesionary.errors import CaseError
from lesionary.features.radiomics import radiomic_features
from lesionary.images.formats import files_of

HU, MASK = lopsided_ct()
VOXEL_MM3 = 0.8 * 0.5 * 3


def assert_same_features(one, other, tolerance=1e-5):
    assert radiomic_features(one) == pytest.approx(radiomic_features(other), rel=tolerance, abs=tolerance, nan_ok=True)


@pytest.fixture
def plain(tmp_path):
    return lesion_of(tmp_path, HU, MASK)


@pytest.mark.parametrize(
    ("image", "image_axes", "mask", "mask_axes"),
    [
        ("i.nrrd", "LPS", "m.nii.gz", "RAS"),
        ("i.nii", "RAI", "m.mha", "LPS"),
        ("i.mhd", "SPR", "m.nhdr", "ALI"),
    ],
)
def test_m1_format_and_storage_order_change_no_measurement(tmp_path, plain, image, image_axes, mask, mask_axes):
    twin = load(write_itk(tmp_path / image, HU, image_axes), write_itk(tmp_path / mask, MASK, mask_axes))
    assert np.array_equal(twin.values, plain.values)
    assert np.array_equal(twin.mask, plain.mask)
    assert twin.spacing_zyx == (3, 0.5, 0.8)
    assert twin.facts.mask_size == pytest.approx(156 * VOXEL_MM3)
    assert twin.facts.mask_mean == pytest.approx(HU[MASK > 0].mean())


def test_m1_a_cropped_mask_with_a_rounded_origin_lands_on_the_same_voxels(tmp_path, plain):
    origin = np.add(ORIGIN_LPS, (7 * 0.8 + 0.0003, 10 * 0.5, 2 * 3 - 0.0003))
    cropped = write_nifti(tmp_path / "cropped.nii", MASK[2:7, 10:22, 7:20], lps_affine(origin_lps=origin))
    assert np.array_equal(load(tmp_path / "image.nii.gz", cropped).mask, plain.mask)


def test_m1_equal_shape_elsewhere_in_space_is_refused_with_both_extents(tmp_path):
    far = write_nifti(tmp_path / "m.nii", MASK, lps_affine(origin_lps=(500, 11, 40)))
    with pytest.raises(CaseError, match=r"lesion spans x 506\.0 to 514\.8.* image x -20\.4 to 3\.6"):
        load(write_nifti(tmp_path / "i.nii", HU), far)


def test_m1_a_mask_saved_as_a_bare_array_is_not_placed_where_it_happens_to_overlap(tmp_path):
    image = write_nifti(tmp_path / "i.nii", HU, lps_affine((2, 2, 3), (-30, -40, -5)))
    nibabel.save(nibabel.Nifti1Image(MASK.T, np.eye(4)), tmp_path / "identity.nii")
    with pytest.raises(CaseError, match=r"blank header: it spans x -29\.5 to 0\.5.* image x -31\.0 to 29\.0"):
        load(image, tmp_path / "identity.nii")
    nibabel.save(nibabel.Nifti1Image(MASK.T, None), tmp_path / "unplaced.nii")
    lesion = load(image, tmp_path / "unplaced.nii")
    assert (lesion.facts.mask_voxels, lesion.facts.mask_mean) == (156, pytest.approx(HU[MASK > 0].mean()))
    assert "voxel for voxel" in notes(lesion)
    assert lesion_of(tmp_path, HU, MASK, np.eye(4)).facts.mask_voxels == 156


def test_m2_an_oblique_volume_measures_as_its_straight_twin(tmp_path, plain):
    cos, sin = np.cos(0.3), np.sin(0.3)
    turn = np.array([[1, 0, 0, 0], [0, cos, -sin, 0], [0, sin, cos, 0], [0, 0, 0, 1]])
    assert_same_features(lesion_of(tmp_path, HU, MASK, turn @ lps_affine()), plain)


def test_m2_rounding_skew_is_ignored(tmp_path, plain):
    affine = lps_affine()
    affine[1, 2] = 3 * 0.0005
    assert np.array_equal(lesion_of(tmp_path, HU, MASK, affine).values, plain.values)


def test_m2_real_shear_is_resampled_so_that_a_sphere_is_round(tmp_path):
    affine = lps_affine((1, 1, 1), (0, 0, 0))
    affine[1, 2] = np.tan(np.radians(20))
    positions = np.moveaxis(np.indices((40, 50, 40))[::-1], 0, -1) @ affine[:3, :3].T
    sphere = (np.linalg.norm(positions - (20, 30, 20), axis=-1) <= 10).astype(np.uint8)
    lesion = lesion_of(tmp_path, 900 * sphere.astype(np.int16) - 800, sphere, affine)
    features = radiomic_features(lesion)
    assert "20.0°" in notes(lesion)
    for axis in ("major", "middle", "least"):  # A solid sphere of radius r has the standard deviation r / √5.
        assert features[f"size: {axis} axis"] == pytest.approx(4 * 10 / np.sqrt(5), rel=0.03)


def test_m2_the_sform_wins_over_a_disagreeing_qform(tmp_path, plain):
    image = nifti_image(HU)
    image.set_qform(np.eye(4), code=1, update_affine=False)
    image.header.set_sform(image.affine, code=1)
    nibabel.save(image, tmp_path / "i.nii")
    lesion = load(tmp_path / "i.nii", tmp_path / "mask.nii.gz")
    assert np.array_equal(lesion.values, plain.values)
    assert "disagree" in notes(lesion)


def test_m2_a_fourth_axis_is_dropped_or_chosen_from(tmp_path, plain):
    mask = tmp_path / "mask.nii.gz"
    assert np.array_equal(load(write_nifti(tmp_path / "one.nii", HU[None]), mask).values, plain.values)
    series = write_nifti(tmp_path / "two.nii.gz", np.stack([HU + 50, HU]))
    with pytest.raises(CaseError, match=r"2 volumes.*volume_index"):
        load(series, mask)
    assert np.array_equal(load(series, mask, volume_index=1).values, plain.values)


@pytest.mark.parametrize("value", [255, 2, 0.0039])
def test_m3_any_single_value_is_the_lesion(tmp_path, value):
    assert lesion_of(tmp_path, HU, MASK * np.float32(value)).facts.mask_voxels == 156


def test_m3_several_labels_are_listed_and_one_is_chosen(tmp_path):
    labels = MASK.copy()
    labels[7, :2, :3] = 4
    with pytest.raises(CaseError, match=r"labels 1, 4.*'segment'"):
        lesion_of(tmp_path, HU, labels)
    assert lesion_of(tmp_path, HU, labels, segments=("4",)).facts.mask_voxels == 6


def test_m3_a_continuous_mask_needs_a_threshold_and_an_image_is_no_mask(tmp_path):
    chances = np.where(MASK, 0.9, 0.2).astype(np.float32)
    for not_a_mask in (chances, HU):
        with pytest.raises(CaseError, match="mask_threshold"):
            lesion_of(tmp_path, HU, not_a_mask)
    assert lesion_of(tmp_path, HU, chances, mask_threshold=0.5).facts.mask_voxels == 156


def test_m4_an_empty_mask_is_refused(tmp_path):
    with pytest.raises(CaseError, match="is empty"):
        lesion_of(tmp_path, HU, 0 * MASK)


def test_m4_one_voxel_in_a_corner_keeps_its_size_and_has_no_shape(tmp_path, plain):
    speck = np.zeros_like(MASK)
    speck[0, 0, 0] = 1
    lesion = lesion_of(tmp_path, HU, speck)
    features = radiomic_features(lesion)
    assert list(features) == list(radiomic_features(plain))
    assert features["size: volume"] == pytest.approx(VOXEL_MM3)
    assert np.isnan(
        [features[name] for name in ("shape: sphericity", "texture: contrast", "intensity: skewness")]
    ).all()
    assert "edge" in notes(lesion)


def test_m4_a_lesion_of_one_slice_keeps_its_size(tmp_path):
    features = radiomic_features(lesion_of(tmp_path, HU, MASK * (np.arange(9) == 5)[:, None, None].astype(np.uint8)))
    assert features["size: volume"] == pytest.approx(8 * 5 * VOXEL_MM3)
    assert not np.isinf(list(features.values())).any()


def test_m4_a_mask_finer_than_the_image_never_vanishes(tmp_path):
    fine = lps_affine((0.1, 0.1, 0.1), np.add(ORIGIN_LPS, (8.2, 6.1, 12.9)))
    mask = write_nifti(tmp_path / "m.nii", np.ones((1, 1, 1), np.uint8), fine)
    lesion = load(write_nifti(tmp_path / "i.nii", HU), mask)
    assert (lesion.facts.mask_voxels, lesion.facts.mask_mean) == (1, HU[4, 12, 10])


def test_i1_scaled_nifti_is_rescaled_once_in_floating_point(tmp_path):
    image = nifti_image(np.where(MASK, 2009, 0).astype(np.uint16))
    image.header.set_slope_inter(0.5, -1000)
    nibabel.save(image, tmp_path / "i.nii")
    lesion = load(tmp_path / "i.nii", write_nifti(tmp_path / "m.nii", MASK))
    assert set(np.unique(lesion.values)) == {-1000, 4.5}


def test_i2_padding_stays_out_of_the_statistics(tmp_path):
    padded = HU.copy()
    padded[:, :, :7] = -3024
    assert radiomic_features(lesion_of(tmp_path, padded, MASK))["rim: near surroundings 10th percentile"] > -900


@pytest.mark.parametrize(
    "values", [HU.clip(0, 255), HU.astype(np.int32) + 32768, HU + 1024, np.where(HU < -880, -2000, HU + 1624)]
)
def test_i2_a_ct_that_cannot_be_hu_is_refused_with_its_range(tmp_path, values):
    with pytest.raises(CaseError, match=f"run from {values.min()} to {values.max()}"):
        lesion_of(tmp_path, values, MASK, modalities=("CT",))


def test_i2_a_declared_offset_restores_hu(tmp_path, plain):
    assert np.array_equal(lesion_of(tmp_path, HU.astype(np.int32) + 32768, MASK, hu_offset=-32768).values, plain.values)


def test_i3_only_hu_and_8_bit_need_no_modality(tmp_path, plain):
    assert plain.modality == "CT"
    assert "taken as CT" in notes(plain)
    assert lesion_of(tmp_path, HU.clip(0, 255).astype(np.uint8), MASK).modality == "8-bit"
    for arbitrary in (HU + 2000, HU / 300):
        with pytest.raises(CaseError, match="column 'modality'"):
            lesion_of(tmp_path, arbitrary, MASK)


def test_i3_scaling_mr_changes_no_feature_and_leaves_texture(tmp_path):
    weak, strong = (lesion_of(tmp_path, (HU + 1000.0) * gain, MASK, modalities=("MR",)) for gain in (0.001, 0.01))
    assert_same_features(weak, strong, 1e-4)
    assert radiomic_features(weak)["texture: joint entropy"] > 3


def test_i3_few_bins_and_nan_voxels_are_noted(tmp_path):
    values = np.where(MASK, 30, -800).astype(np.float32)
    values[3, 12, 8:10] = np.nan
    lesion = lesion_of(tmp_path, values, MASK)
    assert "fewer than 8 bins" in notes(lesion)
    assert "2 voxels of the lesion are NaN" in notes(lesion)
    assert radiomic_features(lesion)["intensity: mean"] == 30


@pytest.mark.parametrize("name", ["i.nii.gz", "i.nii", "i.nrrd", "i.mha"])
def test_a_truncated_file_fails_its_case_by_name(tmp_path, name):
    path = write_itk(tmp_path / name, HU)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(CaseError, match=f"{name} cannot be read"):
        load(path, write_nifti(tmp_path / "m.nii", MASK))


def test_a_header_past_the_voxel_limit_is_refused_before_reading(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000, 30000, 100))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(CaseError, match="2,000,000,000"):
        load(tmp_path / "huge.nii")


def test_a_volume_with_no_spacing_is_never_taken_for_1_mm(tmp_path):
    header = b"NRRD0004\ntype: short\ndimension: 3\nsizes: 30 40 9\nendian: little\nencoding: raw\n\n"
    (tmp_path / "i.nrrd").write_bytes(header + HU.astype("<i2").tobytes())
    mask = write_nifti(tmp_path / "m.nii", MASK)
    with pytest.raises(CaseError, match="no voxel size"):
        load(tmp_path / "i.nrrd", mask)
    assert load(tmp_path / "i.nrrd", mask, spacing_xyz_mm=(1, 2, 3)).facts.mask_size == 156 * 6


def test_a_detached_header_counts_its_data_file(tmp_path):
    assert [path.name for path in files_of(write_itk(tmp_path / "i.mhd", HU))] == ["i.mhd", "i.raw"]


def test_a_picture_is_in_pixels_until_the_table_gives_a_spacing(tmp_path):
    Image.fromarray(HU[4].clip(0, 255).astype(np.uint8)).convert("RGB").save(tmp_path / "i.png")
    Image.fromarray(np.uint8(MASK[4, ..., None] * [255, 0, 0])).save(tmp_path / "m.png")
    in_px, in_mm = (load(tmp_path / "i.png", tmp_path / "m.png", spacing_xyz_mm=step) for step in (None, (0.5, 0.25)))
    assert (in_px.facts.scale.unit, in_px.facts.mask_size) == ("px", 58)
    assert (in_mm.facts.scale.unit, in_mm.facts.mask_size) == ("mm", 58 / 8)


def test_a_box_becomes_the_ellipsoid_inside_it(tmp_path):
    image = write_nifti(tmp_path / "i.nii", HU)
    lesion = load(image, box_px=(5, 4, 1, 25, 34, 8))
    assert lesion.facts.mask_voxels == pytest.approx(np.pi / 6 * 20 * 30 * 7, rel=0.02)
    assert lesion.extent_zyx == pytest.approx((21, 15, 16))
    with pytest.raises(CaseError, match="needs its slices"):
        load(image, box_px=(5, 4, 25, 34))


@pytest.mark.parametrize("wall_from_x", [60, 33])
def test_a_point_in_lps_grows_into_its_lesion_and_not_along_a_vessel_or_wall(tmp_path, wall_from_x):
    z, y, x = np.ogrid[:30, :70, :60]
    ball = (1.5 * (z - 12)) ** 2 + (0.7 * (y - 40)) ** 2 + (0.7 * (x - 25)) ** 2 <= 6**2
    image = sitk.GetImageFromArray(
        np.where(ball | (x >= wall_from_x) | ((z == 12) & (abs(y - 40) <= 1)), 20, -850).astype(np.int16)
    )
    image.SetSpacing((0.7, 0.7, 1.5))
    image.SetOrigin(ORIGIN_LPS)
    sitk.WriteImage(image, str(tmp_path / "i.nii"))
    point = image.TransformIndexToPhysicalPoint((26, 41, 12))
    assert load(tmp_path / "i.nii", point_lps_mm=point).facts.equivalent_diameter == pytest.approx(12, rel=0.08)
    with pytest.raises(CaseError, match="RAS"):
        load(tmp_path / "i.nii", point_lps_mm=(-point[0], -point[1], point[2]))


def test_the_real_brain_mask_has_its_published_values(shared_data):
    folder = shared_data / "formats/volumes/nrrd"
    facts = load(folder / "brain1_image.nrrd", folder / "brain1_label.nrrd", modalities=("MR",)).facts
    assert (facts.mask_voxels, round(facts.mask_mean, 1)) == (4137, 825.2)
