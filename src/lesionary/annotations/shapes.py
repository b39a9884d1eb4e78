"""What was drawn on one image. Positions are (x, y) in full-resolution pixels from the image's top left corner."""

from dataclasses import dataclass

import shapely
from shapely import Geometry


@dataclass(frozen=True)
class Shape:
    """A valid polygon or multipolygon that has area. `name` is its class, or None if it was given none."""

    geometry: Geometry
    name: str | None


@dataclass(frozen=True)
class Annotations:
    """`regions` bound the area that was annotated, and what lies in `ignored` counts neither way."""

    shapes: tuple[Shape, ...] = ()
    regions: tuple[Geometry, ...] = ()
    ignored: tuple[Geometry, ...] = ()
    notes: tuple[str, ...] = ()

    def scored_area(self, size_px: tuple[int, int]) -> Geometry:
        """The regions, or without any the whole (width, height) image, less what is ignored."""
        area = shapely.box(0, 0, *size_px)
        if self.regions:
            area = shapely.intersection(area, shapely.union_all(self.regions))
        return area_only(shapely.difference(area, shapely.union_all(self.ignored)) if self.ignored else area)


def area_only(geometry: Geometry) -> Geometry:
    """Without the lines and points that an intersection leaves where two outlines only touch."""
    if isinstance(geometry, shapely.Polygon | shapely.MultiPolygon):
        return geometry
    parts = shapely.get_parts(geometry)
    areas = [area_only(part) for part in parts[shapely.area(parts) > 0]]
    return shapely.union_all(areas) if areas else shapely.Polygon()


def role_of(name: str | None) -> str | None:
    """'region' or 'ignore' for these two classes, in any case, with QuPath's asterisk, or with a subclass."""
    base = (name or "").partition(":")[0].strip().removesuffix("*").lower()
    return base if base in ("region", "ignore") else None
