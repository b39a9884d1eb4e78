import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from PIL import Image
from slide_builders import glass, paint, section, write_dicom_level, write_svs

import lesionary
from lesionary.annotations.qupath import Drawn, to_geojson
from lesionary.cohort.misplacement import check_placement
from lesionary.cohort.reading import read_cohort
from lesionary.cohort.slide_survey import holds_slides, survey_slides
from lesionary.errors import CaseError
from lesionary.executor import Executor
from lesionary.images.formats import is_image
from lesionary.phantoms.slides import write_slide
from lesionary.progress import Progress
from lesionary.store.cache import Cache

BOXES = np.array([[1020, 620, 1100, 700], [1200, 640, 1280, 760], [1300, 800, 1380, 880]])


@pytest.fixture(autouse=True)
def slide(tmp_path, monkeypatch):
    """slide.tif has 400 × 300 pixels of tissue, 0.48 mm², far from its origin."""
    monkeypatch.chdir(tmp_path)
    write_slide(tmp_path / "slide.tif", paint(glass(1500, 1000), (1000, 600, 1400, 900)), 2.0)


def drawn(path, boxes, name="tumour"):
    path.write_text(to_geojson([Drawn(shapely.box(*box), name) for box in boxes]))
    return path.name


def checked(out=None, **columns):
    return lesionary.check(pd.DataFrame(columns), out=out, workers=1, quiet=True)


def surveyed(cache, **columns):
    cohort = read_cohort(pd.DataFrame(columns), needs_patients=False)
    return list(survey_slides(cohort, cache, Executor(1, Progress(quiet=True))).values())


def test_check_lists_what_it_read_and_shows_each_slide(tmp_path):
    write_svs(tmp_path / "unscaled.svs", section(), "AppMag = 40")
    write_dicom_level(tmp_path / "dicom/a.dcm", section(500, 380), 0.25)
    write_slide(tmp_path / "blank.tif", glass(900, 600), 0.5)
    checked(
        tmp_path / "out",
        case_id=list("abcde"),
        image=["slide.tif", "unscaled.svs", "unscaled.svs", "dicom", "blank.tif"],
        mpp=["", "", "0,5", "", ""],
        annotations=[drawn(tmp_path / "a.geojson", BOXES, "<b>tumour"), "", "", "", ""],
    )
    cases = pd.read_csv(tmp_path / "out/cases.csv", index_col="case_id")
    assert cases["status"].tolist() == ["ok", "failed", "ok", "ok", "failed"]
    assert cases.loc[list("acd"), ["size", "mpp", "mpp_source"]].to_numpy().tolist() == [
        ["1500 1000", 2.0, "TIFF tags"],
        ["900 600", 0.5, "table"],
        ["500 380", 0.25, "scanner metadata"],
    ]
    assert cases.loc["a", ["tissue_area_mm2", "annotation_count"]].tolist() == pytest.approx([0.48, 3], rel=0.01)
    assert "'mpp'" in cases.loc["b", "problem"]
    assert "no tissue" in cases.loc["e", "problem"]
    page = (tmp_path / "out/report.html").read_text()
    assert (page.count("data:image/jpeg"), "<b>tumour" in page, "&lt;b&gt;tumour" in page) == (3, False, True)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"mpp": "20x"}, "in 'mpp', '20x' is not a number"),
        ({"mpp": "0"}, "micrometres per pixel"),
        ({"mpp": "0.0005"}, "micrometres per pixel"),
        ({"annotations": "absent.xml"}, "'absent.xml' does not exist"),
        ({"annotation_scale": "-2"}, "above zero"),
        ({"annotation_offset": "12"}, "'x y'"),
        ({"image": "slide.tif|slide.tif"}, "one slide"),
    ],
)
def test_a_bad_cell_fails_its_case(cells, message):
    (problem,) = checked(**{name: [cell] for name, cell in {"image": "slide.tif", **cells}.items()}).problems
    assert (problem.row, message in problem.message) == (2, True)


@pytest.mark.parametrize(
    ("boxes", "advice", "cells"),
    [
        (BOXES / 8, "enter 8 in 'annotation_scale'", {"annotation_scale": ["8"]}),
        (BOXES * 2, "enter 0.5 in 'annotation_scale'", {"annotation_scale": ["0.5"]}),
        (BOXES - [1000, 600] * 2, "near '1000 600', in 'annotation_offset'", {"annotation_offset": ["1000, 600"]}),
    ],
)
def test_a3_shapes_that_miss_the_tissue_fail_with_the_likely_cure(tmp_path, boxes, advice, cells):
    columns = {"image": ["slide.tif"], "annotations": [drawn(tmp_path / "a.geojson", boxes)]}
    (problem,) = checked(**columns).problems
    assert "3 of 3 annotations miss the tissue" in problem.message
    assert advice in problem.message
    (reading,) = surveyed(Cache.open(tmp_path), **columns, **cells)
    assert np.allclose([shape.geometry.bounds for shape in reading.annotations().shapes], BOXES)


def test_a1_repaired_unclassified_and_flat_shapes_are_counted_in_the_report(tmp_path):
    rings = [(1020, 620), (1100, 700), (1100, 620), (1020, 700)], [(1020, 620), (1030, 630), (1040, 640)]
    (tmp_path / "a.geojson").write_text(json.dumps([{"type": "Polygon", "coordinates": [ring]} for ring in rings]))
    page = checked(tmp_path / "out", image=["slide.tif"], annotations=["a.geojson"]).report_path.read_text("utf-8")
    for count in ("1 annotation with no area", "Repaired 1 self-crossing", "1 unclassified"):
        assert count in page


def test_a3_the_scanned_bounds_are_suggested_first(tmp_path):
    cache = Cache.open(tmp_path)
    (reading,) = surveyed(cache, image=["slide.tif"])
    drawn(tmp_path / "a.geojson", BOXES - [990, 570] * 2)
    reading = replace(reading, source=replace(reading.source, annotations=tmp_path / "a.geojson"))
    with pytest.raises(CaseError, match="enter '990 570' in 'annotation_offset'"):
        check_placement(reading.annotations(), reading, reading.tissue(cache), (990, 570))


def test_a3_a_few_strays_are_noted_and_marked_glass_is_welcome(tmp_path):
    files = [
        drawn(tmp_path / "a.geojson", [*BOXES, (9, 9, 90, 90)]),
        drawn(tmp_path / "b.geojson", BOXES - 500, "Background"),
    ]
    result = checked(case_id=["a", "b"], patient_id="p", image="slide.tif", annotations=files)
    assert result.problems == []
    assert result.cases["note"].tolist() == ["Some annotations lie off the tissue.", ""]


def test_a6_an_empty_file_means_nothing_here_and_a_blank_cell_not_annotated(tmp_path):
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": []}))
    empty, blank = surveyed(Cache.open(tmp_path), case_id=["a", "b"], image="slide.tif", annotations=["a.geojson", ""])
    assert (empty.annotations().shapes, empty.annotation_count) == ((), 0)
    assert (blank.annotations(), blank.annotation_count) == (None, None)
    assert (empty.key == blank.key, empty.mask_hash == blank.mask_hash) == (True, False)


@pytest.mark.parametrize(("name", "size", "value"), [("m.png", (30, 20), 1), ("m.jpg", (3000, 2000), 255)])
def test_s4_a_mask_of_any_size_replaces_detection_and_a_blank_cell_does_not(name, size, value):
    mask = np.zeros(size[::-1], np.uint8)
    mask[: size[1] // 2, : size[0] // 3] = value
    Image.fromarray(mask).save(name)
    cases = checked(case_id=["a", "b"], patient_id="p", image="slide.tif", mask=[name, ""]).cases
    assert cases["tissue_area_mm2"].tolist() == pytest.approx([1.0, 0.48], rel=0.01)


@pytest.mark.parametrize(("size", "value", "message"), [((50, 50), 1, "another shape"), ((30, 20), 0, "is empty")])
def test_a_mask_that_cannot_be_the_slide_s_fails(size, value, message):
    Image.new("L", size, value).save("m.png")
    assert message in checked(image=["slide.tif"], mask=["m.png"]).problems[0].message


def test_a_copy_under_another_patient_is_a_problem_even_with_another_header(tmp_path):
    shutil.copy("slide.tif", "copy.tif")
    tifffile.tiffcomment("copy.tif", "anonymised", tagcode="Software")
    (problem,) = checked(patient_id=["a", "b"], image=["slide.tif", "copy.tif"]).problems
    assert "same image as patient 'a'" in problem.message


def test_blank_tiles_of_two_patients_are_no_copies_and_leave_the_cache_empty(tmp_path):
    for name in "ab":
        Image.fromarray(glass(64, 64)).save(f"{name}.png")
    columns = {"patient_id": ["a", "b"], "image": ["a.png", "b.png"], "mpp": "0.5"}
    assert checked(**columns).problems == []
    cache = Cache.open(tmp_path)
    assert (len(surveyed(cache, **columns)), cache.size_bytes()) == (2, 0)


def test_micrometres_and_pixels_do_not_mix():
    Image.fromarray(section()).save("a.png")
    assert "Fill the column 'mpp'" in checked(image=["slide.tif", "a.png"]).problems[0].message


def test_a_tile_that_was_cut_short_fails_before_any_training(tmp_path):
    Image.fromarray(section()).save("a.jpg")
    (tmp_path / "a.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:3000])
    (problem,) = checked(image=["a.jpg"], mpp=["0.5"]).problems
    assert problem.message.startswith("a.jpg cannot be read")


def test_lesion_cohorts_stay_lesion_cohorts(diagnosed, tmp_path):
    def holds(table):
        return holds_slides(read_cohort(pd.DataFrame(table), needs_patients=False))

    for name in ("a.png", "a.tif"):
        Image.fromarray(section()).save(name)
    tifffile.imwrite("tiled.tif", section(), tile=(64, 64))
    assert not holds({"image": ["a.png", "a.tif"]})
    assert not holds({"image": ["tiled.tif"], "mask": ["a.png"]})
    assert not holds({"image": ["slide.tif"], "box": ["1 1 9 9"]})
    assert not holds(diagnosed.assign(mpp="41.5", annotations="seen by AB"))
    assert holds({"image": ["slide.tif"]})
    assert holds({"image": ["a.png"], "mpp": ["0.5"]})
    assert all(is_image(tmp_path / name) for name in ("a.svs", "a.NDPI", "a.mrxs", "slide.tif"))
