"""Stage 3: impute, filter, and choose among the classifiers and feature groups, all on training patients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lesionary.learners.three_stage.imputing import Imputer
from lesionary.learners.three_stage.models import (
    MODEL_NAMES,
    Neighbours,
    SlideClassifier,
    SupportVectors,
    fit_classifier,
)
from lesionary.metrics.concordance import concordance
from lesionary.store.records import Array, Record
from lesionary.targets.outcome import OutcomeTruth

CUTS = (1.2, 0.0, 0.8, 1.6, 2.0)  # Ties go to the first, the paper's.
JOINT, ENSEMBLE = "both", "ensemble"


class Search(Record):
    """What stage 3 may choose from. None leaves the choice to the inner folds."""

    group: str | None = None
    model: str | None = None
    cut: float | None = None
    trees: int = 50


class Member(Record):
    group: str
    model: str
    cut: float
    columns: Array
    classifier: SlideClassifier


class SlideModel(Record):
    imputer: Imputer
    members: tuple[Member, ...]  # Several are an ensemble.
    inner_c_index: dict[str, dict[str, float]]  # By group and model.

    @property
    def keeps_feature_rows(self) -> bool:
        return any(isinstance(member.classifier, Neighbours | SupportVectors) for member in self.members)

    @property
    def choice(self) -> str:
        return " + ".join(f"{member.model} on {member.group} (|t| ≥ {member.cut:g})" for member in self.members)

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        return self.of_imputed(self.imputer.apply(features))

    def of_imputed(self, scaled: np.ndarray) -> np.ndarray:
        return np.mean([member.classifier.probabilities(scaled[:, member.columns]) for member in self.members], axis=0)


def t_scores(matrix: np.ndarray, events: np.ndarray) -> np.ndarray:
    """Welch's |t| of each column, events against the rest. NaN for a constant column."""
    sides = matrix[events], matrix[~events]
    if min(map(len, sides)) < 2:
        return np.full(matrix.shape[1], np.nan)
    error = np.sqrt(sum(side.var(axis=0, ddof=1) / len(side) for side in sides))
    gaps = np.abs(sides[0].mean(axis=0) - sides[1].mean(axis=0))
    return np.where(np.ptp(matrix, axis=0) > 0, gaps / np.maximum(error, 1e-12), np.nan)


def passing(scores: np.ndarray, cut: float) -> np.ndarray:
    """The columns at or above the cut, or else the best one."""
    return np.flatnonzero(scores >= cut) if (scores >= cut).any() else np.argmax(np.nan_to_num(scores), keepdims=True)


def worst_slides(probabilities: np.ndarray, patient_of_slide: np.ndarray) -> np.ndarray:
    """A patient's risk is that of the worst slide. Patients are numbered from 0, and their slides lie together."""
    return np.maximum.reduceat(probabilities, np.flatnonzero(np.diff(patient_of_slide, prepend=-1)))


@dataclass(frozen=True)
class _Trials:
    scaled: np.ndarray
    patient_of_slide: np.ndarray
    truth: OutcomeTruth
    folds: np.ndarray
    groups: dict[str, np.ndarray]
    trees: int
    seed: int

    def member(self, group: str, model: str, cut: float, slides: np.ndarray | slice = slice(None)) -> Member:
        matrix, events = self.scaled[slides], self.truth.events[self.patient_of_slide[slides]]
        columns = self.groups[group][passing(t_scores(matrix[:, self.groups[group]], events), cut)]
        classifier = fit_classifier(model, matrix[:, columns], events, trees=self.trees, seed=self.seed)
        return Member(group=group, model=model, cut=cut, columns=columns, classifier=classifier)

    def held_out(self, group: str, model: str, cut: float) -> np.ndarray:
        probabilities = np.empty(len(self.scaled))
        for fold in np.unique(self.folds):
            is_out = self.folds[self.patient_of_slide] == fold
            member = self.member(group, model, cut, ~is_out)
            probabilities[is_out] = member.classifier.probabilities(self.scaled[is_out][:, member.columns])
        return probabilities

    def merit(self, probabilities: np.ndarray) -> float:
        risks = worst_slides(probabilities, self.patient_of_slide)
        return float(np.nan_to_num(concordance(self.truth.times, self.truth.events, risks, self.folds), nan=0.5))


def fit_slide_model(
    features: np.ndarray,
    patient_of_slide: np.ndarray,
    truth: OutcomeTruth,
    folds: np.ndarray,
    compartments: Sequence[str],
    search: Search,
    seed: int,
) -> SlideModel:
    """`features` is (slide, feature), with each compartment's in turn. `folds` gives each patient's inner fold."""
    imputer, everything = Imputer.fit(features, seed), np.arange(features.shape[1])
    groups = dict(zip(compartments, np.split(everything, len(compartments)), strict=True))
    if search.group == JOINT or (search.group is None and len(groups) > 1):
        groups[JOINT] = everything
    if search.group not in (None, ENSEMBLE):
        groups = {name: columns for name, columns in groups.items() if name == search.group}
    trials = _Trials(imputer.apply(features), patient_of_slide, truth, folds, groups, search.trees, seed)

    merits, best, held_out = {}, {}, {}
    for group in groups:
        cuts = CUTS if search.cut is None else [search.cut]
        cut = max(cuts, key=lambda cut: trials.merit(trials.held_out(group, "logistic", cut)))
        tried = {
            model: trials.held_out(group, model, cut) for model in ([search.model] if search.model else MODEL_NAMES)
        }
        merits[group] = {model: trials.merit(probabilities) for model, probabilities in tried.items()}
        model = max(tried, key=merits[group].__getitem__)
        best[group], held_out[group] = [(group, model, cut)], tried[model]
    if search.group in (None, ENSEMBLE) and len(compartments) > 1:
        best[ENSEMBLE] = [best[name][0] for name in compartments]
        merits[ENSEMBLE] = {"mean": trials.merit(np.mean([held_out[name] for name in compartments], axis=0))}
    winner = search.group if search.group in best else max(best, key=lambda group: max(merits[group].values()))
    members = tuple(trials.member(*choice) for choice in best[winner])
    return SlideModel(imputer=imputer, members=members, inner_c_index=merits)
