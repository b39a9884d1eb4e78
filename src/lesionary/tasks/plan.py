"""A study that is known to be sound: its splits and its methods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lesionary.cohort.cases import Case, Cohort
from lesionary.cohort.folds import patients_per_stratum
from lesionary.engine.featurise import distinct
from lesionary.engine.learning_curve import thinned_splits
from lesionary.engine.method import Method
from lesionary.engine.protocol import Protocol, Split, plan_protocol, without_validation
from lesionary.engine.validation import estimate_seconds
from lesionary.errors import Problem, counted
from lesionary.features.base import Featuriser
from lesionary.progress import duration
from lesionary.tasks.request import Request
from lesionary.tasks.study import Study


@dataclass(frozen=True)
class Plan:
    request: Request
    study: Study
    protocol: Protocol
    methods: dict[str, Method]  # Those asked for, and then the baselines.
    asked: list[str]
    kept_baselines: Sequence[str] = ()  # A saved model carries these, so that an external validation can compare.
    other_inputs: Mapping[str, str] = field(default_factory=dict)  # Hashes of further files, such as an ontology.
    is_lenient: bool = False  # As for `protocol_or_stop`.

    @property
    def in_focus(self) -> list[Method]:
        return [self.methods[name] for name in dict.fromkeys([*self.asked, *self.kept_baselines])]

    @property
    def to_keep(self) -> list[Method]:
        return self.in_focus if self.request.command == "train" else []

    @property
    def to_run(self) -> list[Method]:
        return list(self.methods.values()) if self.request.validate else self.to_keep

    @property
    def featurisers(self) -> list[Featuriser]:
        return distinct(featuriser for method in self.to_run for featuriser in method.featurisers)

    @property
    def final_training(self) -> np.ndarray:
        return self.protocol.final_training(len(self.study.rows))

    @cached_property
    def thinned(self) -> dict[int, list[Split]]:
        """The splits of the learning curve, if one was asked for."""
        if not self.request.options.get("learning_curve"):
            return {}
        return thinned_splits(
            self.protocol.splits,
            self.study.truth.strata,
            self.study.patients,
            self.request.seed,
            is_lenient=self.is_lenient,
        )

    def announcement(self, noun: str, workers: int) -> str:
        smaller = (split for eighths, splits in self.thinned.items() if eighths < 8 for split in splits)
        sizes = [len(split.train) for split in (*self.protocol.splits, *smaller)]
        sizes += [len(self.final_training)] * bool(self.to_keep)
        seconds = estimate_seconds(self.to_run, len(self.study.rows), sizes, workers)
        return (
            f"{self.study.size_text(noun)}; "
            f"{self.protocol.description}. Estimated time: {duration(seconds)}, less if cached."
        )


def protocol_or_stop(
    request: Request,
    cohort: Cohort,
    strata: np.ndarray,
    stratum_names: Sequence[str],
    *,
    is_cheap: bool,
    rows: list[Case] | None = None,
    is_lenient: bool = False,
) -> Protocol:
    """Plan the splits of the study's rows, or raise with every problem that the cohort has by now."""
    options, of_rows = request.options, cohort if rows is None else replace(cohort, cases=rows)  # They share problems.
    skip_bad = options.get("skip_bad", False)
    if not of_rows.cases:
        cohort.stop_on_problems(allow_failures=False)
    earlier = list(cohort.problems)
    counts = patients_per_stratum(np.array([row.patient_id for row in of_rows.cases]), strata, len(stratum_names))
    protocol = Protocol("no validation", [])
    if counts.min() < 2 and not is_lenient:
        message = f"the class '{stratum_names[int(counts.argmin())]}' has only {counted(counts.min(), 'patient')}."
        cohort.problems.append(Problem(f"{message} Add patients, or merge it with another class (--map OLD=NEW)."))
    elif request.validate:
        folds, repeats = options.get("folds"), options.get("repeats")
        protocol = plan_protocol(
            of_rows,
            strata,
            stratum_names,
            folds=folds,
            repeats=repeats,
            seed=request.seed,
            is_cheap=is_cheap,
            is_lenient=is_lenient,
        )
    elif "split" in cohort.roles:
        protocol = without_validation(of_rows, strata, stratum_names, is_lenient=is_lenient)
    if earlier or (cohort.failures and not skip_bad):
        # Complaints about too few patients may only follow from the other problems.
        cohort.problems = earlier + [problem for problem in cohort.problems if problem.row is not None]
    cohort.stop_on_problems(allow_failures=skip_bad)
    return protocol
