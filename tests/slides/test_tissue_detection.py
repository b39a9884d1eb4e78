import numpy as np
import pandas as pd
import pytest
from PIL import Image
from slide_builders import glass, paint

from lesionary.errors import CaseError
from lesionary.phantoms.slides import write_slide
from lesionary.slides.opening import open_slide
from lesionary.slides.tissue import Tissue, find_tissue

PENS = {"black": (25, 25, 30), "blue": (30, 60, 170), "green": (30, 140, 90), "red": (210, 40, 50)}


def tissue_of(rgb, tmp_path, mpp=4.0):
    write_slide(tmp_path / "a.tif", rgb, mpp)
    with open_slide(tmp_path / "a.tif") as slide:
        return find_tissue(slide)


def kept(tissue, box):
    return tissue.areas_in(np.array([box]))[0] / ((box[2] - box[0]) * (box[3] - box[1]))


@pytest.mark.parametrize("mpp", [0.5, 4.0])
@pytest.mark.parametrize("pen", PENS)
def test_s4_every_fragment_is_kept_and_the_pen_is_not(tmp_path, pen, mpp):
    fragments = {"dark": (60, 60, 500, 400), "pale": (620, 80, 1000, 380), "core": (80, 520, 1100, 545)}
    stroke = (100, 680, 1000, 730)
    rgb = paint(paint(glass(1200, 800), fragments["dark"], (150, 70, 160)), fragments["core"])
    paint(paint(rgb, fragments["pale"], (238, 222, 234), grain=2), stroke, PENS[pen], grain=1.5)
    tissue = tissue_of(rgb, tmp_path, mpp)
    assert min(kept(tissue, box) for box in fragments.values()) >= 0.95
    assert kept(tissue, stroke) < 0.05
    assert tissue.area_px == pytest.approx(440 * 340 + 380 * 300 + 1020 * 25, rel=0.02)
    assert tissue.pieces().max() == 3


def test_s4_fat_is_kept_though_its_cells_are_as_clear_as_glass(tmp_path):
    rgb = glass(2400, 1600)
    for offset in (0, 1):  # Membranes of 2 µm around cells of 90 µm.
        rgb[300 + offset : 1202 : 90, 400:1750] = rgb[300:1200, 400 + offset : 1752 : 90] = (215, 190, 210)
    tissue = tissue_of(rgb, tmp_path, 1.0)
    assert tissue.area_px == pytest.approx(1350 * 900, rel=0.03)


@pytest.mark.parametrize("colour", [(70, 100, 180), (80, 78, 84)], ids=["trichrome", "silver"])
def test_s4_tissue_in_the_colour_of_ink_is_kept(tmp_path, colour):
    box = (100, 100, 700, 450)
    assert kept(tissue_of(paint(glass(900, 600), box, colour, grain=25), tmp_path, 8.0), box) > 0.98


@pytest.mark.parametrize("tint", [(243, 243, 243), (226, 221, 229), (244, 240, 224), (255, 255, 255)])
def test_s4_borders_dust_and_a_coverslip_s_edge_are_not_tissue_on_any_glass(tmp_path, tint):
    rgb, rng = glass(1200, 800, tint), np.random.default_rng(0)
    rgb[:, :40], rgb[-30:], rgb[60:63, 40:] = 15, 160, 120
    for x, y in rng.integers((60, 80), (1180, 750), (40, 2)):
        rgb[y : y + 5, x : x + 4] = 70
    with pytest.raises(CaseError, match=r"no tissue was found.*column 'mask'"):
        tissue_of(rgb, tmp_path)
    assert tissue_of(paint(rgb, (300, 200, 800, 600)), tmp_path).area_px == pytest.approx(500 * 400, rel=0.03)


def test_s4_a_slide_that_is_all_tissue_is_kept_whole(tmp_path):
    assert tissue_of(paint(glass(701, 503), (0, 0, 701, 503)), tmp_path, 0.5).area_px == pytest.approx(701 * 503)


def test_s4_a_single_tile_skips_detection(tmp_path):
    Image.fromarray(glass(600, 400)).save(tmp_path / "a.png")
    assert find_tissue(open_slide(tmp_path / "a.png", mpp=0.5)).area_px == pytest.approx(600 * 400)
    assert tissue_of(glass(224, 224), tmp_path).area_px == 224**2


def test_s5_shares_are_exact_and_count_nothing_beyond_the_edge():
    tissue = Tissue(mask=np.array([[True, False, True], [False, False, True]]), downsample=10, size_px=(28, 20))
    assert tissue.area_px == pytest.approx(100 + 8 * 20)
    assert tissue.shares(15) * 15**2 == pytest.approx(np.array([[100, 8 * 15], [0, 8 * 5]]), abs=1e-3)
    assert Tissue.everywhere((150, 100)).shares(100).tolist() == [[1, 0.5]]


def test_the_kidney_keeps_its_fat_and_not_its_empty_pelvis(shared_data):
    tissue = find_tissue(open_slide(shared_data / "kidney-slide/kidney-he.tiff"))
    assert kept(tissue, (8600, 2300, 9600, 3200)) > 0.95
    assert kept(tissue, (5200, 3800, 7000, 5600)) == 0


def test_real_trichrome_and_silver_fields_are_not_taken_for_ink(shared_data, tmp_path):
    table = pd.read_csv(shared_data / "glomeruli/cohort.csv").query("stain != 'PAS'")
    rgb, boxes = glass(1100, 700), []
    for index, name in enumerate(table["image"]):
        x, y = index % 10 * 106 + 15, index // 10 * 96 + 15
        rgb[y : y + 64, x : x + 85] = Image.open(shared_data / "glomeruli" / name).reduce(8)
        boxes.append((x, y, x + 85, y + 64))
    tissue = tissue_of(rgb, tmp_path, 8.0)
    assert np.mean([kept(tissue, box) for box in boxes]) > 0.95  # Some of the fields show glass.
