"""Cases whose spacing, intensity or size stands far from the rest of the cohort."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from lesionary.cohort.survey import Reading

_FEWEST_CASES = 8
_ROBUST_DEVIATIONS = 4.0
_LEAST_RATIO = 1.9
_LEAST_GAP_HU = 150
_USUAL_SHARE = 0.8


def find_outliers(readings: Mapping[int, Reading]) -> dict[int, list[str]]:
    """Describe, by row, each measure that is many robust deviations from the median and also far in plain terms."""
    measures: defaultdict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for row, reading in readings.items():
        facts = reading.facts[0]
        unit, modality = str(facts.scale.unit), facts.scale.modality
        measures["lesion diameter", unit][row] = facts.equivalent_diameter
        for name, step in zip(("pixel size", "", "slice spacing"), facts.spacing_xyz, strict=False):
            if name and unit == "mm":
                measures[name, unit][row] = step
        measures["mean intensity", "HU" if modality == "CT" else f"({modality} units)"][row] = facts.mask_mean

    found = defaultdict(list)
    for (name, unit), value_of_row in measures.items():
        values = np.array(list(value_of_row.values()))
        median = np.median(values)
        by_ratio = unit != "HU" and bool((values > 0).all())
        gaps = np.abs(np.log(values / median) if by_ratio else values - median)
        least_gap = np.log(_LEAST_RATIO) if by_ratio else _LEAST_GAP_HU if unit == "HU" else 0
        if name == "slice spacing":  # Cohorts mix thin and thick slices, and neither kind is then unusual.
            least_gap += np.quantile(gaps, _USUAL_SHARE, method="lower")
        limit = max(_ROBUST_DEVIATIONS * 1.4826 * np.median(gaps), least_gap)
        for row, value, gap in zip(value_of_row, values, gaps, strict=True):
            if gap > limit and len(values) >= _FEWEST_CASES:
                found[row].append(f"Unusual {name}: {value:.4g} {unit}, against a median of {median:.4g}.")
    return dict(found)
