import gzip
import json
import math
import re
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from lesionary.annotations import reading
from lesionary.annotations.colours import class_colours
from lesionary.annotations.qupath import Drawn, to_geojson
from lesionary.annotations.reading import read_annotations
from lesionary.annotations.shapes import Annotations
from lesionary.errors import CaseError


@pytest.fixture
def read(tmp_path):
    def read(content, name="marks.xml", **options):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_annotations(tmp_path / name, **options)

    return read


def corners(left, top, right, bottom):
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


BOX = corners(10, 20, 30, 40)


def feature(coordinates=(BOX,), name="tumour", kind="Polygon", **properties):
    properties = ({"classification": {"name": name}} if name else {}) | properties
    return {"type": "Feature", "geometry": {"type": kind, "coordinates": coordinates}, "properties": properties}


def asap(*annotations):
    return f"<ASAP_Annotations><Annotations>{''.join(annotations)}</Annotations></ASAP_Annotations>"


def asap_shape(vertices=BOX, group="tumour", kind="Polygon", order=None):
    points = [f'<Coordinate Order="{rank}" X="{x}" Y="{y}"/>' for rank, (x, y) in enumerate(vertices)]
    listed = "".join(points[rank] for rank in order or range(len(points)))
    return f'<Annotation Type="{kind}" PartOfGroup="{group}"><Coordinates>{listed}</Coordinates></Annotation>'


def aperio(*layers):
    return f"<Annotations>{''.join(layers)}</Annotations>"


def layer(*regions, name="tumour", attribute=""):
    attributes = f"<Attributes>{attribute}</Attributes>"
    return f'<Annotation Name="{name}">{attributes}<Regions>{"".join(regions)}</Regions></Annotation>'


def region(vertices=BOX, kind=0, negative=0, text=""):
    points = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in vertices)
    return f'<Region Type="{kind}" NegativeROA="{negative}" Text="{text}"><Vertices>{points}</Vertices></Region>'


def voc(extra="", size=(100, 60)):
    box = "<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>30</xmax><ymax>40</ymax></bndbox>"
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{sides}<object><name>tumour</name>{extra}{box}</object></annotation>"


def areas(annotations):
    return [shape.geometry.area for shape in annotations.shapes]


def names(annotations):
    return [shape.name for shape in annotations.shapes]


def test_a1_a_collection_a_list_and_one_feature_load_alike_with_the_hole(read):
    ring = feature([corners(0, 0, 100, 100), corners(40, 40, 60, 60)])
    assert read({"type": "FeatureCollection", "features": [ring]}) == read([ring]) == read(ring)
    assert areas(read(ring)) == [9600]


def test_a1_parts_stay_apart_and_in_the_order_of_the_file(read):
    parts = feature([[BOX], [corners(100, 0, 110, 10), corners(102, 2, 104, 4)]], kind="MultiPolygon")
    found = read([feature([corners(0, 0, 1, 1)]), parts, feature([corners(0, 0, 2, 2)])])
    assert areas(found) == [1, 400 + 96, 4]
    assert len(found.shapes[1].geometry.geoms) == 2


def test_a1_a_bow_tie_keeps_both_lobes_and_all_oddities_are_counted(read):
    bow_tie, flat = [(0, 0), (10, 10), (10, 0), (0, 10)], [(0, 0), (5, 5), (9, 9)]
    marks = [feature((1, 2), kind="Point"), feature(flat, kind="LineString"), feature(flat, kind="MultiPoint")]
    found = read([feature([bow_tie]), feature(name=None), feature([flat]), feature([flat[:2]]), feature([]), *marks])
    assert areas(found) == [50, 400]
    assert found.shapes[0].geometry.is_valid
    assert found.notes == (
        "Left out 2 points and 1 line: only shapes with an area are used.",
        "Left out 3 annotations with no area.",
        "Repaired 1 self-crossing outline.",
        "Found 1 unclassified annotation.",
    )


def test_a_freehand_outline_that_overshoots_its_start_has_no_hole_there(read):
    overshot = [(0, 0), (10, 0), (10, 10), (0, 10), (0, 1), (9, 1), (9, 9), (1, 9), (1, 0)]
    assert read(feature([overshot])).shapes[0].geometry.contains(shapely.Point(5, 5))


@pytest.mark.parametrize(
    "classification",
    [
        {"names": ["Tumor", "Positive"], "color": [1, 2, 3]},
        {"name": "Tumor: Positive", "colorRGB": -3670016},
        {"name": "Positive", "parentClass": {"name": "Tumor", "parentClass": {}}},
        "Tumor: Positive",
    ],
)
def test_a1_nested_class_names_survive_in_every_layout(read, classification):
    assert names(read(feature(classification=classification))) == ["Tumor: Positive"]


def test_a_name_is_not_a_class_unless_it_is_region_or_ignore(read):
    found = read([{**feature(), "properties": {"name": title}} for title in ("glom 1", "Region")])
    assert (names(found), len(found.regions)) == ([None], 1)
    assert "glom 1" in found.notes[-1]


def test_children_are_read_and_tma_cores_are_not(read):
    cell = feature(objectType="cell")
    core = feature([corners(0, 0, 99, 99)], name=None, objectType="tmaCore", childObjects=[cell])
    found = read(core)
    assert areas(found) == [400]
    assert found.notes == ("Treating 1 QuPath detection like annotations.", "Left out 1 TMA core.")


def test_a_file_imported_twice_gives_each_object_once(read):
    found = read([feature(), feature(), feature(name="stroma")])
    assert names(found) == ["tumour", "stroma"]
    assert "1 duplicate" in found.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        feature(),
        feature([[(x, y, 7) for x, y in BOX]]),
        asap(asap_shape(kind="Rectangle")),
        asap(asap_shape(order=[2, 0, 1, 3])),
        asap(asap_shape([(f"{x},0", f"{y},0") for x, y in BOX])),
        aperio(layer(region(kind=1))),
        aperio(layer(region([BOX[2], BOX[0]], kind=1))),
        aperio(layer(region([BOX[0], BOX[2], BOX[1], BOX[3]], kind=1))),
        aperio(layer(region(text="tumour"), name="", attribute='<Attribute Name="Description" Value=""/>')),
        aperio(layer(region(), name="", attribute='<Attribute Name="tumour" Value=""/>')),
        voc(),
        voc("<part><name>hilum</name><bndbox><xmin>1</xmin></bndbox></part>"),
        gzip.compress(json.dumps(feature()).encode()),
    ],
    ids=range(13),
)
def test_a2_one_box_is_the_same_in_every_format_whatever_the_suffix(read, content):
    (shape,) = read(content).shapes
    assert shape.name == "tumour"
    assert shape.geometry.equals(shapely.box(10, 20, 30, 40))


def test_a2_asap_is_classed_by_group_and_ordered_by_number(read):
    polygon = shapely.Point(50, 50).buffer(40, quad_segs=3)
    text_order = sorted(range(12), key=str)
    found = read(asap(asap_shape(polygon.exterior.coords[:12], "None", order=text_order), asap_shape(group="stroma")))
    assert names(found) == [None, "stroma"]
    assert areas(found)[0] == pytest.approx(3 * 40**2)


def test_a2_an_aperio_ellipse_is_built_from_two_corners(read):
    found = read(aperio(layer(region([(110, 20), (10, 60)], kind=2), region(BOX[:2], kind=4))))
    assert areas(found) == [pytest.approx(math.pi * 50 * 20, rel=1e-3)]
    assert found.shapes[0].geometry.bounds == pytest.approx((10, 20, 110, 60))
    assert "1 line" in found.notes[0]


def test_a2_a_negative_region_is_cut_from_its_own_layer_and_spares_an_island(read):
    square, hole, island = corners(0, 0, 100, 100), corners(40, 40, 60, 60), corners(45, 45, 50, 50)
    tumour = layer(
        region(hole, negative=1), region(square), region(island), region(corners(90, 0, 200, 10), negative=1)
    )
    found = read(aperio(tumour, layer(region(square), name="stroma")))
    assert areas(found) == [10_000 - 400 - 100, 25, 10_000]
    assert found.ignored == ()


def test_a2_lone_negative_regions_and_difficult_objects_are_ignored(read):
    for content in aperio(layer(region(negative=1))), voc("<difficult>1</difficult>"):
        found = read(content)
        assert (found.shapes, [area.area for area in found.ignored]) == ((), [400])


@pytest.mark.parametrize(
    ("name", "encoding", "declared"),
    [
        ("Ödem", "utf-8-sig", ""),
        ("Ödem", "cp1252", ""),
        ("Ödem", "utf-16", '<?xml version="1.0" encoding="UTF-16"?>'),
        ("糸球体", "shift_jis", '<?xml version="1.0" encoding="Shift_JIS"?>'),
    ],
)
def test_class_names_survive_the_encoding(read, name, encoding, declared):
    assert names(read((declared + aperio(layer(region(), name=name))).encode(encoding))) == [name]


def test_a3_a_declared_scale_and_offset_apply_and_are_undone_on_export(read):
    frame = {"scale": 4, "offset_px": (1000, -50)}
    (shape,) = read(feature(), **frame).shapes
    assert shape.geometry.bounds == (1040, 30, 1120, 110)
    assert read(to_geojson([Drawn(shape.geometry, shape.name)], **frame)).shapes[0].geometry.bounds == (10, 20, 30, 40)


def test_a3_the_downsample_in_a_voc_name_applies_and_survives_a_round_trip(read):
    found = read(voc(), "PAS-001_pw40_ds8.xml", size_px=(803, 485))
    assert found.shapes[0].geometry.bounds == (80, 160, 240, 320)
    assert "by 8" in found.notes[0]
    exported = to_geojson([Drawn(found.shapes[0].geometry, "tumour")])
    assert read(exported, "PAS-001_pw40_ds8.geojson").shapes[0].geometry.bounds == (80, 160, 240, 320)


@pytest.mark.parametrize("options", [{"scale": 1}, {"size_px": (100, 60)}])
def test_a3_a_voc_name_yields_to_a_declared_scale_and_to_the_small_picture_itself(read, options):
    assert read(voc(), "PAS-001_pw40_ds8.xml", **options).shapes[0].geometry.bounds == (10, 20, 30, 40)


@pytest.mark.parametrize("name", ["renamed.xml", "PAS-001_pw40_ds8.xml"])
def test_a3_a_voc_file_drawn_on_another_copy_is_refused_with_the_scale(read, name):
    with pytest.raises(CaseError, match="enter 4 in this row's 'annotation_scale'"):
        read(voc(), name, size_px=(400, 240))
    assert areas(read(voc(), name, size_px=(400, 240), scale=4)) == [6400]
    assert areas(read(voc(size=(0, 0)), size_px=(400, 240))) == [400]


@pytest.mark.parametrize("options", [{"scale": 0}, {"scale": math.nan}, {"offset_px": (math.inf, 0)}])
def test_a3_an_impossible_scale_or_offset_is_refused(read, options):
    with pytest.raises(CaseError, match="finite numbers"):
        read(feature(), **options)


def test_a4_export_has_what_qupath_needs_and_no_nan():
    measurements = {"score": np.float32(0.5), "tiles": np.int64(3), "density": math.nan, "ratio": math.inf}
    drawn = [Drawn(shapely.box(0, 0, 1 / 3, 2), 'a "b"\\', measurements), Drawn(shapely.box(0, 0, 1, 1), None)]
    classed, plain = json.loads(to_geojson(drawn, colours={'a "b"\\': "#ff8001"}))["features"]
    assert classed["properties"] == {
        "objectType": "annotation",
        "classification": {"name": 'a "b"\\', "color": [255, 128, 1]},
        "measurements": {"score": 0.5, "tiles": 3},
    }
    assert classed["geometry"]["coordinates"] == [[[0.33, 0], [0.33, 2], [0, 2], [0, 0], [0.33, 0]]]
    assert "classification" not in plain["properties"]


def test_a4_every_geometry_is_a_valid_area_after_rounding():
    rng = np.random.default_rng(0)
    pinched = shapely.Polygon([(0, 0), (10, 0), (10, 5), (5, 0.001), (0, 5)])  # Rounding puts a vertex on an edge.
    with_line = shapely.GeometryCollection([shapely.box(0, 0, 2, 2), shapely.LineString([(5, 5), (6, 6)])])
    scribbles = [shapely.Polygon(rng.random((30, 2)) * 3) for _ in range(20)]
    with np.errstate(invalid="ignore"):
        with_nan = shapely.Polygon([(0, 0), (4, 0), (math.nan, 2), (4, 4), (0, 4)])
    nothing = [shapely.Polygon(), shapely.Point(1, 1), shapely.box(0, 0, 0.001, 0.001)]
    text = to_geojson(Drawn(geometry, "a") for geometry in [pinched, with_line, with_nan, *scribbles, *nothing])
    written = [shapely.from_geojson(json.dumps(item["geometry"])) for item in json.loads(text)["features"]]
    assert len(written) == 23
    assert shapely.area(written[:3]) == pytest.approx([25, 4, 16])
    assert shapely.is_valid(written).all()
    assert {geometry.geom_type for geometry in written} == {"Polygon", "MultiPolygon"}
    assert (shapely.get_coordinates(written).round(2) == shapely.get_coordinates(written)).all()


def test_a4_export_then_import_keeps_count_classes_and_position_of_50000_shapes(read):
    rng = np.random.default_rng(1)
    left, top = rng.random((2, 50_000)) * 100_000
    boxes, classes = shapely.box(left, top, left + 70, top + 50), rng.choice(["a", "Tumor: Positive"], 50_000).tolist()
    frame = {"scale": 8, "offset_px": (13, 7)}
    text = to_geojson(map(Drawn, boxes, classes), regions=boxes[:2], ignored=boxes[2:3], **frame)
    found = read(text, **frame)
    assert (names(found), len(found.regions), len(found.ignored), found.notes) == (classes, 2, 1, ())
    assert np.abs(shapely.bounds([shape.geometry for shape in found.shapes]) - shapely.bounds(boxes)).max() < 0.05


def test_colours_follow_the_name_and_differ_between_classes():
    assert class_colours(["glomerulus"]).items() < class_colours(["sclerosed", "glomerulus", "Region*"]).items()
    many = [f"class {number}" for number in range(30)]
    assert len(set(class_colours(many[:14]).values())) == 14
    assert class_colours(many) == class_colours(reversed(many))


@pytest.mark.parametrize(
    "content",
    ["", " \n", [], to_geojson([]), asap(), aperio(), aperio(layer()), "<annotation><size/></annotation>"],
    ids=range(8),
)
def test_a6_an_empty_file_means_nothing_here(read, content):
    assert read(content) == Annotations()
    assert read(content).scored_area((30, 20)).area == 600


def test_a6_only_regions_are_scored_less_what_is_ignored(read):
    drawn = {
        "Region*": corners(0, 0, 50, 50),
        "region": corners(40, 0, 120, 10),
        "Ignore*: fold": corners(0, 0, 10, 10),
        "IGNORE": corners(60, 60, 70, 70),
        "Regional node": BOX,
    }
    found = read([feature([ring], name) for name, ring in drawn.items()])
    assert names(found) == ["Regional node"]
    assert found.scored_area((100, 80)).area == 2500 + 500 - 100
    assert Annotations(ignored=found.ignored).scored_area((100, 80)).area == 8000 - 200


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([feature((1, 2), kind="Point"), feature(name="region")], "1 point, but no object with an area"),
        ([feature(), feature(BOX, "region", "LineString")], "region encloses no area"),
        ({"images": [], "annotations": []}, "not GeoJSON"),
        ("<Annotations><Annotation><Coordinates/></Annotation></Annotations>", "not that of ASAP"),
        ("<annotation><polygon/></annotation>", "not that of ASAP"),
    ],
)
def test_a6_what_cannot_be_used_does_not_pass_for_nothing_here(read, content, message):
    with pytest.raises(CaseError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps([feature()])[:-20], "not complete, valid JSON"),
        ("[" * 100_000, "not complete, valid JSON"),
        (voc()[:-20], "not complete, valid XML"),
        (b"\xac\xed\x00\x05 a QuPath project", "Export objects as GeoJSON"),
        (gzip.compress(b"[]" * 99)[:-12], "cannot be read"),
        ([feature(), feature([[(0, 0), (1, math.nan), (1, 1)]])], "object 2 is malformed (it has a vertex at 1, nan)"),
        ([feature(), feature([[(0, 0), (1,), (1, 1)]])], "object 2 is malformed (its vertices are not pairs"),
        ([feature(kind="Circle")], "no geometry of type 'Circle'"),
        ([{"properties": {}}], "it has no 'geometry'"),
        ([[1, 2]], "not a GeoJSON feature"),
        (asap(asap_shape(), asap_shape([("left", 1)])), "object 2 is malformed (its X is 'left')"),
        (voc().replace("ymax", "bottom"), "it has no ymax"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_named_with_its_cause(read, content, message):
    with pytest.raises(CaseError, match=rf"^Annotations marks\.xml: .*{re.escape(message)}"):
        read(content)


def test_a_missing_file_and_one_past_the_limit_are_refused(read, tmp_path, monkeypatch):
    with pytest.raises(CaseError, match="cannot be read"):
        read_annotations(tmp_path / "absent.geojson")
    monkeypatch.setattr(reading, "MOST_BYTES", 1_000_000)
    for content in b" " * 1_000_001, gzip.compress(b" " * 1_000_001):
        with pytest.raises(CaseError, match="limit of 1 MB"):
            read(content)


ANY_JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.sampled_from(["", "Polygon", "region"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["name", "names", "type", "coordinates"]), inner),
    max_leaves=8,
)
RINGS = st.lists(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=7), max_size=3)


@given(coordinates=RINGS | st.lists(RINGS, max_size=3) | ANY_JSON, is_multiple=st.booleans(), classification=ANY_JSON)
def test_any_feature_gives_valid_areas_or_a_message(tmp_path_factory, coordinates, is_multiple, classification):
    path = tmp_path_factory.getbasetemp() / "any.geojson"
    kind = "MultiPolygon" if is_multiple else "Polygon"
    path.write_text(json.dumps(feature(coordinates, kind=kind, classification=classification)))
    try:
        shapes = read_annotations(path).shapes
    except CaseError:
        return
    assert all(shape.geometry.is_valid and shape.geometry.geom_type.endswith("Polygon") for shape in shapes)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("OPT_PAS_PAS-001_pw40_ds8.xml", {"glomerulus": 28}),
        ("asap-CMU-1_classification.xml", {"malignant": 2, "benign": 2}),
        ("asap-CMU-1_detection.xml", {"malignant": 22, "benign": 1}),
        ("asap-CMU-1_segmentation.xml", {"malignant": 2, "benign": 2}),
        ("aperio-example.xml", {"BALT hyperplasia": 9, "airspace enlargment": 5}),
        ("dlup-qupath05.geojson", {None: 3}),
    ],
)
def test_real_files_load(shared_data, name, counts):
    assert Counter(names(read_annotations(shared_data / "formats/annotations" / name))) == counts


def test_real_aperio_areas_are_those_that_imagescope_recorded(shared_data):
    path = shared_data / "formats/annotations/aperio-example.xml"
    recorded = [float(item.get("Area")) for item in ElementTree.parse(path).iter("Region")]
    assert areas(read_annotations(path)) == pytest.approx(recorded, rel=0.005)


def test_the_real_kidney_annotations_lose_no_object(shared_data):
    for path in [shared_data / "kidney-slide/kidney-he.geojson", *shared_data.glob("glomeruli/annotations/*")]:
        found = read_annotations(path)
        assert len(found.shapes + found.regions + found.ignored) == len(json.loads(path.read_text())["features"])
