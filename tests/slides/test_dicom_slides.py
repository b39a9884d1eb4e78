import shutil

import numpy as np
import pytest
from slide_builders import glass, halved, section, write_dicom_level

from lesionary.errors import CaseError
from lesionary.slides.opening import is_slide, open_slide, slide_files

RGB = section(500, 380)  # 4 × 3 frames.


def pixels_of(path, downsample=1):
    with open_slide(path) as slide:
        return slide.read(0, 0, *slide.size_at(downsample), downsample=downsample)


def write_part(folder, number, **elements):
    return write_dicom_level(
        folder / f"part-{number}.dcm",
        RGB,
        0.5,
        frames=range(6 * number - 6, 6 * number),
        ConcatenationUID="1.2.4",
        SOPInstanceUIDOfConcatenationSource="1.2.5",
        InConcatenationNumber=number,
        ConcatenationFrameOffsetNumber=6 * number - 6,
        **elements,
    )


@pytest.mark.parametrize(("encoding", "allowed"), [("raw", 0), ("jpeg2000", 0), ("ycbcr", 2)])
def test_s7_the_folder_and_any_of_its_files_open_the_same_slide_in_true_colours(tmp_path, encoding, allowed):
    paths = [
        write_dicom_level(tmp_path / "fine", RGB, 0.25, encoding=encoding),
        write_dicom_level(tmp_path / "coarse.dcm", halved(RGB, 4), 1.0, encoding=encoding),
        write_dicom_level(tmp_path / "a-label.dcm", glass(128, 128, 0), 50, kind="LABEL"),
        tmp_path,
    ]
    for path in paths:
        with open_slide(path) as slide:
            assert (slide.size_px, slide.mpp, len(slide.levels), is_slide(path)) == ((500, 380), 0.25, 2, True)
        assert slide_files(path) == paths[:2]
        assert np.abs(pixels_of(path).rgb.astype(int) - RGB).mean() <= allowed


def test_s7_sparse_tiles_lie_in_their_places_on_white(tmp_path):
    path = write_dicom_level(tmp_path / "a.dcm", RGB, 0.5, frames=[6, 1], DimensionOrganizationType="TILED_SPARSE")
    expected = glass(500, 380, 255)
    for place in (np.s_[128:256, 256:384], np.s_[:128, 128:256]):
        expected[place] = RGB[place]
    assert np.array_equal(pixels_of(path).rgb, expected)


def test_s7_a_level_that_is_split_over_files_is_read_whole(tmp_path):
    for path in [write_part(tmp_path, number, InConcatenationTotalNumber=2) for number in (1, 2)]:
        assert np.array_equal(pixels_of(path).rgb, RGB)


@pytest.mark.parametrize("elements", [{}, {"InConcatenationTotalNumber": 2}])
@pytest.mark.parametrize("number", [1, 2])
def test_s7_a_level_with_a_missing_file_is_never_read_in_part(tmp_path, number, elements):
    with pytest.raises(CaseError, match="Put all the slide's files in one folder"):
        open_slide(write_part(tmp_path, number, **elements))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"TotalPixelMatrixFocalPlanes": 3}, "3 focal planes"),
        ({"NumberOfOpticalPaths": 4}, "4 optical paths"),
        ({"encoding": "jpeg-ls"}, "JPEG-LS"),
        ({"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"}, "MONOCHROME2"),
        ({"kind": "LABEL"}, "only a label"),
    ],
)
def test_s7_an_unsupported_layout_is_refused_by_name(tmp_path, options, message):
    with pytest.raises(CaseError, match=message):
        open_slide(write_dicom_level(tmp_path / "a.dcm", RGB, 0.5, **options))


@pytest.mark.parametrize("kept_bytes", [300, 560])
def test_s7_a_finest_level_that_was_cut_short_is_not_replaced_by_a_coarser_one(tmp_path, kept_bytes):
    fine = write_dicom_level(tmp_path / "fine.dcm", RGB, 0.5)
    fine.write_bytes(fine.read_bytes()[:kept_bytes])
    with pytest.raises(CaseError, match="cut short"):
        open_slide(write_dicom_level(tmp_path / "coarse.dcm", halved(RGB), 1.0))


def test_s3_frames_that_were_cut_off_are_damaged(tmp_path):
    path = write_dicom_level(tmp_path / "a.dcm", RGB, 0.5)
    path.write_bytes(path.read_bytes()[:-1000])
    assert np.argwhere(pixels_of(path).damaged)[0].tolist() == [256, 384]


def test_s7_a_folder_of_two_slides_needs_a_file(tmp_path):
    write_dicom_level(tmp_path / "a.dcm", RGB, 0.5)
    other = write_dicom_level(tmp_path / "b.dcm", RGB[::-1], 0.5, series="1.2.9")
    with pytest.raises(CaseError, match="holds 2 slides"):
        open_slide(tmp_path)
    assert np.array_equal(pixels_of(other).rgb, RGB[::-1])


def test_s7_a_copy_of_a_file_changes_nothing(tmp_path):
    shutil.copy(write_dicom_level(tmp_path / "a.dcm", RGB, 0.5), tmp_path / "a copy.dcm")
    assert np.array_equal(pixels_of(tmp_path).rgb, RGB)


def test_s1_a_dicom_spacing_of_one_millimetre_is_a_placeholder(tmp_path):
    with pytest.raises(CaseError, match="'mpp'"):
        open_slide(write_dicom_level(tmp_path / "a.dcm", RGB, 1000))


def test_s3_a_corrupt_frame_loses_that_frame_only(tmp_path):
    path = write_dicom_level(tmp_path / "a.dcm", RGB, 0.5, encoding="ycbcr")
    intact, parts = pixels_of(path).rgb, path.read_bytes().split(b"\xff\xd8\xff")
    parts[6] = bytes(len(parts[6]) - 8) + parts[6][-8:]  # Those bytes announce the next frame.
    path.write_bytes(b"\xff\xd8\xff".join(parts))
    pixels = pixels_of(path)
    assert pixels.damaged[128:256, 128:256].all()
    assert pixels.damaged.sum() == 128**2
    assert np.array_equal(pixels.rgb[~pixels.damaged], intact[~pixels.damaged])
