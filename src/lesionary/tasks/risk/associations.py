"""How one risk score goes with survival: log-rank tests and Cox models, in all patients and in subgroups."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lesionary.cohort.variables import Variable
from lesionary.metrics.cox import CoxFit, fit_cox
from lesionary.metrics.survival import log_rank
from lesionary.targets.outcome import OutcomeTruth, RiskAnswers
from lesionary.tasks.risk.findings import RiskFindings
from lesionary.tasks.sections.subgroups import groups_of

EVERYONE = "All patients"
TESTS = ("log-rank", "univariate", "multivariate")
_MOST_SUBGROUPS, _MOST_LEVELS, _MOST_UNSCALED_VALUES = 12, 12, 6


@dataclass(frozen=True)
class Term:
    """A covariate as columns of a Cox model, with NaN for blanks."""

    labels: list[str]
    columns: np.ndarray  # (patient, label)

    @classmethod
    def of(cls, variable: Variable, values: np.ndarray) -> "Term":
        if variable.is_numeric:
            known = values[~np.isnan(values)]
            step = known.std() if len(np.unique(known)) > _MOST_UNSCALED_VALUES else 1
            per = "per unit" if step == 1 else f"per SD ({step:.3g})"
            return cls([f"{variable.name}, {per}"], values[:, None] / step)
        common = [level for level, _ in Counter(sorted(values[values != ""])).most_common(_MOST_LEVELS)]
        names, levels = variable.spelling, sorted(common[1:])
        labels = [f"{variable.name}: {names[level]} vs {names[common[0]]}" for level in levels]
        is_level = values[:, None] == np.array(levels, str)
        return cls(labels, np.where(np.isin(values, common)[:, None], is_level, np.nan))


@dataclass(frozen=True)
class Group:
    """Some of the tested patients, with the covariates that a score is adjusted for among them."""

    name: str
    rows: np.ndarray
    truth: OutcomeTruth
    terms: Sequence[Term]

    def cox(self, columns: Sequence[np.ndarray]) -> tuple[CoxFit, OutcomeTruth]:
        """On the patients who have all of the columns, whose outcomes are returned too."""
        matrix = np.column_stack(columns)
        complete = np.flatnonzero(~np.isnan(matrix).any(axis=1))
        truth = self.truth.take(complete)
        return fit_cox(matrix[complete], truth.risk_sets), truth

    def score(self, answers: RiskAnswers) -> np.ndarray:
        """In standard deviations of all tested patients."""
        return answers.risks[self.rows] / (answers.risks.std() or 1)

    def z_scores(self, answers: RiskAnswers) -> list[float]:
        """Of each of `TESTS`; above 0 if higher risks go with earlier events, and infinite for an unbounded ratio."""
        score = self.score(answers)
        fits = [
            self.cox([score])[0],
            *[self.cox([score, *(term.columns for term in self.terms)])[0]] * bool(self.terms),
        ]
        ratios = [(fit.coefficients[0], fit.errors[0]) for fit in fits]
        walds = [np.copysign(np.inf, ratio) if np.isinf(error) else ratio / error for ratio, error in ratios]
        return [log_rank(self.truth.times, self.truth.events, answers.is_high[self.rows]), *walds, np.nan][:3]


def analysed_groups(findings: RiskFindings) -> list[Group]:
    study, tested = findings.study, findings.tested
    members = {EVERYONE: np.arange(len(tested))}
    for variable in study.variables.subgroups:
        if variable.name in study.analysed_subgroups:
            levels = groups_of(variable, variable.values(study.rows)[tested])
            members |= {f"{variable.name} {level}": rows for level, rows in levels.items() if len(rows) > 1}
    largest = sorted(members, key=lambda name: -len(members[name]))[: 1 + _MOST_SUBGROUPS]
    covariates = list(study.variables.covariates.values()) if findings.has_images else []

    def group(name: str, rows: np.ndarray) -> Group:
        terms = [Term.of(variable, variable.values(study.rows)[tested][rows]) for variable in covariates]
        varying = [term for term in terms if len(np.unique(term.columns[~np.isnan(term.columns)])) > 1]
        return Group(name, rows, findings.truth.take(rows), varying)

    return [group(name, rows) for name, rows in members.items() if name in largest]
