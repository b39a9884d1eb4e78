import nibabel
import numpy as np
import pytest
from dicom_builders import REAL_DATA, Scan, load, needs_real_data
from PIL import Image

import lesionary
from lesionary.images.formats import open_volume
from lesionary.images.masks import read_outline


@pytest.fixture
def options(tmp_path):
    return {"cache": tmp_path / "cache", "workers": 1, "quiet": True}


def roi(z, top, left, height, width, inclusion="TRUE"):
    """Traces the pixels around a block of height × width."""
    bottom, right = top + height, left + width
    ring = [(top - 1, x) for x in range(left - 1, right)] + [(y, right) for y in range(top - 1, bottom)]
    ring += [(bottom, x) for x in range(right, left - 1, -1)] + [(y, left - 1) for y in range(bottom, top - 1, -1)]
    edges = "".join(f"<edgeMap><xCoord>{x}</xCoord><yCoord>{y}</yCoord></edgeMap>" for y, x in ring)
    return f"<roi><imageZposition>{-204 + 2.5 * z}</imageZposition><inclusion>{inclusion}</inclusion>{edges}</roi>"


def nodule(rating, *rois):
    scores = f"<characteristics><malignancy>{rating}</malignancy></characteristics>" if rating else ""
    return f"<unblindedReadNodule>{scores}{''.join(rois)}</unblindedReadNodule>"


def reading(series_uid, *sessions):
    header = f"<ResponseHeader><SeriesInstanceUid>{series_uid}</SeriesInstanceUid></ResponseHeader>"
    body = "".join(f"<readingSession>{session}</readingSession>" for session in sessions)
    return f'<LidcReadMessage xmlns="http://www.nih.gov">{header}{body}</LidcReadMessage>'


def test_lidc_outlines_become_nodules_with_a_consensus(tmp_path, options):
    scan = Scan(patient_id="LIDC-IDRI-0007")
    folder = scan.write(tmp_path / "lidc")
    ring = nodule(2, roi(9, 3, 3, 7, 8), roi(9, 6, 6, 1, 1, "FALSE"))
    xml = reading(
        scan.series_uid,
        nodule(5, roi(4, 3, 3, 4, 6)) + ring + nodule(None, roi(1, 3, 3, 2, 2)),
        nodule(4, roi(4, 3, 5, 4, 6), roi(5, 3, 5, 2, 2)) + nodule(1, roi(12, 3, 3, 2, 9)),
        nodule(3, roi(4, 3, 8, 4, 6)) + nodule(1, roi(12, 3, 3, 2, 2)) + nodule(1, roi(12, 3, 9, 2, 2)),
    )
    for name, text in {"a": xml, "copy": xml, "other": reading("1.2.3"), "cut": xml[:300], "x-ray": "<Idri/>"}.items():
        (folder / f"{name}.xml").write_text(text)

    result = lesionary.import_lidc(folder, out=tmp_path / "out", **options)
    cases = lesionary.check(result.cohort_path, **options).cases
    assert list(result.cohort.ratings) == ["5|4|3", "2"]
    # Two of three readers include columns 5 to 10 of four rows. The hole takes its traced rim along.
    assert list(cases.mask_voxels) == [24, 7 * 8 - 9]
    assert cases.mask_mean[0] == pytest.approx(scan.values[4, 3:7, 5:11].mean())
    assert list(cases.label) == ["malignant", "benign"]
    assert list(result.unmatched.status) == ["ambiguous", "failed", "unmatched"]


@needs_real_data
def test_lidc_consensus_equals_that_of_the_published_segs(tmp_path, options):
    folder = REAL_DATA / "formats" / "volumes" / "lidc-0001"
    cohort = lesionary.import_lidc(folder, out=tmp_path / "out", **options).cohort
    image = open_volume(folder)
    ours, *readers = (
        read_outline(path, image, segment=None, threshold=None).on(image.grid)
        for path in (tmp_path / "out" / cohort["mask"][0], *(folder / "SEG").iterdir())
    )
    assert list(cohort.ratings) == ["5|5|5|4"]
    np.testing.assert_array_equal(ours, np.sum(readers, axis=0) >= 2)


def test_deeplesion_slices_become_hounsfield_volumes_with_their_boxes(tmp_path, options):
    slices = tmp_path / "Images_png" / "000012_01_02"
    slices.mkdir(parents=True)
    for number in (8, 9, 10, 12):
        stored = np.full((300, 340), 32768 - 700 + number, np.uint16)
        stored[200:210, 250:266] = 32768 + 10 * number
        Image.fromarray(stored).save(slices / f"{number:03d}.png")
    (tmp_path / "DL_info.csv").write_text(
        "File_name,Bounding_boxes,Coarse_lesion_type,Spacing_mm_px_,Train_Val_Test\n"
        '000012_01_02_010.png,"251, 201, 266, 210",4,"0.8, 0.8, 5",2\n'
        '000012_01_02_010.png,"11, 11, 31, 21",-1,"0.8, 0.8, 5",1\n'
        '000012_01_02_011.png,"11, 11, 31, 21",-1,"0.8, 0.8, 5",1\n'
        '000012_01_02_009.png,"11, 11",-1,"0.8, 0.8, 5",1\n'
    )
    result = lesionary.import_deeplesion(tmp_path, out=tmp_path / "out", **options)
    first = result.cohort.iloc[0]
    assert list(result.cohort.case_id) == ["000012_01_02_010_1", "000012_01_02_010_2"]
    assert (first.patient_id, first.label, first.split) == ("000012", "liver", "validation")
    assert list(lesionary.check(result.cohort_path, **options).cases.mask_mean) == [100, -690]
    assert nibabel.load(tmp_path / "out" / first.image).shape[2] == 3  # Slice 12 lies beyond a gap.
    lesion = load(tmp_path / "out" / first.image, box_px=tuple(map(float, first.box.split())))
    assert lesion.spacing_zyx == (5, 0.8, 0.8)
    assert lesion.centre_zyx[1:] == pytest.approx(np.argwhere(lesion.values > 0).mean(axis=0)[1:])
    assert result.unmatched[["status", "item"]].to_numpy().tolist() == [["failed", "5"], ["unmatched", "4"]]
