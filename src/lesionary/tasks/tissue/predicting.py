"""`predict` with a tissue model: slides are mapped, and pictures of one tile get a class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from lesionary.annotations.colours import class_colours
from lesionary.cohort.cases import Case, Cohort, Reason
from lesionary.cohort.slide_survey import SlideReading
from lesionary.engine.tiling import TileFunction
from lesionary.engine.workspace import Workspace
from lesionary.errors import counted, listed
from lesionary.report.accounting import notes_section
from lesionary.report.blocks import Block, Contents, Gallery, Overlay, Picture, Section, Table, Text, Verdict
from lesionary.report.pictures import to_jpeg
from lesionary.store.files import safe_file_name
from lesionary.store.run_folder import RunFolder
from lesionary.tables.writing import csv_text
from lesionary.tasks.seen import flag_seen
from lesionary.tasks.tissue.cutting import is_one_tile, picture_tile
from lesionary.tasks.tissue.map_files import MISSING_COLOUR, map_picture, regions_geojson, tile_table
from lesionary.tasks.tissue.mapping import TissueMap, map_slides
from lesionary.tasks.tissue.measuring import measure_pictures
from lesionary.tasks.tissue.model import TissueModel

_MOST_MAPS, _MOST_PICTURES, _MOST_TABLE_ROWS = 24, 60, 200


@dataclass
class TissuePrediction:
    model: TissueModel
    summary: Sequence[str]
    cohort: Cohort
    readings: Mapping[int, SlideReading]
    classifier: TileFunction
    workspace: Workspace
    _results: dict[int, dict[str, object]] = field(default_factory=dict)  # By row.
    _maps: list[Overlay] = field(default_factory=list)

    @property
    def slides(self) -> list[Case]:
        return [case for case in self.cohort.cases if not is_one_tile(self.readings[case.row], self.model.scale)]

    @property
    def own_files(self) -> list[str]:
        return [name for case in self.slides for name in _file_names(case)]

    @property
    def _area_unit(self) -> str:
        return "px2" if self.model.mpp is None else "mm2"

    def write(self, folder: RunFolder) -> Contents:
        cohort, slides = self.cohort, self.slides
        pictures = [case for case in cohort.cases if is_one_tile(self.readings[case.row], self.model.scale)]
        failed = [*self._classify(pictures), *self._map(slides, folder)]
        cohort.leave_out(failed, Reason.FAILED)
        cohort.stop_on_problems(allow_failures=bool(cohort.cases), can_skip=False)

        table = pd.concat(
            [pd.DataFrame(cohort.ids), pd.DataFrame(self._results[case.row] for case in cohort.cases)], axis=1
        )
        table["seen_in_training"] = flag_seen(self.model, cohort, self.readings)
        table["note"] = [" ".join(self.readings[case.row].notes) for case in cohort.cases]
        folder.write("predictions.csv", csv_text(table))
        mapped = table[table["tiles"].notna()] if "tiles" in table else table.head(0)
        pictures = [case for case in pictures if case.row in self._results]
        sections = [*self._slide_sections(mapped), *self._picture_sections(pictures), *notes_section(cohort)]
        return Contents(Verdict("Predictions", self._headline(mapped, pictures), self.summary, "plain"), sections)

    def _classify(self, pictures: Sequence[Case]) -> list[tuple[Case, str]]:
        if not pictures:
            return []
        readings, patients = [self.readings[case.row] for case in pictures], [case.patient_id for case in pictures]
        outcomes = measure_pictures(readings, patients, self.model.featuriser, self.workspace, self.classifier)
        pairs = list(zip(pictures, outcomes, strict=True))
        self._results |= {case.row: self._answer(one, one) for case, one in pairs if not isinstance(one, str)}
        return [(case, one) for case, one in pairs if isinstance(one, str)]

    def _answer(self, amounts: np.ndarray, probabilities: np.ndarray) -> dict[str, object]:
        classes = self.model.classes
        return {"prediction": classes[int(amounts.argmax())]} | {
            f"p_{name}": p for name, p in zip(classes, probabilities, strict=True)
        }

    def _map(self, slides: Sequence[Case], folder: RunFolder) -> list[tuple[Case, str]]:
        if not slides:
            return []
        readings, failed = [self.readings[case.row] for case in slides], []
        self.workspace.progress.say(f"{counted(len(slides), 'slide')}. {self.model.estimate(readings, self.workspace)}")
        for case, reading, outcome in zip(
            slides, readings, map_slides(self.model, self.classifier, readings, self.workspace), strict=True
        ):
            if isinstance(outcome, str):
                failed.append((case, outcome))
            else:
                self._keep(case, reading, outcome, folder)
        return failed

    def _keep(self, case: Case, reading: SlideReading, tissue_map: TissueMap, folder: RunFolder) -> None:
        classes, thumbnail = self.model.classes, reading.thumbnail(self.workspace.cache)
        picture = map_picture(tissue_map, classes, reading, thumbnail)
        contents: tuple[bytes | str, ...] = (
            tile_table(tissue_map, classes),
            regions_geojson(tissue_map, classes, reading),
            picture,
        )
        for name, content in zip(_file_names(case), contents, strict=True):
            folder.write(name, content)

        is_read, audit = ~tissue_map.is_missing, tissue_map.audit
        areas = tissue_map.class_areas_px * ((reading.mpp / 1000) ** 2 if reading.mpp else 1)
        mean = np.average(tissue_map.probabilities[is_read], axis=0, weights=tissue_map.tissue_px[is_read])
        self._results[case.row] = self._answer(areas, mean) | {
            **{f"area_{self._area_unit}_{name}": area for name, area in zip(classes, areas, strict=True)},
            f"tissue_{self._area_unit}": areas.sum(),
            "tiles": len(is_read),
            "corrupt_tiles": np.count_nonzero(~is_read),
            "mpp": reading.mpp,
            "mpp_source": reading.mpp_source,
            "precision": "int8" if audit and audit.is_passed else "float",
            **({"int8_agreement": audit.agreement, "int8_speed_up": round(audit.speed_up, 2)} if audit else {}),
        }
        if audit and not audit.is_passed:
            self.cohort.notes.append(
                f"{case.case_id}: int8 agreed with float on {audit.agreement:.0%} of {audit.tile_count} tiles at "
                f"{audit.speed_up:.1f} times the speed, so float was used."
            )
        if not is_read.all():
            tiles = counted(int((~is_read).sum()), "tile")
            corners = listed((f"({x}, {y})" for x, y in tissue_map.corners_px[~is_read]), 10)
            self.cohort.notes.append(f"{case.case_id}: {tiles} could not be read, at {corners}.")
        if len(self._maps) < _MOST_MAPS:
            colours = class_colours(classes)
            legend = [
                (f"{classes[i]} {areas[i] / areas.sum():.0%}", colours[classes[i]])
                for i in np.argsort(-areas)
                if areas[i]
            ]
            legend += [("could not be read", MISSING_COLOUR)] * (not is_read.all())
            line = f"{self._area(areas.sum())} of tissue in {counted(len(is_read), 'tile')}"
            self._maps.append(Overlay(to_jpeg(thumbnail), picture, case.case_id, [line], legend))

    def _area(self, area: float) -> str:
        return f"{area:,.0f} px²" if self.model.mpp is None else f"{area:,.2f} mm²"

    def _headline(self, mapped: pd.DataFrame, pictures: Sequence[Case]) -> str:
        parts = []
        if len(mapped):
            parts.append(
                f"{counted(len(mapped), 'slide')} mapped, with {self._area(mapped[f'tissue_{self._area_unit}'].sum())} of tissue."
            )
        if pictures:
            counts = pd.Series([self._results[case.row]["prediction"] for case in pictures]).value_counts()
            parts.append(
                f"{counted(len(pictures), 'tile')} predicted: {listed(f'{n:,} {name}' for name, n in counts.items())}."
            )
        return " ".join(parts + [f"{counted(len(self.cohort.failures), 'case')} failed."] * bool(self.cohort.failures))

    def _slide_sections(self, mapped: pd.DataFrame) -> list[Section]:
        if not len(mapped):
            return []
        titles = {f"area_{self._area_unit}_{name}": name for name in self.model.classes}
        data = mapped[["case_id", *titles, f"tissue_{self._area_unit}"]]
        shown = data.head(_MOST_TABLE_ROWS).map(
            lambda cell: cell if isinstance(cell, str) else self._area(cell).split()[0]
        )
        unit = self._area(0).split()[1]
        caption = (
            f"Tissue by class, in {unit}. Glass does not count. A model gives every tile one of the classes it knows."
        )
        table = Table(shown.set_axis(["Slide", *titles.values(), "All tissue"], axis=1), caption, "areas", data)
        cut_short = f"The first {_MOST_MAPS} slides are shown. " * (len(mapped) > _MOST_MAPS)
        maps: list[Block] = [
            Text(f"{cut_short}Drop a slide's .geojson file on it in QuPath to see its regions up close.", True)
        ]
        return [Section("Areas", [table]), Section("Maps", [*maps, *self._maps])]

    def _picture_sections(self, pictures: Sequence[Case]) -> list[Section]:
        def sureness(case: Case) -> float:
            result = self._results[case.row]
            return float(result[f"p_{result['prediction']}"])  # type: ignore[arg-type]

        shown = [
            Picture(
                to_jpeg(picture_tile(self.readings[case.row], self.model.scale)),
                case.case_id,
                [f"{self._results[case.row]['prediction']}, {sureness(case):.0%}"],
            )
            for case in sorted(pictures, key=sureness)[:_MOST_PICTURES]
        ]
        text = "The least sure first. predictions.csv has every tile."
        return [Section("Tiles", [Text(text), Gallery(shown)])] if shown else []


def _file_names(case: Case) -> tuple[str, str, str]:
    name = safe_file_name(case.case_id)
    return f"tiles/{name}.parquet", f"{name}.geojson", f"pictures/{name}.png"
