"""The class of each case, from its label or its readers' ratings."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from lesionary.cohort.cases import Case, Cohort
from lesionary.errors import LesionaryError, Problem, counted, listed
from lesionary.tables.cells import NumberColumn, blank_spellings, fold, is_missing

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
    """Derive missing labels from ratings, apply `label_map`, and fold spellings."""
    declared = {label_key(name): name.strip() for name in classes or ()}
    if classes is not None and (len(declared) < max(2, len(classes)) or "" in declared):
        raise LesionaryError(f"--classes needs two or more different names, lowest first, not '{','.join(classes)}'.")
    renamed = {label_key(old): new.strip() for old, new in (label_map or {}).items()}

    ratings = {case.row: values for case in cohort.cases if (values := _ratings(cohort, case))}
    cells = {case.row: case.cells.get("label", "") for case in cohort.cases}
    blanks = {text for text in blank_spellings(cells.values()) if label_key(text) not in declared | renamed}
    if blanks - {""}:
        cohort.notes.append(f"The labels {listed(map(repr, sorted(blanks - {''})))} were read as blank.")
    written = {row: text for row, text in cells.items() if text not in blanks}
    written |= _from_ratings(
        cohort, {row: ratings[row] for row in ratings if row not in written}, written, declared, renamed
    )
    if unused := set(renamed) - set(map(label_key, written.values())):
        cohort.notes.append(f"--map matched no label for: {listed(sorted(unused))}.")

    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    key_of_row = {}
    for row, text in written.items():
        if label := renamed.get(label_key(text), text):
            key_of_row[row] = label_key(label)
            spellings[label_key(label)][label] += 1
    for counts in spellings.values():
        if len(counts) > 1:
            cohort.notes.append(f"The spellings {listed(map(repr, sorted(counts)))} were read as one class.")

    names, is_ordered = (declared, True) if declared else _order(spellings)
    if len(names) > MAX_CLASSES:
        cohort.problems.append(Problem(f"'label' has {len(names):,} values; the limit is {MAX_CLASSES} classes."))
    index_of_key = {key: index for index, key in enumerate(names)}
    index_of_row = {row: index_of_key[key] for row, key in key_of_row.items() if key in names}
    rows_of_unknown = defaultdict(list)
    for row in sorted(key_of_row.keys() - index_of_row.keys()):
        rows_of_unknown[key_of_row[row]].append(row)
    for key, rows in rows_of_unknown.items():
        label = min(spellings[key])
        message = (
            f"the label '{label}' ({counted(len(rows), 'row')}: {listed(rows, 10)}) is not one of "
            f"{listed(names.values())}. Use --map '{label}=CLASS', or --map '{label}=' to leave those rows out."
        )
        cohort.problems.append(Problem(message, rows[0]))

    return Labels(tuple(names.values()), is_ordered, index_of_row, {row: fmean(each) for row, each in ratings.items()})


def _from_ratings(
    cohort: Cohort,
    ratings: Mapping[int, list[float]],
    written: Mapping[int, str],
    declared: Mapping[str, str],
    renamed: Mapping[str, str],
) -> dict[int, str]:
    """Labels for the rated rows that have none. Opinions do not fill the gaps among labels of another kind."""
    is_own_three = len(declared) == 3 and not renamed.keys() & set(BUILT_IN_ORDER)
    given = set(map(label_key, written.values()))
    if not ratings or (given and not is_own_three and not ("unsure" in given and given <= set(BUILT_IN_ORDER))):
        return {}
    low, middle, high = names = tuple(declared.values()) if is_own_three else BUILT_IN_ORDER
    cohort.notes.append(f"{counted(len(ratings), 'label')} came from ratings. {RATING_RULE.format(low, high, middle)}")
    for row, each in ratings.items():
        if not all(1 <= rating <= 5 for rating in each):
            cohort.problems.append(Problem("to give a label, ratings must run from 1 to 5. Enter the label.", row))
    return {row: names[(fmean(each) >= 2.5) + (fmean(each) > 3.5)] for row, each in ratings.items()}


def label_key(label: str) -> str:
    """The form in which spellings of one class are equal."""
    return re.sub(r"^\+?(-?\d+)(?:[.,]0+)?$", r"\1", fold(label).replace("−", "-")).removesuffix(".")


def _order(spellings: Mapping[str, Counter[str]]) -> tuple[dict[str, str], bool]:
    if set(spellings) <= set(BUILT_IN_ORDER):
        return {name: name for name in BUILT_IN_ORDER if name in spellings}, True
    with suppress(ValueError):
        return {key: key for key in sorted(spellings, key=NumberColumn(spellings).read)}, True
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
