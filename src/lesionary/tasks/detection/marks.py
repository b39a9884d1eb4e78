"""From the shapes of annotation files to boxes with classes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import shapely

from lesionary.annotations.shapes import Annotations, Shape
from lesionary.boxes.overlap import Boxes
from lesionary.cohort.cases import Cohort
from lesionary.cohort.labels import MAX_CLASSES, label_key
from lesionary.cohort.slide_reading import SlideReading
from lesionary.errors import LesionaryError, Problem, counted, listed
from lesionary.targets.boxes import UNNAMED

_LOOK_ALIKES = {label_key(name) for name in ("tubule", "tubules")}
_SPELLINGS = {label_key("glomerulus-kana"): "glomerulus"}  # In the annotations of Kawazoe et al.
_TOUCHING_PX, _CRUMB_SHARE = 0.5, 0.02


@dataclass(frozen=True)
class Marks:
    """By row, for the cases that are annotated."""

    classes: tuple[str, ...]
    boxes: dict[int, Boxes]  # The class after the last is for look-alikes.
    annotations: dict[int, Annotations]  # What counts neither way has joined `ignored`.


def read_marks(
    cohort: Cohort,
    readings: Mapping[int, SlideReading],
    *,
    classes: Sequence[str] | None,
    label_map: Mapping[str, str],
    is_fully_annotated: bool,
) -> Marks:
    """Shapes of other classes than `classes` are look-alikes. What is wrong is added to the cohort's problems."""
    if "annotations" not in cohort.roles:
        cohort.column("annotations", "(name yours with --column annotations=NAME)")
    files = {case.row: one for case in cohort.cases if (one := readings[case.row].annotations()) is not None}
    if not is_fully_annotated:
        _check_regions(cohort, readings, files)

    renamed = _SPELLINGS | {label_key(old): new.strip() for old, new in label_map.items()}
    if classes is not None and len(classes) == 1:
        renamed.setdefault(UNNAMED, classes[0])
    shapes = {row: _named(_separate(one.shapes), renamed) for row, one in files.items()}
    if rows := [row for row, each in shapes.items() if len(each) > len(files[row].shapes)]:
        cohort.notes.append(f"Shapes in separate parts were taken as one object for each part: row {listed(rows)}.")
    if rows := [row for row, each in shapes.items() if any(shape.name is None for shape in each)]:
        cohort.notes.append(f"Shapes without a class, beside classified ones, count neither way: row {listed(rows)}.")

    counts = Counter(shape.name for each in shapes.values() for shape in each if shape.name)
    spelling = {label_key(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    chosen = _classes(spelling, classes)
    index_of = {label_key(name): index for index, name in enumerate(chosen)}
    if UNNAMED in chosen and len(chosen) > 1:
        rows = [row for row, each in shapes.items() if any(shape.name == UNNAMED for shape in each)]
        cohort.notes.append(
            f"The shapes of row {listed(rows)} have no class, so results are given for all classes together only. "
            f"If they have one, name it with --map {UNNAMED}=NAME."
        )
    others = listed(repr(name) for key, name in sorted(spelling.items()) if key not in index_of)
    if others and not spelling.keys() & index_of.keys():
        message = f"no shape has the class {listed(map(repr, chosen))}; there are {others}."
        cohort.problems.append(Problem(f"{message} Rename them with --map OLD=NEW."))
    elif others:
        cohort.notes.append(f"Shapes of {others} were taken as look-alikes, not as objects to find.")
    if absent := [name for name in chosen if label_key(name) not in spelling]:
        cohort.notes.append(f"No shape has the class {listed(map(repr, absent))}.")

    boxes = {}
    for row, each in shapes.items():
        indices = [index_of.get(label_key(shape.name), len(chosen)) for shape in each if shape.name]
        corners = shapely.bounds([shape.geometry for shape in each if shape.name]).reshape(-1, 4)
        drawn = Boxes.of(corners.clip(0, readings[row].size_px * 2), classes=indices)
        boxes[row] = drawn.take(drawn.areas > 0).ranked()
        neither = (shape.geometry for shape in each if not shape.name)
        files[row] = replace(files[row], ignored=(*files[row].ignored, *neither))
    return Marks(chosen, boxes, files)


def _separate(shapes: Sequence[Shape]) -> Iterator[Shape]:
    """Parts that do not touch are objects of their own, except for the crumbs that a brush leaves."""
    for shape in shapes:
        if shapely.get_num_geometries(shape.geometry) < 2:
            yield shape
            continue
        parts = shapely.get_parts(shape.geometry)
        groups = shapely.get_parts(shapely.union_all(shapely.buffer(parts, _TOUCHING_PX)))
        group_of_part = shapely.STRtree(groups).query(parts, "intersects")[1]
        order = group_of_part.argsort(kind="stable")
        objects = shapely.multipolygons(parts[order], indices=group_of_part[order])
        areas = shapely.area(objects)
        yield from (Shape(one, shape.name) for one in objects[areas >= _CRUMB_SHARE * areas.max()])


def _named(shapes: Iterable[Shape], renamed: Mapping[str, str]) -> list[Shape]:
    """Each file decides alone what its unclassified shapes are, so that no test patient changes the training data."""
    shapes = [replace(one, name=one.name and renamed.get(label_key(one.name), one.name)) for one in shapes]
    unnamed = renamed.get(UNNAMED, UNNAMED)
    has_classes = any(one.name and label_key(one.name) not in {UNNAMED, *_LOOK_ALIKES} for one in shapes)
    return [replace(one, name=unnamed) if one.name is None and not has_classes else one for one in shapes]


def _classes(spelling: Mapping[str, str], asked: Sequence[str] | None) -> tuple[str, ...]:
    if asked is not None:
        if len({label_key(name) for name in asked} - {""}) < max(len(asked), 1):
            raise LesionaryError(f"--classes needs different names, not '{','.join(asked)}'.")
        is_unnamed = UNNAMED in spelling.keys() - set(map(label_key, asked))
        return (*(name.strip() for name in asked), *[UNNAMED] * is_unnamed)
    found = [name for key, name in sorted(spelling.items()) if key not in _LOOK_ALIKES] or sorted(spelling.values())
    if len(found) > MAX_CLASSES:
        raise LesionaryError(
            f"The annotations have {len(found):,} classes ({listed(found, 5)}), and at most {MAX_CLASSES} can be "
            "learnt. If these are the names of single objects, give the shapes a class, or merge them with --map."
        )
    return tuple(found) or (UNNAMED,)


def _check_regions(cohort: Cohort, readings: Mapping[int, SlideReading], files: Mapping[int, Annotations]) -> None:
    """An empty file needs no region: it says that the slide has no object."""
    if rows := [row for row, one in files.items() if one.shapes and not one.regions and not readings[row].is_plain]:
        message = (
            f"{counted(len(rows), 'whole slide')} (row {listed(sorted(rows))}) with objects but no region. Unmarked "
            "objects would count as background. Draw shapes of the class 'region' round the parts in which every "
            "object is marked, or give --fully-annotated if that is the whole slide."
        )
        cohort.problems.append(Problem(message, min(rows)))
