"""`predict` with a tissue model: slides are mapped, and pictures of one tile get a class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lesionary.cohort.cases import Case, Cohort, Reason
from lesionary.cohort.slide_reading import SlideReading
from lesionary.engine.tiling import TileFunction
from lesionary.engine.workspace import Workspace
from lesionary.errors import counted
from lesionary.report.blocks import Contents
from lesionary.store.files import safe_file_name
from lesionary.store.run_folder import RunFolder
from lesionary.tables.writing import csv_text
from lesionary.tasks.seen import flag_seen
from lesionary.tasks.tissue.cutting import is_one_tile
from lesionary.tasks.tissue.map_files import map_picture, regions_geojson, tile_table
from lesionary.tasks.tissue.map_report import MapReport
from lesionary.tasks.tissue.mapping import TissueMap, map_slides
from lesionary.tasks.tissue.measuring import measure_pictures
from lesionary.tasks.tissue.model import TissueModel


@dataclass
class TissuePrediction:
    model: TissueModel
    summary: Sequence[str]
    cohort: Cohort
    readings: Mapping[int, SlideReading]
    classifier: TileFunction
    workspace: Workspace
    _columns_of_row: dict[int, dict[str, Any]] = field(default_factory=dict)

    @cached_property
    def slides(self) -> list[Case]:
        return [case for case in self.cohort.cases if not is_one_tile(self.readings[case.row], self.model.scale)]

    @property
    def own_files(self) -> list[str]:
        return [name for case in self.slides for name in _file_names(case)]

    def write(self, folder: RunFolder) -> Contents:
        cohort, report = self.cohort, MapReport(self.model, self.cohort)
        pictures = [case for case in cohort.cases if is_one_tile(self.readings[case.row], self.model.scale)]
        cohort.leave_out([*self._classify(pictures), *self._map(folder, report)], Reason.FAILED)
        cohort.stop_unless_cases_remain()

        readings = [self.readings[case.row] for case in cohort.cases]
        answers = pd.DataFrame(self._columns_of_row[case.row] for case in cohort.cases)
        table = pd.concat([pd.DataFrame(cohort.ids), answers], axis=1)
        table["seen_in_training"] = flag_seen(self.model, cohort, self.readings)
        table["note"] = [" ".join(reading.notes) for reading in readings]
        folder.write("predictions.csv", csv_text(table))
        return report.contents(table, readings, self.summary)

    def _classify(self, pictures: Sequence[Case]) -> list[tuple[Case, str]]:
        """Return those that failed."""
        readings, patients = [self.readings[case.row] for case in pictures], [case.patient_id for case in pictures]
        outcomes = measure_pictures(readings, patients, self.model.featuriser, self.workspace, self.classifier)
        pairs = list(zip(pictures, outcomes, strict=True))
        self._columns_of_row |= {case.row: self._answer(one, one) for case, one in pairs if not isinstance(one, str)}
        return [(case, one) for case, one in pairs if isinstance(one, str)]

    def _map(self, folder: RunFolder, report: MapReport) -> list[tuple[Case, str]]:
        """Return those that failed."""
        readings, classes, failed = [self.readings[case.row] for case in self.slides], self.model.classes, []
        if readings:
            estimate = self.model.estimate(readings, self.workspace)
            self.workspace.progress.say(f"{counted(len(readings), 'slide')}. {estimate}")
        maps = map_slides(self.model, self.classifier, readings, self.workspace)
        for case, reading, tissue_map in zip(self.slides, readings, maps, strict=True):
            if isinstance(tissue_map, str):
                failed.append((case, tissue_map))
                continue
            thumbnail, (tiles, regions, picture) = reading.thumbnail(self.workspace.cache), _file_names(case)
            folder.write(tiles, tile_table(tissue_map, classes))
            folder.write(regions, regions_geojson(tissue_map, classes, reading))
            folder.write(picture, png := map_picture(tissue_map, classes, reading, thumbnail))
            areas = tissue_map.class_areas_px * ((reading.mpp / 1000) ** 2 if reading.mpp else 1)
            self._columns_of_row[case.row] = self._slide_columns(reading, tissue_map, areas)
            report.add_slide(case, tissue_map, areas, thumbnail, png)
        return failed

    def _answer(self, amounts: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
        chances = {f"p_{name}": one for name, one in zip(self.model.classes, probabilities, strict=True)}
        return {"prediction": self.model.classes[int(amounts.argmax())], **chances}

    def _slide_columns(self, reading: SlideReading, tissue_map: TissueMap, areas: np.ndarray) -> dict[str, Any]:
        is_read, audit, unit = ~tissue_map.is_missing, tissue_map.audit, self.model.area_unit
        mean = np.average(tissue_map.probabilities[is_read], axis=0, weights=tissue_map.tissue_px[is_read])
        return self._answer(areas, mean) | {
            **{f"area_{unit}_{name}": area for name, area in zip(self.model.classes, areas, strict=True)},
            f"tissue_{unit}": areas.sum(),
            "tiles": len(is_read),
            "corrupt_tiles": np.count_nonzero(~is_read),
            "mpp": reading.mpp,
            "mpp_source": reading.mpp_source,
            "precision": "int8" if audit and audit.is_passed else "float",
            **({"int8_agreement": audit.agreement, "int8_speed_up": round(audit.speed_up, 2)} if audit else {}),
        }


def _file_names(case: Case) -> tuple[str, str, str]:
    name = safe_file_name(case.case_id)
    return f"tiles/{name}.parquet", f"{name}.geojson", f"pictures/{name}.png"
