import numpy as np
import pytest
import SimpleITK as sitk
from dicom_builders import REAL_DATA, load, needs_real_data

from lesionary.errors import CaseError
from lesionary.images.formats import open_volume
from lesionary.images.masks import read_outline

pytestmark = needs_real_data
VOLUMES = REAL_DATA / "formats" / "volumes"


def test_lidc_segs_have_their_published_sizes_and_means():
    facts = [load(VOLUMES / "lidc-0001", seg).facts for seg in sorted((VOLUMES / "lidc-0001" / "SEG").iterdir())]
    assert [one.mask_voxels for one in facts] == [5905, 4613, 4955, 5498]
    assert [one.mask_mean for one in facts] == pytest.approx([-132.3, -12.1, -46.9, -88.1], abs=0.06)


def test_liver_seg_and_overlapping_segments_equal_their_nrrd_twins():
    folder = VOLUMES / "dcmqi-liver"
    assert load(folder, folder / "liver.dcm").facts.mask_voxels == 107_098
    for segment, twin in {"1": 1, "2": 2, "3": 3, "4": 1, "5": 1}.items():
        expected = load(folder, folder / f"partial_overlaps-{twin}.nrrd", segment).mask
        np.testing.assert_array_equal(load(folder, folder / "partial_overlaps.dcm", segment).mask, expected)


@pytest.mark.parametrize("name", ["CT", "MR_T1"])
def test_rtstructs_equal_their_nifti_twins(name):
    folder = VOLUMES / "sts-002"
    image = open_volume(folder / "dicom" / name / "image")
    contoured, twin = (
        read_outline(path, image, segment=None, threshold=None).on(image.grid)
        for path in (folder / "dicom" / name / "mask" / "RS.dcm", folder / "nifti" / f"{name}_mask.nii.gz")
    )
    assert contoured.sum() == 17_090
    np.testing.assert_array_equal(contoured, twin)


def test_tilted_head_is_sheared_and_unevenly_spaced():
    notes = " ".join(load(VOLUMES / "tilted-head-ct", box_px=(200, 200, 10, 300, 300, 18)).facts.notes)
    assert "18.5°" in notes
    assert "7 mm after" in notes


@pytest.mark.parametrize("name", ["eCT_Supplemental.dcm", "Siemens/XA10/6_1.dcm"])
def test_enhanced_files_equal_simpleitks_reading(name):
    volume, reference = open_volume(VOLUMES / "enhanced" / name), sitk.ReadImage(VOLUMES / "enhanced" / name)
    assert volume.grid.spacing_zyx[::-1] == pytest.approx(reference.GetSpacing(), rel=1e-4)
    ours, theirs = volume.read_all(), sitk.GetArrayFromImage(reference)
    assert np.array_equal(ours, theirs) or np.array_equal(ours, theirs[::-1])


def test_philips_field_map_holds_two_volumes():
    with pytest.raises(CaseError, match=r"2 volumes.*32 slices"):
        open_volume(VOLUMES / "enhanced" / "Philips")
