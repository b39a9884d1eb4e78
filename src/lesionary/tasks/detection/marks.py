"""From the shapes of annotation files to boxes with classes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import shapely

from lesionary.annotations.shapes import Annotations
from lesionary.boxes.overlap import Boxes
from lesionary.cohort.cases import Cohort
from lesionary.cohort.labels import label_key
from lesionary.cohort.slide_survey import SlideReading
from lesionary.errors import LesionaryError, Problem, counted, listed

UNNAMED = "object"
_LOOK_ALIKES = {label_key(name) for name in ("tubule", "tubules")}
_SPELLINGS = {label_key("glomerulus-kana"): "glomerulus"}  # In the annotations of Kawazoe et al.
_MOST_CLASSES = 50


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
    names = {
        row: [shape.name and renamed.get(label_key(shape.name), shape.name) for shape in one.shapes]
        for row, one in files.items()
    }
    counts = Counter(name for each in names.values() for name in each)
    spelling = {label_key(name): name for name in sorted(filter(None, counts), key=lambda name: (counts[name], name))}
    chosen = _classes(spelling, classes)
    index_of: dict[str | None, int] = {label_key(name): index for index, name in enumerate(chosen)}
    if not (spelling.keys() & index_of.keys()) - {UNNAMED}:
        index_of[None] = 0
    elif counts[None]:
        cohort.notes.append(
            f"{counted(counts[None], 'shape')} had no class beside classified ones, and count neither way."
        )
    if others := [name for key, name in sorted(spelling.items()) if key not in index_of]:
        cohort.notes.append(f"Shapes of {listed(map(repr, others))} were taken as look-alikes, not as objects to find.")
    if absent := [name for name in chosen if label_key(name) not in spelling and None not in index_of]:
        cohort.notes.append(f"No shape has the class {listed(map(repr, absent))}.")
    if others and not counts[None] and not spelling.keys() & index_of.keys():
        message = f"no shape has the class {listed(map(repr, chosen))}; there are {listed(map(repr, others))}."
        cohort.problems.append(Problem(f"{message} Rename them with --map OLD=NEW, or name them in --classes."))

    boxes = {}
    for row, one in files.items():
        keys = [name and label_key(name) for name in names[row]]
        counts_as = [index_of.get(key, len(chosen) if key else None) for key in keys]
        kept = [shape.geometry for shape, index in zip(one.shapes, counts_as, strict=True) if index is not None]
        neither = [shape.geometry for shape, index in zip(one.shapes, counts_as, strict=True) if index is None]
        corners = shapely.bounds(kept).reshape(-1, 4).clip(0, readings[row].size_px * 2)
        drawn = Boxes.of(corners, classes=[index for index in counts_as if index is not None])
        boxes[row], files[row] = drawn.take(drawn.areas > 0).ranked(), replace(one, ignored=(*one.ignored, *neither))
    return Marks(chosen, boxes, files)


def _classes(spelling: Mapping[str, str], asked: Sequence[str] | None) -> tuple[str, ...]:
    if asked is not None:
        if len({label_key(name) for name in asked} - {""}) < max(len(asked), 1):
            raise LesionaryError(f"--classes needs different names, not '{','.join(asked)}'.")
        return tuple(name.strip() for name in asked)
    found = [name for key, name in sorted(spelling.items()) if key not in _LOOK_ALIKES] or sorted(spelling.values())
    if len(found) > _MOST_CLASSES:
        raise LesionaryError(
            f"The annotations have {len(found):,} classes ({listed(found, 5)}), and at most {_MOST_CLASSES} can be "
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
