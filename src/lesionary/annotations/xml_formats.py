"""Reading the XML of ASAP, of Aperio's ImageScope and of Pascal VOC, which the root element tells apart."""

from collections.abc import Iterable, Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from lesionary.annotations.outlines import Listing, Outline, box_ring, malformed, ring_of
from lesionary.errors import CaseError, counted

_ELLIPSE_ANGLES = np.linspace(0, 2 * np.pi, 128, endpoint=False)  # The polygon lacks 0.04% of the area.


def read_xml(text: str) -> Listing:
    try:
        root = ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError) as error:
        raise CaseError(f"it is not complete, valid XML ({error}). Export it again.") from None
    if root.tag == "ASAP_Annotations":
        return Listing(_collected(_asap(root)))
    # Other programs use these two root names too, and their files must not pass for empty ones.
    if root.tag == "Annotations" and (len(root) == 0 or root.find("Annotation/Regions") is not None):
        return Listing(_collected(_aperio(root)))
    if root.tag == "annotation" and (
        len(root) == 0 or any(item.tag in ("object", "size", "filename") for item in root)
    ):
        return _voc(root)
    raise CaseError(
        f"its XML, which starts with <{root.tag:.60}>, is not that of ASAP, Aperio or Pascal VOC. "
        "Convert it to one of these, or to QuPath's GeoJSON."
    )


def _collected(outlines: Iterable[Outline]) -> list[Outline]:
    found: list[Outline] = []
    try:
        for outline in outlines:
            found.append(outline)
    except ValueError as error:
        raise malformed(len(found) + 1, error) from None
    return found


def _number(text: str | None, name: str) -> float:
    if text is None:
        raise ValueError(f"it has no {name}")
    try:
        return float(text.replace(",", "."))  # ASAP writes the decimal mark of the computer's locale.
    except ValueError:
        raise ValueError(f"its {name} is {text!r:.40}") from None


def _vertices(elements: Iterable[Element]) -> np.ndarray:
    return ring_of([(_number(vertex.get("X"), "X"), _number(vertex.get("Y"), "Y")) for vertex in elements])


def _first_text(*texts: str | None) -> str | None:
    return next((text.strip() for text in texts if text and text.strip()), None)


def _asap(root: Element) -> Iterator[Outline]:
    for annotation in root.iter("Annotation"):
        group, kind = _first_text(annotation.get("PartOfGroup")), annotation.get("Type")
        name = None if group == "None" else group
        if kind in ("Dot", "PointSet"):
            yield Outline(name, kind="point")
        elif kind == "Measurement":
            yield Outline(name, kind="line")
        else:
            ring = _vertices(
                sorted(annotation.iter("Coordinate"), key=lambda at: _number(at.get("Order", "0"), "Order"))
            )
            yield Outline(name, [[box_ring(ring) if kind == "Rectangle" and len(ring) == 2 else ring]])


def _aperio(root: Element) -> Iterator[Outline]:
    for index, layer in enumerate(root):
        layer_name, described = layer.get("Name"), _described(layer)
        for region in layer.iterfind("Regions/Region"):
            name = _first_text(layer_name, _described(region), region.get("Text"), described)
            kind, ring = region.get("Type"), _vertices(region.iter("Vertex"))
            if kind in ("3", "4"):  # An arrow or a ruler.
                yield Outline(name, kind="line")
            elif kind == "5" or len(ring) == 1:
                yield Outline(name, kind="point")
            else:
                if kind == "2" and len(ring) == 2:
                    unit_circle = np.column_stack([np.cos(_ELLIPSE_ANGLES), np.sin(_ELLIPSE_ANGLES)])
                    ring = ring.mean(axis=0) + unit_circle * np.ptp(ring, axis=0) / 2
                elif kind == "1" and (len(ring) == 2 or _is_upright(ring)):
                    ring = box_ring(ring)
                yield Outline(name, [[ring]], layer=index, is_negative=region.get("NegativeROA") == "1")


def _is_upright(corners: np.ndarray) -> bool:
    """Scripts that write ImageScope's format list a rectangle's corners in any order."""
    return len(set(corners[:, 0])) == len(set(corners[:, 1])) == 2


def _described(element: Element) -> str | None:
    attribute = element.find("Attributes/Attribute")
    if attribute is None:
        return None
    title = attribute.get("Name", "")
    return _first_text(attribute.get("Value"), None if title == "Description" or title.isdigit() else title)


def _voc(root: Element) -> Listing:
    objects = root.findall("object")
    outlines = _collected(map(_voc_box, objects))
    difficult = sum(map(_is_difficult, objects))
    notes = [f"Ignoring {counted(difficult, 'object')} marked difficult, as Pascal VOC does."] if difficult else []
    try:
        width, height = (_number(root.findtext(f"size/{side}"), side) for side in ("width", "height"))
    except ValueError:
        width = height = 0
    return Listing(outlines, notes, drawn_on_px=(width, height))


def _is_difficult(item: Element) -> bool:
    return item.findtext("difficult", "").strip().lower() in ("1", "true")


def _voc_box(item: Element) -> Outline:
    corners = [_number(item.findtext(f"bndbox/{edge}"), edge) for edge in ("xmin", "ymin", "xmax", "ymax")]
    name = "ignore" if _is_difficult(item) else _first_text(item.findtext("name"))
    return Outline(name, [[box_ring(np.reshape(corners, (2, 2)))]])
