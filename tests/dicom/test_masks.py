import nibabel
import numpy as np
import pytest
from dicom_builders import Scan, assert_same_lesion, l_shape, load, noise, rectangle, save
from pydicom import uid

from lesionary.errors import CaseError
from lesionary.images.formats import open_volume
from lesionary.images.masks import read_outline

PLANES = {
    "axial": {},
    "feet first": {"along_x": (-1, 0, 0)},
    "sagittal": {"along_x": (0, 1, 0), "along_y": (0, 0, -1)},
    "oblique": {"along_x": (0.8, 0.6, 0), "along_y": (-0.48, 0.64, 0.6)},
}


def drawn(image, mask, segment=None):
    volume = open_volume(image)
    return read_outline(mask, volume, segment=segment, threshold=None).on(volume.grid)


def circle(radius, start=0.0):
    angles = start + np.linspace(0, 2 * np.pi, 120, endpoint=False)
    return [(24 + radius * np.sin(angle), 26 + radius * np.cos(angle)) for angle in angles]


def liver_and_tumour():
    liver = np.zeros((14, 21, 27), bool)
    liver[2:9, 3:15, 4:20] = True
    return {"Liver": liver, "Tumour": l_shape()}


@pytest.mark.parametrize("plane", PLANES)
def test_m1_dicom_with_any_mask_equals_its_nifti_twin(tmp_path, plane):
    scan = Scan(**PLANES[plane])
    corner = [(5.5, 11.5), (5.5, 16.5), (10.5, 16.5), (10.5, 8.5), (7.5, 8.5), (7.5, 11.5)]
    contours = [(4, corner), (5, rectangle(6, 9, 5, 8)), (6, rectangle(6, 9, 5, 8))]
    masks = [
        scan.nifti(tmp_path / "mask.nii.gz", l_shape()),
        save(scan.seg({"a": l_shape()}), tmp_path / "seg.dcm"),
        save(scan.rtstruct({"a": contours}), tmp_path / "RS"),
        scan.slicer(tmp_path / "a.seg.nrrd", {"a": (0, 1, l_shape())}, start_zyx=(2, 5, 3)),
    ]
    images = scan.nifti(tmp_path / "ct.nii.gz"), scan.write(tmp_path / "ct")
    twin = load(images[0], masks[0])
    assert (twin.facts.mask_voxels, twin.facts.mask_mean) == (114, pytest.approx(scan.values[l_shape()].mean()))
    for image in images:
        for mask in masks:
            assert_same_lesion(load(image, mask), twin)


def test_m1_contours_find_the_slices_of_an_image_stored_along_another_axis(tmp_path):
    scan = Scan()
    turned = Scan(scan.values.transpose(2, 0, 1), (0.5, 2.5, 0.75), along_x=(0, 1, 0), along_y=(0, 0, 1))
    mask = save(scan.rtstruct({"a": [(z, rectangle(6, 9, 5, 8)) for z in (4, 5)]}), tmp_path / "RS")
    facts = load(turned.nifti(tmp_path / "ct.nii"), mask).facts
    assert (facts.mask_voxels, facts.mask_mean) == (80, pytest.approx(scan.values[4:6, 6:11, 9:17].mean()))


@pytest.mark.parametrize("kind", ["SEG", "RTSTRUCT"])
@pytest.mark.parametrize("turn", [{}, {"along_y": (0, 0.96, 0.28)}])
def test_m1_a_mask_from_a_thicker_series_keeps_its_volume(tmp_path, kind, turn):
    thick = Scan(spacing_zyx=(3, 0.75, 0.5))
    block = np.zeros((14, 21, 27), bool)
    block[4:7, 6:14, 9:19] = True
    contours = [(z, rectangle(6, 9, 8, 10)) for z in (4, 5, 6)]
    mask = save(thick.seg({"a": block}) if kind == "SEG" else thick.rtstruct({"a": contours}), tmp_path / "mask.dcm")
    thin = Scan(noise((30, 40, 27)), (1, 0.75, 0.5), frame_of_reference=thick.frame_of_reference, **turn)
    facts = load(thin.write(tmp_path / "thin"), mask).facts
    assert facts.mask_size == pytest.approx(9 * 6 * 5, rel=0.05)
    assert any("another series" in note for note in facts.notes)


def test_m1_a_mask_with_no_position_is_not_guessed_onto_a_series(tmp_path):
    nibabel.save(nibabel.Nifti1Image(l_shape().T.astype(np.uint8), None), tmp_path / "mask.nii")
    with pytest.raises(CaseError, match="records no position"):
        load(Scan().write(tmp_path / "ct"), tmp_path / "mask.nii")


def test_m5_frames_land_by_position_though_empty_ones_are_omitted(tmp_path):
    scan, mask = Scan(noise((40, 21, 27))), np.zeros((40, 21, 27), bool)
    for z in (10, 11, 12, 20):
        mask[z, 2 : z - 5, 4:9] = True
    seg, folder = scan.seg({"a": mask}), scan.write(tmp_path / "ct")
    assert seg.NumberOfFrames == 4
    np.testing.assert_array_equal(drawn(folder, save(seg, tmp_path / "seg.dcm")), mask)

    seg.PerFrameFunctionalGroupsSequence = list(seg.PerFrameFunctionalGroupsSequence)[::-1]
    bits = np.unpackbits(np.frombuffer(seg.PixelData, np.uint8), bitorder="little")[: 4 * 21 * 27]
    seg.PixelData = np.packbits(bits.reshape(4, -1)[::-1], bitorder="little").tobytes()
    np.testing.assert_array_equal(drawn(folder, save(seg, tmp_path / "reversed.dcm")), mask)


@pytest.mark.parametrize("kind", ["SEG", "RTSTRUCT"])
def test_m5_another_frame_of_reference_fails(tmp_path, kind):
    other = Scan()
    mask = other.seg({"a": l_shape()}) if kind == "SEG" else other.rtstruct({"a": [(4, rectangle(6, 9, 5, 8))]})
    with pytest.raises(CaseError, match="another frame of reference"):
        load(Scan().write(tmp_path / "ct"), save(mask, tmp_path / "mask.dcm"))


@pytest.mark.parametrize("kind", ["SEG", "Slicer"])
def test_m6_overlapping_segments_both_stay_whole(tmp_path, kind):
    scan, masks = Scan(), liver_and_tumour()
    folder = scan.write(tmp_path / "ct")
    layers = {name: (layer, 1, mask) for layer, (name, mask) in enumerate(masks.items())}
    path = save(scan.seg(masks), tmp_path / "s.dcm") if kind == "SEG" else scan.slicer(tmp_path / "s.seg.nrrd", layers)
    counts = [load(folder, path, segment).facts.mask_voxels for segment in ("Liver", "1", "tumour", "2")]
    assert counts == [7 * 12 * 16, 7 * 12 * 16, 114, 114]
    for segment in (None, "Spleen"):
        with pytest.raises(CaseError, match="1 'Liver', 2 'Tumour'"):
            load(folder, path, segment)


def test_m6_slicer_segments_go_by_label_and_empty_ones_are_no_choice(tmp_path):
    scan = Scan()
    segments = {"Unused": (0, 1, np.zeros_like(l_shape())), "Läsion": (0, 5, l_shape())}
    folder, path = scan.write(tmp_path / "ct"), scan.slicer(tmp_path / "s.seg.nrrd", segments)
    assert [load(folder, path, segment).facts.mask_voxels for segment in (None, "5", "läsion")] == [114] * 3


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLSLossless])
def test_m6_label_map(tmp_path, syntax):
    scan, masks = Scan(), liver_and_tumour()
    masks["Liver"] &= ~l_shape()
    path = save(scan.seg(masks, "LABELMAP", transfer_syntax_uid=syntax), tmp_path / "seg.dcm")
    for name, mask in masks.items():
        np.testing.assert_array_equal(drawn(scan.write(tmp_path / "ct"), path, name), mask)


def test_m6_fractional_seg_is_cut_at_half_its_declared_maximum(tmp_path):
    scan = Scan()
    fractions = np.where(l_shape(), 0.6, 0.4 * liver_and_tumour()["Liver"])
    path = save(scan.seg({"a": fractions}, "FRACTIONAL", max_fractional_value=100), tmp_path / "seg.dcm")
    folder = scan.write(tmp_path / "ct")
    facts = load(folder, path).facts
    assert facts.mask_voxels == 114
    assert "The fractional SEG was cut at half of its maximum." in facts.notes
    assert load(folder, path, mask_threshold=0.3).facts.mask_voxels == 7 * 12 * 16


def test_m7_contours_combine_by_the_even_odd_rule(tmp_path):
    scan = Scan(noise((3, 50, 55)))
    outer, inner = circle(20), circle(10)
    keyhole = [*outer, outer[0], inner[0], *inner[::-1]]
    forms = {
        "two": [outer, inner],
        "turned": [inner[::-1], outer],
        "keyhole": [keyhole],
        "island": [circle(4.5), outer, inner],
    }
    path = save(scan.rtstruct({name: [(1, one) for one in form] for name, form in forms.items()}), tmp_path / "RS")
    folder = scan.write(tmp_path / "ct")
    masks = {name: drawn(folder, path, name) for name in forms}
    assert masks["two"].sum() == pytest.approx(np.pi * 300, rel=0.03)
    assert not masks["two"][1, 24, 26]
    np.testing.assert_array_equal(masks["turned"], masks["two"])
    np.testing.assert_array_equal(masks["keyhole"], masks["two"])
    assert masks["island"].sum() - masks["two"].sum() == 69  # The lattice points within 4.5 of a lattice point.


def test_m8_needs_no_references_skips_lines_and_clips(tmp_path):
    scan = Scan()
    contours = [(4, rectangle(6, 21, 5, 8)), (4, [(1, 1), (5, 5)]), (5, [(1, 1), (2, 2), (3, 3)])]
    contours += [(z, rectangle(6, 9, 5, 8)) for z in (12, 13, 14)]
    path = save(scan.rtstruct({"Empty": [], "GTV": contours}, names_series=False), tmp_path / "RS")
    facts = load(scan.write(tmp_path / "ct"), path).facts
    assert facts.mask_voxels == 5 * 6 + 2 * 40
    assert "Skipped 2 contours with no area." in facts.notes
    assert "Part of the mask lies outside the image and was left out." in facts.notes


def test_m8_names_that_match_none_or_two_list_the_structures(tmp_path):
    scan = Scan()
    structures = {"GTV-1": [(4, rectangle(6, 9, 5, 8))], "gtv_1": [(4, rectangle(6, 9, 2, 3))], "Empty": []}
    folder, path = scan.write(tmp_path / "ct"), save(scan.rtstruct(structures), tmp_path / "RS")
    assert [load(folder, path, name).facts.mask_voxels for name in ("GTV-1", "gtv_1", "#2")] == [40, 6, 6]
    for name, cause in {"GTV1": "2 segments that match", "CTV": "no segment", "empty": "is empty"}.items():
        with pytest.raises(CaseError, match=rf"{cause}.*1 'GTV-1', 2 'gtv_1', 3 'Empty' \(empty\)"):
            load(folder, path, name)


@pytest.mark.parametrize("kind", ["SEG", "RTSTRUCT", "Slicer"])
@pytest.mark.parametrize("share", [0.2, 0.5, 0.8, 0.97])
def test_a_truncated_mask_fails_rather_than_shrinks(tmp_path, kind, share):
    scan = Scan()
    if kind == "Slicer":
        path = scan.slicer(tmp_path / "mask.seg.nrrd", {"a": (0, 1, noise() > 0)})
    else:
        contours = [(z, rectangle(6, 9, 5, 8)) for z in range(14)]
        path = save(scan.seg({"a": l_shape()}) if kind == "SEG" else scan.rtstruct({"a": contours}), tmp_path / "mask")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(CaseError, match=r"mask.*cut short"):
        load(scan.write(tmp_path / "ct"), path)


def test_image_and_mask_in_each_others_place_are_told_apart(tmp_path):
    scan = Scan()
    folder, seg = scan.write(tmp_path / "ct"), save(scan.seg({"a": l_shape()}), tmp_path / "seg.dcm")
    with pytest.raises(CaseError, match="not a scan"):
        load(seg, seg)
    with pytest.raises(CaseError, match="not a DICOM SEG or RTSTRUCT"):
        load(folder, folder / "IM0001")


def test_m8_two_distant_contours_without_references_stay_one_slice_thick(tmp_path):
    scan = Scan()
    contours = [(z, rectangle(6, 9, 5, 8)) for z in (4, 7)]
    path = save(scan.rtstruct({"a": contours}, names_series=False), tmp_path / "RS")
    for image in (scan.write(tmp_path / "ct"), scan.nifti(tmp_path / "ct.nii")):
        assert np.flatnonzero(drawn(image, path).any(axis=(1, 2))).tolist() == [4, 7]
