"""`train-relations`: a network that links terms to bookmarks, from labelled sentences."""

import html
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from lesionary.api.text_files import claimed_path, read_columns, write_files
from lesionary.cohort.folds import assign_folds
from lesionary.engine.workspace import open_workspace
from lesionary.errors import LesionaryError, counted, listed
from lesionary.progress import Progress
from lesionary.tables.reading import TableSource
from lesionary.text.relation_examples import read_examples
from lesionary.text.relation_training import by_rule, fit_relations
from lesionary.text.relations import RELATIONS, RelationModel

_HELD_OUT_FOLDS = 5


@dataclass(frozen=True)
class RelationResult:
    model_path: Path
    scores: pd.DataFrame  # On held-out sentences: relation, pairs, network_f1, rules_f1.
    notes: list[str]

    def __str__(self) -> str:
        scores = self.scores.to_string(index=False, float_format="{:.3f}".format, na_rep="undefined")
        lines = [*(f"Note: {note}" for note in self.notes), "F1 on a held-out fifth of the sentences:", scores]
        return "\n".join([*lines, f"Model, fitted on all: {self.model_path}. Give it to mine as --relations."])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def train_relations(
    sentences: TableSource,
    *,
    out: Path | str,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    skip_bad: bool = False,
    seed: int = 0,
    cache: Path | str | None = None,
    quiet: bool = False,
) -> RelationResult:
    """Train the relation network on rows of `sentence`, `term` and `relation`, and save it as the file `out`."""
    path = claimed_path(out, [sentences], lambda _: _is_model(Path(out)))
    if seed < 0:
        raise LesionaryError(f"--seed must be 0 or more, not {seed}.")
    table, own = read_columns(
        sentences, ["sentence", "term", "relation"], ["bookmark", "start", "patient_id"], columns, sheet
    )
    examples, skipped = read_examples(table, own, skips_bad=skip_bad)
    Progress(quiet=quiet).say(f"Training twice on {counted(len(examples), 'pair')}, in under a minute.")
    truth = np.array([RELATIONS.index(example.relation) for example in examples])
    groups = np.array([example.group for example in examples], object)
    is_held_out = assign_folds(groups, truth, _HELD_OUT_FOLDS, np.random.default_rng(seed)) == 0
    with open_workspace(cache=cache, workers=1, quiet=quiet) as workspace:
        training = [examples[index] for index in np.flatnonzero(~is_held_out)]
        trial, model = (fit_relations(part, seed=seed, cache=workspace.cache) for part in (training, examples))
    pairs = [examples[index].pair for index in np.flatnonzero(is_held_out)]
    answers = {"network_f1": trial.classify(pairs), "rules_f1": by_rule(pairs)}
    scores = pd.DataFrame(
        {"relation": relation, "pairs": is_true.sum()}
        | {name: _f1(is_true, np.array(answer) == relation) for name, answer in answers.items()}
        for index, relation in enumerate(RELATIONS)
        if (is_true := truth[is_held_out] == index).any()
    )
    write_files({path: model.to_bytes()})
    notes = [*table.notes, *([f"Left out rows {listed(problem.row for problem in skipped)}."] if skipped else [])]
    if scores["network_f1"].mean() < scores["rules_f1"].mean():
        notes.append("The rules do better than this network. Mine without it, or label more sentences.")
    return RelationResult(path, scores, notes)


def _f1(is_true: np.ndarray, is_called: np.ndarray) -> float:
    return float(2 * (is_true & is_called).sum() / (is_true.sum() + is_called.sum()))


def _is_model(path: Path) -> bool:
    try:
        return bool(RelationModel.load(path.expanduser()))
    except LesionaryError:
        return False
