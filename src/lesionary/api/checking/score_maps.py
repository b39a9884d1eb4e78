"""What `check` reads and shows of score maps."""

from collections import Counter
from collections.abc import Mapping

from lesionary.api.checking.inspection import Inspection
from lesionary.cohort.cases import Cohort
from lesionary.cohort.consistency import check_copies
from lesionary.cohort.map_survey import survey_maps
from lesionary.engine.workspace import Workspace
from lesionary.errors import counted, listed
from lesionary.report.blocks import Bullets, Section


def inspect_maps(cohort: Cohort, label_of_row: Mapping[int, str], workspace: Workspace) -> Inspection:
    readings = survey_maps(cohort, workspace.cache, workspace.executor)
    check_copies(cohort, readings, "map")
    scores = {row: f"Scores: {listed(reading.facts.compartments)}." for row, reading in readings.items()}
    kinds = [f"{counted(count, 'map')}. {text}" for text, count in Counter(scores.values()).most_common()]
    return Inspection(
        readings,
        lambda row: {"size": " ".join(map(str, readings[row].facts.size)), "note": scores[row]},
        lambda: Section("Score maps", [Bullets(kinds)]),
    )
