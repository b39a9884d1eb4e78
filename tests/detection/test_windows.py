"""Windows, crops and decoding, with ideal networks that see dark squares."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
import shapely
from PIL import Image
from scipy import ndimage

from lesionary.boxes.overlap import Boxes
from lesionary.features.fields import Field
from lesionary.learners.detection import centres, faster_rcnn
from lesionary.learners.detection.crops import Augmentation, Cropper
from lesionary.slides.opening import open_slide


@dataclass
class Reading:
    path: object
    size_px: tuple
    mpp: float | None = None
    is_plain: bool = True
    key: str = "picture"

    def open(self):
        return open_slide(self.path)


def field_with(tmp_path, size_px, squares, area=None, mpp=None):
    rgb = np.full((*size_px[::-1], 3), 200, np.uint8)
    for index, (left, top, right, bottom) in enumerate(squares):
        rgb[top:bottom, left:right] = 10 * index
    Image.fromarray(rgb).save(tmp_path / "picture.png")
    area = shapely.box(*(area or (0, 0, *size_px)))
    return Field(Reading(tmp_path / "picture.png", size_px, mpp), area, area, "")


def squares_in(rgb):
    labels = np.where(rgb[..., 0] < 100, rgb[..., 0] // 10 + 1, 0)
    return [(x.start, y.start, x.stop, y.stop) for y, x in filter(None, ndimage.find_objects(labels))]


def ideal_boxes(batch):
    return [np.array([(*square, 0.95, 0) for square in squares_in(batch[0])], np.float32).reshape(-1, 6)]


def ideal_maps(batch):
    ys, xs = (np.indices(np.array(batch.shape[1:3]) // 8) + 0.5) * 8
    maps = np.zeros((*xs.shape, 6))
    for left, top, right, bottom in squares_in(batch[0]):
        heat = np.exp(-((2 * xs - left - right) ** 2 + (2 * ys - top - bottom) ** 2) / 800)
        own = np.stack([heat, xs - left, ys - top, right - xs, bottom - ys, np.ones_like(heat)], axis=-1)
        maps[heat > maps[..., 0]] = own[heat > maps[..., 0]]
    return [maps[None]]


SIZES = {"pixel_size": 1, "object_size": 50, "classes": ("square",)}
SEARCHES = {
    "auto": (centres.CentreSearch(**SIZES, margin_px=48, views=4), ideal_maps),
    "faster-rcnn": (faster_rcnn.SlidingSearch(**SIZES, overlap=0.1), ideal_boxes),
}


def found_in(field, search, network):
    windows = search.windows(field)
    with field.reading.open() as slide:
        pixels = [
            slide.read(*xy, *windows.size_px, downsample=windows.downsample).rgb for xy in windows.corners_px.tolist()
        ]
    seen = np.array([search.look(network, rgb) for rgb in pixels])
    return sorted(map(tuple, search.candidates(field, windows, seen, "").above(0.5).corners.tolist()))


@pytest.mark.parametrize("size_px", [(37, 5), (600, 601), (1141, 1700)])
@pytest.mark.parametrize("method", SEARCHES)
def test_windows_cover_every_pixel_also_of_a_slide_smaller_than_one(method, size_px):
    whole = shapely.box(0, 0, *size_px)
    windows = SEARCHES[method][0].windows(Field(Reading(None, size_px), whole, whole, ""))
    covered = shapely.box(*np.hstack([windows.corners_px, windows.corners_px + windows.size_px]).T)
    assert shapely.union_all(covered).covers(whole)


def test_the_papers_windows_are_2000_um_with_a_stride_of_1800():
    whole = shapely.box(0, 0, 16_733, 4_005)
    search = faster_rcnn.SlidingSearch(pixel_size=2000 / 600, object_size=200, classes=("a",), overlap=0.1)
    windows = search.windows(Field(Reading(None, (16_733, 4_005), 1.82), whole, whole, ""))
    assert round(windows.size_px[0] * windows.downsample) == 1099
    assert round(windows.corners_px[1, 1] * windows.downsample) == 989


@pytest.mark.parametrize("shift_px", [0, 3, 27, 45, 70])
@pytest.mark.parametrize("method", SEARCHES)
def test_a5_an_object_on_four_windows_is_one_and_touching_objects_are_two_wherever_the_grid_lies(
    method, shift_px, tmp_path
):
    # The windows of auto meet at 528, and those of the paper overlap from 540 to 600.
    squares = [
        (0, 0, 30, 40),
        (100, 500, 150, 556),
        (150, 500, 204, 556),
        (503, 503, 553, 553),
        (1010, 990, 1050, 1050),
    ]
    moved = [squares[0], *(tuple(np.add(square, shift_px).tolist()) for square in squares[1:-1]), squares[-1]]
    assert found_in(field_with(tmp_path, (1050, 1050), moved), *SEARCHES[method]) == moved


@pytest.mark.parametrize("method", SEARCHES)
def test_boxes_return_to_full_resolution_and_count_by_their_centre(method, tmp_path):
    squares = [(1380, 300, 1480, 380), (1700, 200, 1800, 300), (1340, 500, 1440, 600)]
    field = field_with(tmp_path, (2000, 700), squares, area=(1400, 100, 1900, 680), mpp=0.5)
    assert found_in(field, *SEARCHES[method]) == squares[:2]


def test_a_look_alike_is_never_output(tmp_path):
    def tubule_boxes(batch):
        return [ideal_boxes(batch)[0] + [0, 0, 0, 0, 0, 1]]

    def tubule_maps(batch):
        return [np.insert(ideal_maps(batch)[0], 5, 0, axis=-1)]

    field = field_with(tmp_path, (200, 200), [(50, 60, 100, 120)])
    assert (
        found_in(field, SEARCHES["auto"][0], tubule_maps)
        == found_in(field, SEARCHES["faster-rcnn"][0], tubule_boxes)
        == []
    )


def test_training_boxes_follow_their_pixels_through_flips_at_another_scale(tmp_path):
    square = (520, 300, 600, 420)
    cropper = Cropper([field_with(tmp_path, (900, 700), [square])], [Boxes.of([square])], [2], 160, Augmentation())
    rng, places = np.random.default_rng(0), set()
    for crop in cropper.draw(12, rng):
        (seen,) = squares_in(np.where(crop.rgb < 100, 0, 200))
        assert crop.boxes.corners[0] == pytest.approx(seen, abs=0.6)
        assert np.abs(crop.boxes.centres - 80).max() <= 41  # A quarter of the window.
        places.add(seen)
    assert len(places) > 6


def test_training_boxes_follow_a_disc_through_turns_zooms_and_cuts(tmp_path):
    field = field_with(tmp_path, (400, 300), [])
    ys, xs = np.indices((300, 400)) + 0.5
    Image.fromarray(np.where(np.hypot((xs - 250) / 30, (ys - 140) / 20) < 1, 0, 200).astype(np.uint8)).save(
        field.reading.path
    )
    how = Augmentation(jitter=0.1, zoom=0.4, turns=True, cuts=True)
    cropper, rng = Cropper([field], [Boxes.of([(220, 120, 280, 160)])], [1], 128, how), np.random.default_rng(0)
    for crop in cropper.draw(30, rng):
        assert crop.boxes.corners[0] == pytest.approx(squares_in(np.where(crop.rgb < 100, 0, 200))[0], abs=8)


def test_a6_an_unmarked_object_outside_the_region_is_not_taught_as_background(tmp_path):
    marked, unmarked = (150, 180, 190, 220), (216, 180, 256, 220)
    field = field_with(tmp_path, (400, 400), [marked, unmarked], area=(0, 0, 200, 400))
    (crop,) = Cropper([field], [Boxes.of([marked])], [1], 192, Augmentation(jitter=0)).draw(1, np.random.default_rng(0))
    left, top, right, bottom = np.array(squares_in(crop.rgb)[1]) // 8
    heat, is_scored, *_ = centres._targets(crop, 1)
    assert (heat.max(), is_scored[top:bottom, left:right].any(), is_scored[heat > 0.1].all()) == (1, False, True)
    assert len(squares_in(faster_rcnn._example(crop)[0])) == 1


def test_fields_too_large_for_memory_give_their_crops_in_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("lesionary.learners.detection.crops._MOST_BLOCKS", 1)
    drawn = [Boxes.of([(100, 100, 140, 140), (300, 300, 340, 340)], classes=row) for row in range(5)]
    cropper = Cropper([field_with(tmp_path, (400, 400), [])] * 5, drawn, [1] * 5, 64, Augmentation())
    rows = [crop.boxes.classes[0] for crop in cropper.draw(22, np.random.default_rng(0))]
    assert rows == np.repeat(rows[::4], 4)[:22].tolist() != [rows[0]] * 22


def test_views_at_a_smaller_size_agree_on_where_an_object_is(tmp_path):
    def maps_of_one_square(batch):
        return ideal_maps(np.where(batch < 100, 0, 200))

    square, search = (131, 42, 191, 90), centres.CentreSearch(**SIZES, margin_px=48, views=8)
    (found,) = found_in(field_with(tmp_path, (300, 130), [square]), search, maps_of_one_square)
    assert found == pytest.approx(square, abs=1)


def test_a_softened_window_is_as_blurred_as_the_mean_interpolated_one():
    rgb = np.random.default_rng(0).integers(256, size=(112, 128, 3), dtype=np.uint8)
    shifts = itertools.product(np.arange(-0.45, 0.5, 0.1), repeat=2)
    expected = np.mean([ndimage.shift(rgb.astype(float), (*shift, 0), order=1) for shift in shifts], axis=0)
    seen = []
    search = centres.CentreSearch(**SIZES, margin_px=48, views=1, softens=True)
    search.look(lambda batch: seen.extend(batch) or [np.zeros((1, 14, 16, 6))], rgb)
    assert seen[0][1:-1, 1:-1] == pytest.approx(expected[1:-1, 1:-1], abs=0.51)
