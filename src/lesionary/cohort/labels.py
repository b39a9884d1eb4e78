"""The class of each case, from its label or its readers' ratings."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from lesionary.cohort.cases import Case, Cohort
from lesionary.errors import LesionaryError, Problem, counted, listed
from lesionary.tables.cells import NumberColumn, fold, is_missing, looks_numeric

BUILT_IN_ORDER = ("benign", "unsure", "malignant")
RATING_RULE = "A mean rating below 2.5 is {}, above 3.5 is {}, and from 2.5 to 3.5 inclusive is {}."
MAX_CLASSES = 50


@dataclass(frozen=True)
class Labels:
    classes: tuple[str, ...]
    is_ordered: bool  # Whether the user, the built-in order or numbers gave the order, rather than the alphabet.
    index_of_row: dict[int, int]  # Unlabelled rows are absent.
    mean_rating_of_row: dict[int, float]


def read_labels(
    cohort: Cohort, *, classes: Sequence[str] | None = None, label_map: Mapping[str, str] | None = None
) -> Labels:
    """Fold spellings, apply `label_map`, and derive a missing label from ratings when there are three classes."""
    declared = {_key(name): name.strip() for name in classes or ()}
    if classes is not None and (len(declared) < max(2, len(classes)) or "" in declared):
        raise LesionaryError(f"--classes needs two or more different names, lowest first, not '{','.join(classes)}'.")
    renamed = {_key(old): new.strip() for old, new in (label_map or {}).items()}

    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    key_of_row, blank_rows = {}, set()
    for case in cohort.cases:
        written = case.cells.get("label", "")
        label = renamed.get(_key(written), written)
        if _key(label) in declared or not is_missing(label):
            key_of_row[case.row] = _key(label)
            spellings[_key(label)][label] += 1
        elif is_missing(written):
            blank_rows.add(case.row)
    if unused := set(renamed) - {_key(case.cells.get("label", "")) for case in cohort.cases}:
        cohort.notes.append(f"--map matched no label for: {listed(sorted(unused))}.")
    for counts in spellings.values():
        if len(counts) > 1:
            cohort.notes.append(f"The spellings {listed(map(repr, sorted(counts)))} were read as one class.")

    ratings = {case.row: values for case in cohort.cases if (values := _ratings(cohort, case))}
    derivable = blank_rows & set(ratings)
    names, is_ordered = (declared, True) if declared else _order(spellings, from_ratings=bool(derivable))
    if len(names) > MAX_CLASSES:
        cohort.problems.append(Problem(f"'label' has {len(names):,} values; the limit is {MAX_CLASSES} classes."))
    index_of_key = {key: index for index, key in enumerate(names)}
    index_of_row = {row: index_of_key[key] for row, key in key_of_row.items() if key in names}
    for key in spellings.keys() - names.keys():
        rows, label = [row for row, other in key_of_row.items() if other == key], min(spellings[key])
        message = (
            f"the label '{label}' ({counted(len(rows), 'row')}: {listed(rows, 10)}) is not one of "
            f"{listed(names.values())}. Use --map '{label}=CLASS', or --map '{label}=' to leave those rows out."
        )
        cohort.problems.append(Problem(message, rows[0]))

    if derivable and len(names) == 3 and is_ordered:
        low, middle, high = names.values()
        cohort.notes.append(
            f"{counted(len(derivable), 'label')} came from ratings. {RATING_RULE.format(low, high, middle)}"
        )
        for row in derivable:
            if not all(1 <= rating <= 5 for rating in ratings[row]):
                cohort.problems.append(Problem("to give a label, ratings must run from 1 to 5. Enter the label.", row))
            index_of_row[row] = (fmean(ratings[row]) >= 2.5) + (fmean(ratings[row]) > 3.5)
    return Labels(tuple(names.values()), is_ordered, index_of_row, {row: fmean(each) for row, each in ratings.items()})


def _key(label: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", fold(label)).removesuffix(".")


def _order(spellings: Mapping[str, Counter[str]], *, from_ratings: bool) -> tuple[dict[str, str], bool]:
    if set(spellings) <= set(BUILT_IN_ORDER):
        is_triage = from_ratings and set(spellings) != {"benign", "malignant"}
        return {name: name for name in BUILT_IN_ORDER if is_triage or name in spellings}, True
    if all(map(looks_numeric, spellings)):
        return {key: key for key in sorted(spellings, key=lambda key: float(key.replace(",", ".")))}, True
    commonest = {key: min(counts, key=lambda text: (-counts[text], text)) for key, counts in spellings.items()}
    return {key: key if key in spellings[key] else commonest[key] for key in sorted(spellings)}, False


def _ratings(cohort: Cohort, case: Case) -> list[float]:
    cell = case.cells.get("ratings", "").strip("[]() ")
    texts = re.split(r",?\s*[|;]\s*|,?\s+", cell)
    if len(texts) == 1 and cell.count(",") > 1:
        texts = cell.split(",")
    texts = [text for text in texts if not is_missing(text)]
    try:
        if re.fullmatch(r"\d,\d", cell) and cohort.table.decimal_mark != ",":
            raise ValueError(f"'{cell}' could be one rating or two")
        return [NumberColumn(texts).read(text) for text in texts]
    except ValueError as error:
        cohort.problems.append(Problem(f"in 'ratings', {error}. Write them as 4|5|3.", case.row))
        return []
