import numpy as np
import pytest
import shapely
from scipy import ndimage

from lesionary.annotations.grids import cover_shares, regions_of_grid


def cell_boxes(shape, side_px, origin_px=(0, 0)):
    top, left = np.indices(shape) * side_px + np.reshape(origin_px[::-1], (2, 1, 1))
    return shapely.box(left, top, left + side_px, top + side_px)


def test_a_ring_of_tiles_is_one_polygon_with_a_hole_and_only_its_corners():
    labels = np.array([[0, 0, 0, -1], [0, 2, 0, -1], [0, 0, 0, 2]])
    (outer, ring), (inner, middle), (last, corner) = regions_of_grid(labels, 10, (35, 28))
    assert (outer, inner, last) == (0, 2, 2)
    assert ring.equals(shapely.box(0, 0, 30, 28) - shapely.box(10, 10, 20, 20))
    assert shapely.get_num_coordinates(ring) == 10
    assert (middle.bounds, corner.bounds) == ((10, 10, 20, 20), (30, 20, 35, 28))


def test_tiles_without_a_class_or_off_the_slide_give_nothing():
    assert regions_of_grid(np.array([[-1, -1, 1]]), 10, (20, 10)) == []
    assert regions_of_grid(np.empty((0, 0), dtype=int), 10, (20, 10)) == []


@pytest.mark.parametrize("seed", range(12))
def test_regions_are_valid_and_equal_the_union_of_their_tiles(seed):
    labels = np.random.default_rng(seed).choice([-1, 0, 1], (13, 17), p=[0.15, 0.65, 0.2]).astype(np.int8)
    found = regions_of_grid(labels, 7.5, (125, 95))
    assert all(polygon.is_valid for _, polygon in found)
    for label in 0, 1:
        polygons = [polygon for each, polygon in found if each == label]
        expected = shapely.union_all(cell_boxes(labels.shape, 7.5)[labels == label]) & shapely.box(0, 0, 125, 95)
        assert len(polygons) == ndimage.label(labels == label)[1]
        assert shapely.MultiPolygon(polygons).equals(expected)


def test_100000_noisy_tiles_come_back_from_their_regions():
    labels = (np.random.default_rng(0).random((300, 340)) < 0.7).astype(int)
    polygons = [polygon for label, polygon in regions_of_grid(labels, 221.7, (80_000, 70_000)) if label]
    assert shapely.is_valid(polygons).all()
    assert (cover_shares(shapely.MultiPolygon(polygons), 221.7, labels.shape) == labels).all()


def test_shares_of_a_triangle_by_hand():
    triangle = shapely.Polygon([(0, 0), (20, 0), (0, 10)])
    assert cover_shares(triangle, 10, (2, 3)).tolist() == [[0.75, 0.25, 0], [0, 0, 0]]


@pytest.mark.parametrize("seed", range(12))
def test_shares_equal_shapelys_for_holes_parts_and_overhangs(seed):
    scribble = shapely.Polygon(np.random.default_rng(seed).uniform(-30, 110, (14, 2)))
    geometry = shapely.make_valid(scribble) - shapely.Point(40, 30).buffer(9)
    expected = shapely.area(shapely.intersection(cell_boxes((6, 9), 8.3, (5, -4)), geometry)) / 8.3**2
    for turned in geometry, shapely.reverse(geometry):
        assert cover_shares(turned, 8.3, (6, 9), (5, -4)) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("geometry", "share"),
    [
        (shapely.Polygon(), 0),
        (shapely.GeometryCollection(), 0),
        (shapely.LineString([(0, 0), (9, 9)]), 0),
        (shapely.box(-90, 0, -50, 20), 0),
        (shapely.box(-1e8, -1e8, 1e8, 1e8), 1),
        (shapely.GeometryCollection([shapely.box(0, 0, 30, 20), shapely.Point(50, 50)]), 1),
    ],
)
def test_shares_of_nothing_and_of_everything_are_exact(geometry, share):
    assert (cover_shares(geometry, 10, (2, 3)) == share).all()


def test_the_shares_of_an_outline_of_50000_vertices_add_up_to_its_area():
    angles, radii = np.linspace(0, 2 * np.pi, 50_000), np.random.default_rng(0).uniform(30_000, 33_000, 50_000)
    outline = shapely.Polygon(35_000 + radii[:-1, None] * np.column_stack([np.cos(angles), np.sin(angles)])[:-1])
    assert cover_shares(outline, 224, (320, 320)).sum() * 224**2 == pytest.approx(outline.area)
