import logging
import shutil
import warnings
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from dicom_builders import PATIENT_NAME, Scan, as_jpeg_lossless, assert_same_lesion, l_shape, load, noise, save
from pydicom import uid
from pydicom.fileset import FileSet

from lesionary.errors import CaseError
from lesionary.images.dicom import series
from lesionary.images.formats import open_volume


def voxels(path, **choice):
    return open_volume(path, **choice).read_all()


def test_d1_order_and_spacing_come_from_positions(tmp_path):
    scan = Scan(spacing_zyx=(1.25, 0.75, 0.5), tags={"SliceThickness": 2.5})
    slices = scan.slices()
    for dataset in slices:
        dataset.InstanceNumber = 99 - dataset.InstanceNumber
    scan.write(tmp_path, [slices[index] for index in np.random.default_rng(1).permutation(14)])
    FileSet().write(tmp_path)
    (tmp_path / "README.TXT").write_text("Open with the viewer.")

    volume = open_volume(tmp_path)
    assert (tmp_path / "DICOMDIR").exists()
    assert volume.grid.spacing_zyx == pytest.approx((1.25, 0.75, 0.5))
    assert volume.grid.to_lps(np.array([2, 4, 6])) == pytest.approx((-28, 15.5, -201.5))
    np.testing.assert_array_equal(volume.read_all(), scan.values)


def test_d2_the_only_volume_is_taken_beside_a_scout(tmp_path):
    scan = Scan()
    scan.write(tmp_path)
    Scan(noise((3, 9, 8)), tags={"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}).write(tmp_path, prefix="AA")
    np.testing.assert_array_equal(voxels(tmp_path), scan.values)


def test_d2_table_file_or_mask_choose_among_series_and_otherwise_they_are_listed(tmp_path):
    first, second = Scan(), Scan(noise((9, 21, 27), 1), tags={"SeriesDescription": "Venous"})
    folder = second.write(first.write(tmp_path / "export"), prefix="V")
    with pytest.raises(CaseError, match=r"series_uid.*'Chest', 14 slices.*'Venous', 9 slices"):
        open_volume(folder)
    with pytest.raises(CaseError, match=r"no series 1\.2\.3"):
        open_volume(folder, series_uid="1.2.3")
    np.testing.assert_array_equal(voxels(folder, series_uid=second.series_uid), second.values)
    np.testing.assert_array_equal(voxels(folder / "V0003"), second.values)
    mask = save(second.seg({"a": l_shape((9, 21, 27))}), folder / "seg")
    assert load(folder, mask).facts.series_uid == second.series_uid


@pytest.mark.parametrize("keyword", ["EchoTime", "TemporalPositionIdentifier", "AcquisitionNumber", None])
def test_d2_repeated_positions_are_split_not_stacked(tmp_path, keyword):
    early = Scan()
    late = replace(early, values=noise(seed=1))
    slices = early.slices() + late.slices()
    for index, dataset in enumerate(slices):
        dataset.SOPInstanceUID, dataset.InstanceNumber = uid.generate_uid(), index
        dataset.update({keyword: 9 + index // 14} if keyword else {})
    early.write(tmp_path, slices[::-1])
    with pytest.raises(CaseError, match=r"2 volumes.*volume_index.*14 slices"):
        open_volume(tmp_path)
    np.testing.assert_array_equal(voxels(tmp_path, volume_index=0), early.values)
    np.testing.assert_array_equal(voxels(tmp_path, volume_index=1), late.values)
    np.testing.assert_array_equal(voxels(tmp_path / "IM0000"), late.values)


def test_d2_a_second_copy_is_dropped_but_another_image_in_its_place_is_not(tmp_path):
    scan = Scan()
    scan.write(tmp_path)
    shutil.copy(tmp_path / "IM0003", tmp_path / "IM0003 (1)")
    np.testing.assert_array_equal(voxels(tmp_path), scan.values)
    stray = scan.slices()[5]
    stray.SOPInstanceUID = uid.generate_uid()
    save(stray, tmp_path / "stray")
    with pytest.raises(CaseError, match="different images at one position"):
        open_volume(tmp_path)


def test_d3_a_missing_slice_is_noted_and_moves_nothing(tmp_path):
    scan = Scan()
    folder = scan.write(tmp_path / "ct")
    (folder / "IM0001").unlink()
    lesion = load(folder, scan.nifti(tmp_path / "mask.nii", l_shape()))
    assert lesion.facts.mask_mean == pytest.approx(scan.values[l_shape()].mean())
    assert any("5 mm after z = -204.0" in note for note in lesion.facts.notes)
    np.testing.assert_allclose(voxels(folder)[1], (scan.values[0] + scan.values[2]) / 2)


@pytest.mark.parametrize("is_drawn_there", [True, False])
def test_d3_a_missing_slice_inside_the_lesion_fails_the_case(tmp_path, is_drawn_there):
    scan, mask = Scan(), l_shape()
    mask[5] &= is_drawn_there
    folder = scan.write(tmp_path / "ct")
    (folder / "IM0005").unlink()
    with pytest.raises(CaseError, match=r"missing inside the lesion, between z = -194\.0 and -189\.0"):
        load(folder, save(scan.seg({"a": mask}), tmp_path / "seg.dcm"))


def test_d3_changing_spacing_is_resampled_from_true_positions(tmp_path):
    offsets = [0, 2, 4, 6, 8, 10, 12, 14, 16, 21, 26, 31, 36, 42]
    ramp = np.broadcast_to(10 * np.array(offsets, np.int16)[:, None, None] - 500, (14, 21, 27)).copy()
    scan = Scan(ramp, offsets_mm=offsets)
    folder = scan.write(tmp_path / "ct")
    np.testing.assert_allclose(voxels(folder)[:, 3, 4], 20 * np.arange(22) - 500, atol=1e-3)

    # The slices at 26 and 31 mm reach from 23.5 to 33.5 mm, which holds the grid's five at 24 to 32 mm.
    mask = np.zeros(ramp.shape, bool)
    mask[10:12, 3:5, 6:9] = True
    facts = load(folder, save(scan.seg({"a": mask}), tmp_path / "seg.dcm")).facts
    assert (facts.mask_voxels, facts.mask_mean) == (30, pytest.approx(280 - 500))


def test_d4_a_sphere_under_gantry_tilt_stays_a_sphere_in_its_place(tmp_path):
    tilt = np.radians(20)
    scan = Scan(spacing_zyx=(0.9, 0.6, 0.5), along_y=(0, np.cos(tilt), -np.sin(tilt)), table_direction=(0, 0, 1))
    centre = scan.position(19, 30, 26)
    positions = np.moveaxis(np.indices((38, 58, 55)), 0, -1) @ scan.steps_zyx + scan.origin
    sphere = np.linalg.norm(positions - centre, axis=-1) <= 10
    scan.values = np.where(sphere, 100, -800).astype(np.int16)
    folder = scan.write(tmp_path / "ct")

    lesion, volume = load(folder, save(scan.seg({"a": sphere}), tmp_path / "seg.dcm")), open_volume(folder)
    assert any("20.0°" in note for note in lesion.facts.notes)
    # A solid sphere's variance along any axis is a fifth of its squared radius.
    variances = np.linalg.eigvalsh(np.cov((np.argwhere(lesion.mask) * lesion.spacing_zyx).T))
    assert 2 * np.sqrt(5 * variances) == pytest.approx([20, 20, 20], rel=0.05)
    assert np.argwhere(lesion.values > -350).mean(axis=0) == pytest.approx(
        np.argwhere(lesion.mask).mean(axis=0), abs=0.5
    )
    assert volume.grid.to_lps(np.argwhere(volume.read_all() > 0).mean(axis=0)) == pytest.approx(centre, abs=0.1)


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless])
def test_d5_lossless_twins_give_identical_voxels_and_cut_ones_fail(tmp_path, syntax):
    scan = Scan(noise((3, 41, 47)))
    slices = scan.slices()
    if syntax == uid.JPEGLosslessSV1:
        slices = [as_jpeg_lossless(dataset, tmp_path) for dataset in slices]
    else:
        for dataset in slices:
            dataset.compress(syntax)
    folder = scan.write(tmp_path / "ct", slices)
    assert pydicom.dcmread(folder / "IM0001").file_meta.TransferSyntaxUID == syntax
    np.testing.assert_array_equal(voxels(folder), scan.values)
    (folder / "IM0001").write_bytes((folder / "IM0001").read_bytes()[:-200])
    with pytest.raises(CaseError, match=r"IM0001.*cut short"):
        open_volume(folder)


def test_d5_an_absent_decoder_is_named_before_any_decoding(tmp_path, monkeypatch):
    scan = Scan(noise((2, 21, 27)))
    slices = scan.slices()
    for dataset in slices:
        dataset.compress(uid.JPEGLSLossless)
    monkeypatch.setattr(pydicom.pixels.get_decoder(uid.JPEGLSLossless), "_available", {})
    with pytest.raises(CaseError, match=r"JPEG-LS Lossless.*pip install .*pyjpegls"):
        open_volume(scan.write(tmp_path, slices))


@pytest.mark.parametrize("form", ["implicit", "deflated", "big endian", "no preamble", "long header"])
def test_d5_uncompressed_encodings_read_alike(tmp_path, form):
    scan = Scan(noise((3, 21, 27)))
    for index, dataset in enumerate(scan.slices()):
        path = tmp_path / f"IM{index}"
        if form == "no preamble":
            del dataset.file_meta
            dataset.save_as(path, implicit_vr=True)
            continue
        if form == "long header":
            dataset.private_block(0x0019, "Vendor", create=True).add_new(1, "OB", bytes(100_000))
        elif form == "big endian":
            dataset.PixelData = scan.values[index].astype(">i2").tobytes()
        dataset.file_meta.TransferSyntaxUID = {
            "implicit": uid.ImplicitVRLittleEndian,
            "deflated": uid.DeflatedExplicitVRLittleEndian,
            "big endian": uid.ExplicitVRBigEndian,
        }.get(form, uid.ExplicitVRLittleEndian)
        pydicom.dcmwrite(path, dataset, enforce_file_format=True)
    np.testing.assert_array_equal(voxels(tmp_path), scan.values)


def test_d6_enhanced_multi_frame_equals_its_single_frame_twin(tmp_path):
    scan = Scan(along_x=(0.6, 0.8, 0), along_y=(0, 0, -1))
    mask = scan.nifti(tmp_path / "mask.nii", l_shape())
    order = np.random.default_rng(0).permutation(14)
    enhanced = scan.enhanced(tmp_path / "enhanced" / "IM", order, intercepts=range(-1024, -1010))
    assert_same_lesion(load(enhanced, mask), load(scan.write(tmp_path / "classic"), mask))


@pytest.mark.parametrize("lost", ["PixelSpacing", "ImagePositionPatient", "ImageOrientationPatient"])
def test_d6_lost_geometry_is_never_assumed(tmp_path, lost):
    scan = Scan(tags={lost: None})
    folder, mask = scan.write(tmp_path / "ct"), scan.nifti(tmp_path / "mask.nii", l_shape())
    with pytest.raises(CaseError, match="column 'spacing'"):
        load(folder, mask)
    facts = load(folder, mask, spacing_xyz_mm=(0.5, 0.75, 2.5)).facts
    assert (facts.mask_size, facts.mask_mean) == pytest.approx((114 * 0.9375, scan.values[l_shape()].mean()))


@pytest.mark.parametrize("stored_type", [np.int16, np.uint16])
def test_i1_each_slice_has_its_own_slope_and_intercept(tmp_path, stored_type):
    hounsfield, scales = np.tile([[-1000, 0, 4.5], [0, 0, 0]], (3, 1, 1)), [(0.5, -1024), (0.25, -1000), (0.5, -2048)]
    stored = [(values - intercept) / slope for values, (slope, intercept) in zip(hounsfield, scales, strict=True)]
    scan = Scan(np.array(stored, stored_type))
    slices = scan.slices()
    for dataset, scale in zip(slices, scales, strict=True):
        dataset.RescaleSlope, dataset.RescaleIntercept = scale
    np.testing.assert_array_equal(voxels(scan.write(tmp_path, slices)), hounsfield)


def test_i1_a_radiograph_stored_as_a_negative_equals_its_twin(tmp_path):
    values = (noise((1, 21, 27)) + 900).astype(np.uint16)
    tags = {"Modality": "CR", "BitsStored": 12, "HighBit": 11, "PhotometricInterpretation": "MONOCHROME1"}
    np.testing.assert_array_equal(voxels(Scan(4095 - values, tags=tags).write(tmp_path)), values)


def test_i2_declared_padding_is_left_out_of_statistics(tmp_path):
    scan = Scan(np.full((14, 21, 27), -100, np.int16))
    scan.values[:, :, :10] = -1200
    slices = scan.slices()
    for dataset in slices:
        dataset.add_new("PixelPaddingValue", "US", 65536 - 1200)  # As GE writes it, though the pixels are signed.
    facts = load(scan.write(tmp_path / "ct", slices), scan.nifti(tmp_path / "mask.nii", l_shape())).facts
    assert facts.mask_mean == -100
    assert "13 voxels of the lesion are NaN or padding and were ignored." in facts.notes


def test_i2_values_that_cannot_be_hounsfield_need_a_declared_offset(tmp_path):
    scan = Scan((noise().astype(np.int32) + 32768).astype(np.uint16))
    folder, mask = scan.write(tmp_path / "ct"), scan.nifti(tmp_path / "mask.nii", l_shape())
    with pytest.raises(CaseError, match=r"from 31868 to 33067.*hu_offset"):
        load(folder, mask)
    assert load(folder, mask, hu_offset=-32768).facts.mask_mean == pytest.approx(noise()[l_shape()].mean())


def test_only_the_slices_near_the_lesion_are_decoded(tmp_path, monkeypatch):
    scan, decoded, decode = Scan(noise((60, 21, 27))), [], series.measured_values
    monkeypatch.setattr(series, "measured_values", lambda frames: decoded.extend(frames) or decode(frames))
    load(scan.write(tmp_path / "ct"), scan.nifti(tmp_path / "mask.nii", l_shape((60, 21, 27))))
    # The lesion's middle is slice 5, and 20 mm are eight slices.
    assert [frame.file_name for frame in decoded] == [f"IM{index:04d}" for index in range(14)]


@pytest.mark.parametrize("kept_bytes", [140, 300, 520, 700, 800, 900, 1500, -2])
def test_a_truncated_file_fails_with_its_name_and_no_patient_name(tmp_path, kept_bytes, caplog):
    folder = Scan().write(tmp_path)
    (folder / "IM0013").write_bytes((folder / "IM0013").read_bytes()[:kept_bytes])
    with caplog.at_level(logging.DEBUG), warnings.catch_warnings(action="error"), pytest.raises(CaseError) as caught:
        open_volume(folder)
    assert "IM0013" in str(caught.value)
    assert "cut short" in str(caught.value)
    assert PATIENT_NAME not in str(caught.value) + caplog.text


def test_a_size_past_the_limit_is_refused_from_the_header(tmp_path):
    with pytest.raises(CaseError, match="limits are 200,000 and 80,000,000"):
        open_volume(Scan(tags={"Rows": 60000, "Columns": 60000}).write(tmp_path))


def test_a_folder_without_dicom_says_so(tmp_path):
    (tmp_path / "export.zip").write_bytes(b"PK")
    with pytest.raises(CaseError, match="no DICOM image"):
        open_volume(tmp_path)


def test_a_model_that_learnt_from_negatives_as_stored_reads_them_so(tmp_path):
    tags = {"Modality": "CR", "BitsStored": 12, "HighBit": 11, "PhotometricInterpretation": "MONOCHROME1"}
    image = Scan(np.full((1, 21, 27), 1000, np.uint16), tags=tags).write(tmp_path)
    assert load(image).facts.mask_mean == 3095
    assert load(image, inverts_negatives=False).facts.mask_mean == 1000
