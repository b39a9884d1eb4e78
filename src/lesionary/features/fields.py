"""The part of an image in which objects are looked for."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from lesionary.features.base import Featuriser
from lesionary.store.records import digest_of

if TYPE_CHECKING:
    from shapely import Geometry

    from lesionary.cohort.slide_reading import SlideReading


@dataclass(frozen=True)
class Field:
    """Geometries are in full-resolution pixels."""

    reading: "SlideReading"
    area: "Geometry"  # An object counts if its centre lies here.
    searched: "Geometry"  # The area, less the glass of a whole slide.
    stain: str

    @property
    def key(self) -> str:
        return digest_of(self.reading.key, self.area.wkb_hex, self.searched.wkb_hex, self.stain)

    def holds(self, points_xy: np.ndarray) -> np.ndarray:
        import shapely

        shapely.prepare(self.area)
        return np.asarray(shapely.intersects_xy(self.area, points_xy[..., 0], points_xy[..., 1]))


class Fields(Featuriser):
    """Stands for one `Field` a row. Detectors read pixels themselves, at a scale that the training objects decide."""

    kind: Literal["fields"] = "fields"
    version: Literal[1] = 1
