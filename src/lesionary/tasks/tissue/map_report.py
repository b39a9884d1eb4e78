"""The report of a tissue model's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from lesionary.annotations.colours import class_colours
from lesionary.cohort.cases import Case, Cohort
from lesionary.cohort.slide_reading import SlideReading
from lesionary.errors import counted, listed
from lesionary.report.blocks import Contents, Gallery, Overlay, Picture, Section, Table, Text
from lesionary.report.pictures import to_jpeg
from lesionary.tasks.sections.predictions import framed
from lesionary.tasks.tissue.cutting import is_one_tile, picture_tile
from lesionary.tasks.tissue.map_files import MISSING_COLOUR
from lesionary.tasks.tissue.mapping import TissueMap
from lesionary.tasks.tissue.model import TissueModel

_MOST_MAPS, _MOST_PICTURES, _MOST_TABLE_ROWS = 24, 60, 200
_AREA_FORMS = {"mm2": (",.2f", "mm²"), "px2": (",.0f", "px²")}


@dataclass
class MapReport:
    """Grows slide by slide, so that no map has to be kept."""

    model: TissueModel
    cohort: Cohort
    _maps: list[Overlay] = field(default_factory=list)

    def add_slide(
        self, case: Case, tissue_map: TissueMap, areas: np.ndarray, thumbnail: np.ndarray, png: bytes
    ) -> None:
        if (audit := tissue_map.audit) and not audit.is_passed:
            self.cohort.notes.append(
                f"{case.case_id}: int8 agreed with float on {audit.agreement:.0%} of {audit.tile_count} tiles at "
                f"{audit.speed_up:.1f} times the speed, so float was used."
            )
        if missing := tissue_map.corners_px[tissue_map.is_missing].tolist():
            corners = listed((f"({x}, {y})" for x, y in missing), 10)
            self.cohort.notes.append(
                f"{case.case_id}: {counted(len(missing), 'tile')} could not be read, at {corners}."
            )
        if len(self._maps) < _MOST_MAPS:
            colours = class_colours(self.model.classes)
            shares = sorted(zip(areas / areas.sum(), self.model.classes, strict=True), reverse=True)
            legend = [(f"{name} {share:.1%}", colours[name]) for share, name in shares if share]
            legend += [("could not be read", MISSING_COLOUR)] * bool(missing)
            line = f"{self._area(areas.sum())} of tissue in {counted(len(tissue_map.cells), 'tile')}"
            self._maps.append(Overlay(to_jpeg(thumbnail), png, case.case_id, [line], legend))

    def contents(self, predictions: pd.DataFrame, readings: Sequence[SlideReading], summary: Sequence[str]) -> Contents:
        is_tile = np.array([is_one_tile(reading, self.model.scale) for reading in readings])
        slides, tiles = predictions[~is_tile], predictions[is_tile]
        headline, sections = [], []
        if len(slides):
            tissue = self._area(slides[f"tissue_{self.model.area_unit}"].sum())
            headline.append(f"{counted(len(slides), 'slide')} mapped, with {tissue} of tissue.")
            sections += self._slide_sections(slides)
        if len(tiles):
            counts = listed(f"{count:,} {name}" for name, count in tiles["prediction"].value_counts().items())
            headline.append(f"{counted(len(tiles), 'tile')} predicted: {counts}.")
            sections.append(self._tile_section(tiles, readings))
        return framed(self.cohort, " ".join(headline), summary, sections)

    def _area(self, area: float) -> str:
        form, unit = _AREA_FORMS[self.model.area_unit]
        return f"{area:{form}} {unit}"

    def _slide_sections(self, slides: pd.DataFrame) -> list[Section]:
        suffix, (form, unit) = self.model.area_unit, _AREA_FORMS[self.model.area_unit]
        data = slides[["case_id", *(f"area_{suffix}_{name}" for name in self.model.classes), f"tissue_{suffix}"]]
        shown = data.head(_MOST_TABLE_ROWS).map(lambda cell: cell if isinstance(cell, str) else format(cell, form))
        caption = (
            f"Tissue by class, in {unit}, without glass. Even tissue that is new to the model gets one of its classes."
        )
        table = Table(shown.set_axis(["Slide", *self.model.classes, "All tissue"], axis=1), caption, "areas", data)
        cut_short = f"The first {_MOST_MAPS} slides are shown. " * (len(slides) > _MOST_MAPS)
        text = Text(f"{cut_short}Drop a slide's .geojson file on it in QuPath to see its regions up close.", True)
        return [Section("Areas", [table]), Section("Maps", [text, *self._maps])]

    def _tile_section(self, tiles: pd.DataFrame, readings: Sequence[SlideReading]) -> Section:
        sureness = tiles[[f"p_{name}" for name in self.model.classes]].max(axis=1).sort_values(kind="stable")
        pictures = [
            Picture(
                to_jpeg(picture_tile(readings[index], self.model.scale)),
                tiles["case_id"][index],
                [f"{tiles['prediction'][index]}, {sureness[index]:.0%}"],
            )
            for index in sureness.index[:_MOST_PICTURES]
        ]
        return Section("Tiles", [Text("The least sure first. predictions.csv has every tile."), Gallery(pictures)])
