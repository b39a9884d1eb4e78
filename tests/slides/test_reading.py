import shutil
import subprocess
import sys
import tracemalloc
import zlib

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image
from slide_builders import GLASS, glass, halved, section, spoil_tile, write_svs

from lesionary.errors import CaseError
from lesionary.phantoms.slides import write_slide
from lesionary.slides.opening import is_slide, open_slide
from lesionary.slides.tissue import find_tissue
from lesionary.slides.vendors import open_with_openslide

RGB = section()
PER_CM = {"resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER"}  # 0.5 µm a pixel.


def whole(slide, downsample=1):
    return slide.read(0, 0, *slide.size_at(downsample), downsample=downsample)


def mean_gap(one, other):
    return np.abs(one.astype(int) - other).mean()


@pytest.mark.parametrize(
    "tags",
    [{}, {"resolution": (72, 72), "resolutionunit": "INCH"}, {"resolution": (10, 10), "resolutionunit": "CENTIMETER"}],
    ids=["none", "72 dpi", "1000 microns"],
)
def test_s1_a_scan_with_only_a_magnification_or_a_placeholder_asks_for_the_column(tmp_path, tags):
    path = write_svs(tmp_path / "a.svs", RGB, "AppMag = 20", **tags)
    with pytest.raises(CaseError, match=r"a.svs: it records no pixel size.*column 'mpp'"):
        open_slide(path)
    with open_slide(path, mpp=0.46) as slide:
        assert (slide.mpp, slide.mpp_source, slide.notes) == (0.46, "table", ())


@pytest.mark.parametrize(
    ("fields", "table", "expected"),
    [
        ("MPP = 0.2527", 1.0, (1.0, "table")),
        ("MPP = 0.2527", None, (0.2527, "scanner metadata")),
        ("MPP = 0,2527", None, (0.2527, "scanner metadata")),
        ("MPP = 1000", None, (0.5, "TIFF tags")),
    ],
)
def test_s1_the_table_comes_before_the_vendor_and_the_vendor_before_tags(tmp_path, fields, table, expected):
    with open_slide(write_svs(tmp_path / "a.svs", RGB, fields, **PER_CM), mpp=table) as slide:
        assert (slide.mpp, slide.mpp_source) == expected
        assert bool(slide.notes) == bool(table)


def test_s1_pixels_that_are_not_square_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB, tile=(64, 64), resolution=(20_000, 10_000), resolutionunit="CENTIMETER")
    with pytest.raises(CaseError, match=r"0.5 × 1 µm"):
        open_slide(tmp_path / "a.tif")


def test_an_ome_tiff_gives_its_scale_and_the_levels_below_its_first_page(tmp_path):
    sizes = {f"PhysicalSize{axis}{part}": value for axis in "XY" for part, value in [("", 250), ("Unit", "nm")]}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(RGB, tile=(128, 128), subifds=1, metadata=sizes, compression="zlib")
        tiff.write(halved(RGB), tile=(128, 128), subfiletype=1, compression="zlib")
    with open_slide(tmp_path / "a.ome.tif") as slide:
        assert (slide.mpp, [level.size_px for level in slide.levels]) == (0.25, [(900, 600), (450, 300)])


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.tif"])
def test_a_plain_picture_is_in_pixels_whatever_dpi_it_claims(tmp_path, name):
    Image.fromarray(RGB).save(tmp_path / name, dpi=(300, 300))
    with open_slide(tmp_path / name) as slide:
        assert (slide.is_plain, slide.mpp, slide.size_px, is_slide(tmp_path / name)) == (True, None, (900, 600), False)
        assert np.array_equal(whole(slide).rgb, np.asarray(Image.open(tmp_path / name)))


def test_a_photograph_is_turned_as_its_exif_says(tmp_path):
    exif = Image.Exif()
    exif[274] = 6  # A quarter turn clockwise.
    Image.fromarray(RGB).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(whole(open_slide(tmp_path / "a.png")).rgb, np.rot90(RGB, -1))


@pytest.mark.parametrize(("downsample", "shade"), [(0.5, 10), (3.7, 10), (3.85, 20), (15, 20), (16, 30), (50, 30)])
def test_s2_the_nearest_level_that_is_fine_enough_within_five_percent_is_read(tmp_path, downsample, shade):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for size, own in [((1001, 643), 10), ((250, 160), 20), ((63, 41), 30)]:
            tiff.write(glass(*size, own), tile=(64, 64), **PER_CM)
    assert set(np.unique(whole(open_slide(tmp_path / "a.tif"), downsample).rgb)) == {shade}


def test_s2_twice_the_magnification_gives_the_same_picture_and_area(tmp_path):
    fine = section(1800, 1200)
    write_slide(tmp_path / "fine.tif", fine, 0.25)
    write_slide(tmp_path / "coarse.tif", halved(fine), 0.5)
    slides = [open_slide(tmp_path / name) for name in ("fine.tif", "coarse.tif")]
    assert mean_gap(*(whole(slide, 0.7 / slide.mpp).rgb for slide in slides)) < 1.5
    for slide in slides:
        assert find_tissue(slide).area_px * slide.mpp**2 == pytest.approx(360 * 240, rel=0.01)


@pytest.mark.parametrize("downsample", [0.6, 1, 1.002, 1.5, 1.98, 2, 4, 5.3, 12])
@pytest.mark.parametrize("through_openslide", [False, True])
def test_a_place_has_the_same_pixels_in_any_block(tmp_path, downsample, through_openslide):
    path = write_svs(tmp_path / "a.svs", section(901, 603))
    slide = open_with_openslide(path)[0] if through_openslide else open_slide(path)
    expected = np.pad(whole(slide, downsample).rgb, ((300, 300), (300, 300), (0, 0)), constant_values=255)
    rng = np.random.default_rng(0)
    for _ in range(8):
        (x, y), (width, height) = (
            rng.integers(-20, slide.size_at(downsample)).tolist(),
            rng.integers(1, 300, 2).tolist(),
        )
        block = slide.read(x, y, width, height, downsample=downsample).rgb
        assert np.array_equal(block, expected[y + 300 :, x + 300 :][:height, :width])


@pytest.mark.parametrize("downsample", [1.5, 2.5, 3, 6])
def test_resampling_keeps_positions_and_does_not_alias(tmp_path, downsample):
    rgb = glass(900, 600, 0)
    rgb[:, ::2, 0], rgb[240:360, 420:660, 1] = 200, 255
    tifffile.imwrite(tmp_path / "a.tif", rgb, tile=(64, 64), **PER_CM)
    small = whole(open_slide(tmp_path / "a.tif"), downsample).rgb
    assert np.abs(small[:, 1:-1, 0] - 100.0).max() < (30 if downsample < 2 else 2)
    rows, columns = np.indices(small.shape[:2]) + 0.5
    centre = [np.average(axis, weights=small[..., 1]) * downsample for axis in (columns, rows)]
    assert centre == pytest.approx([540, 300], abs=0.1)


@pytest.mark.parametrize(
    "options",
    [{}, {"compressionargs": {"outcolorspace": "rgb"}, "subsampling": (1, 1)}, {"compression": 33005}],
    ids=["YCbCr JPEG", "RGB JPEG", "JPEG 2000"],
)
def test_decoding_directly_gives_the_colours_of_openslide(tmp_path, options):
    if options.get("compression"):
        options = {**options, "compressionargs": {"codecformat": "j2k"}}
    path = tmp_path / "a.svs"
    options = {"compression": "jpeg", **options}
    tifffile.imwrite(path, RGB, tile=(128, 128), description="Aperio\n|MPP = 0.5", metadata=None, **options)
    expected = np.asarray(openslide.OpenSlide(path).read_region((0, 0), 0, (900, 600)).convert("RGB"))
    assert np.abs(whole(open_slide(path)).rgb.astype(int) - expected).max() <= 1
    assert mean_gap(expected, RGB) < 3


@pytest.mark.parametrize(
    ("name", "mpp"),
    [
        ("formats/slides/cmu_small_region.svs", 0.499),
        ("formats/slides/tcga-cr-7395-01a-01-ts1.svs", None),
        ("formats/slides/sm_image.dcm", 0.499),
        ("formats/slides/multi_frame_jpeg_camelyon_challenge_image.dcm", 28.9685),
        ("kidney-slide/kidney-he.tiff", 2.0176),
    ],
)
def test_real_slides_have_their_scale_and_the_pixels_of_openslide(shared_data, name, mpp):
    path = shared_data / name
    if mpp is None:
        with pytest.raises(CaseError, match="'mpp'"):
            open_slide(path)
    with open_slide(path, mpp=None if mpp else 0.5) as slide:
        x, y = (side // 4 for side in slide.size_px)
        side = min(*slide.size_px, 1000) // 2
        expected = openslide.OpenSlide(path).read_region((x, y), 0, (side, side)).convert("RGB")
        assert np.array_equal(slide.read(x, y, side, side, downsample=1).rgb, np.asarray(expected))
        assert is_slide(path)
        assert slide.mpp == pytest.approx(mpp or 0.5, rel=1e-4)


@pytest.mark.parametrize("how", ["zeros", "cut short"])
@pytest.mark.parametrize("through_openslide", [False, True])
def test_s3_a_corrupt_tile_loses_that_tile_only(tmp_path, how, through_openslide):
    intact = write_svs(tmp_path / "intact.svs", RGB)
    spoil_tile(shutil.copy(intact, tmp_path / "spoilt.svs"), 8 + 2, how=how)  # Row 1, column 2.
    slides = [
        open_with_openslide(path)[0] if through_openslide else open_slide(path)
        for path in (intact, tmp_path / "spoilt.svs")
    ]
    for downsample in (1, 1.3, 2, 0.7):
        twin, pixels = (whole(slide, downsample) for slide in slides)
        assert twin.damaged is None
        assert np.array_equal(pixels.rgb[~pixels.damaged], twin.rgb[~pixels.damaged])
        rows, columns = np.nonzero(pixels.damaged)
        box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) * downsample
        assert box == pytest.approx([256, 128, 384, 256], abs=0 if downsample % 1 == 0 else 3)
    assert slides[1].read(400, 0, 300, 300, downsample=1).damaged is None


def test_s3_damage_hides_no_tissue(tmp_path):
    write_slide(tmp_path / "a.tif", section(3600, 2400), 0.5)
    intact = find_tissue(open_slide(tmp_path / "a.tif")).area_px
    spoil_tile(tmp_path / "a.tif", 5, page=1)
    assert open_slide(tmp_path / "a.tif").overview(4).damaged is None  # The finer level mends it.
    spoil_tile(tmp_path / "a.tif", 5 * 15 + 5)
    assert find_tissue(open_slide(tmp_path / "a.tif")).area_px == pytest.approx(intact, rel=0.002)


def test_s3_a_file_that_was_cut_short_is_damaged_from_there_on(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB, tile=(128, 128), **PER_CM)
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:-100_000])
    assert np.argwhere(whole(open_slide(tmp_path / "a.tif")).damaged)[0].tolist() == [512, 640]


@pytest.mark.parametrize("name", ["a.svs", "a.tif", "a.png", "a.ndpi", "a.dcm"])
@pytest.mark.parametrize("content", [b"", b"II*\0\xff\xff\0\0 not a slide"])
def test_a_file_that_is_no_slide_fails_by_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CaseError, match=name):
        open_slide(tmp_path / name, mpp=0.5)


@pytest.mark.parametrize("kind", ["transparent", "absent"])
def test_s5_unscanned_areas_are_white_and_no_tissue(tmp_path, kind):
    rgb = glass(896, 640, (232, 230, 233))
    rgb[128:512, 384:768] = section()[100:484, 100:484]
    if kind == "transparent":
        rgba = np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])
        rgba[:, :256] = 0
        tifffile.imwrite(tmp_path / "a.tif", rgba, tile=(128, 128), extrasamples=["unassalpha"], **PER_CM)
    else:
        corners = [(x, y) for y in range(0, 640, 128) for x in range(0, 896, 128)]
        tiles = (b"" if x < 256 else zlib.compress(rgb[y : y + 128, x : x + 128].tobytes()) for x, y in corners)
        layout = {"shape": rgb.shape, "dtype": "uint8", "tile": (128, 128), "compression": "zlib"}
        tifffile.imwrite(tmp_path / "a.tif", tiles, **layout, **PER_CM)
    with open_slide(tmp_path / "a.tif") as slide:
        pixels = whole(slide)
        assert (pixels.rgb[:, :256] == 255).all()
        assert pixels.damaged is None
        assert find_tissue(slide).area_px == pytest.approx(384**2, rel=0.01)
        assert (slide.read(5000, -900, 10, 10, downsample=1.5).rgb == 255).all()


def test_s5_a_slide_s_own_background_colour_fills_what_was_not_scanned(tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((64, 64, 4), np.uint8), tile=(32, 32), extrasamples=["unassalpha"])
    monkeypatch.setattr(openslide.OpenSlide, "properties", {"openslide.background-color": "F0E0D0"})
    with open_with_openslide(tmp_path / "a.tif")[0] as slide:
        assert (slide.read(-10, -10, 90, 90, downsample=1).rgb == (240, 224, 208)).all()


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"compression": "lzw", "rowsperstrip": 7, "predictor": True},
        {"compression": "zlib", "rowsperstrip": 600},
        {"compression": "jpeg", "rowsperstrip": 48},
        {"compression": "zstd", "tile": (48, 80)},
        {"planarconfig": "separate", "rowsperstrip": 64},
    ],
    ids=str,
)
def test_s6_a_flat_tiff_is_read_at_every_scale(tmp_path, layout):
    rgb = section(1101, 603)
    stored = np.moveaxis(rgb, 2, 0) if "planarconfig" in layout else rgb
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", **layout, **PER_CM)
    with open_slide(tmp_path / "a.tif") as slide:
        assert any("slow" in note for note in slide.notes) == ("tile" not in layout)
        for step in (1, 2, 32):
            pixels = whole(slide, step)
            expected = halved(rgb, step)[: pixels.rgb.shape[0], : pixels.rgb.shape[1]]
            assert pixels.damaged is None
            assert mean_gap(pixels.rgb, expected) <= (3 if layout.get("compression") == "jpeg" else 0.5 * (step > 1))


@pytest.mark.parametrize("tile", [None, (64, 64)])
def test_s6_a_first_page_that_is_a_label_is_not_the_slide(tmp_path, tile):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(glass(225, 150, 0), tile=tile, resolution=(300, 300))
        tiff.write(RGB, tile=(128, 128), **PER_CM)
        tiff.write(glass(1800, 1200, 0), tile=tile, description="macro", metadata=None)
    with open_slide(tmp_path / "a.tif") as slide:
        assert (slide.size_px, slide.mpp) == ((900, 600), 0.5)
        assert tuple(whole(slide, 4).rgb[0, 0]) == GLASS


def test_s6_an_aperio_label_of_the_slide_s_shape_is_no_level(tmp_path):
    with open_slide(write_svs(tmp_path / "a.svs", RGB)) as slide:
        assert [level.size_px for level in slide.levels] == [(900, 600), (225, 150)]


@pytest.mark.parametrize("layout", [{"tile": (256, 256)}, {"rowsperstrip": 8}], ids=["tiles", "strips"])
def test_s6_the_overview_of_a_slide_without_a_pyramid_is_streamed(tmp_path, layout):
    rgb = np.tile(RGB, (7, 5, 1))
    tifffile.imwrite(tmp_path / "a.tif", rgb, compression="jpeg", **layout, **PER_CM)
    with open_slide(tmp_path / "a.tif") as slide:
        tracemalloc.start()
        slide.overview(32)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak_bytes < rgb.nbytes / 10


@pytest.mark.parametrize(
    ("values", "message"),
    [(np.zeros((64, 64, 3), np.uint16), "16 bits"), (np.zeros((5, 64, 64), np.uint8), "several channels")],
)
def test_fluorescence_and_deep_tiffs_are_refused_by_name(tmp_path, values, message):
    tifffile.imwrite(tmp_path / "a.tif", values, tile=(16, 16), **PER_CM)
    with pytest.raises(CaseError, match=message):
        open_slide(tmp_path / "a.tif")


def test_a_tile_worker_loads_no_heavy_library(tmp_path):
    code = (
        "import sys, pathlib; from lesionary.cohort.slide_reading import open_slide;"
        "open_slide(pathlib.Path(sys.argv[1])).read(0, 0, 99, 99, downsample=1.1);"
        "print(*{'scipy', 'pandas', 'shapely', 'openslide', 'pydicom'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, write_svs(tmp_path / "a.svs", RGB)]).strip() == b""
