"""Reads a cohort's tags, from its cells or from its reports, and finds the ontology that they belong to."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from lesionary.cohort.cases import Case, Cohort, Reason
from lesionary.errors import CaseError, LesionaryError, Problem, counted, listed
from lesionary.ontology.reading import read_ontology
from lesionary.ontology.terms import Ontology, Term
from lesionary.progress import Progress
from lesionary.tables.cells import fold, is_missing, split_list
from lesionary.tables.reading import TableSource
from lesionary.targets.tags import Support, TagTarget, TagTruth

MAX_TAGS = 2000
TAG_COLUMNS = {"tags": Support.PRESENT, "uncertain_tags": Support.UNCERTAIN}
_NO_TAG = "none"
_MOST_TYPOS, _LEAST_FOREIGN_SHARE = 2, 0.01

Mentions = dict[Support, frozenset[str]]


@dataclass(frozen=True)
class TagTable:
    """What is said of each labelled row, in the ontology's terms."""

    ontology: Ontology
    mentions_of_row: dict[int, Mentions]

    def terms(self, cases: Iterable[Case]) -> frozenset[str]:
        """Those that are present or uncertain in any of these cases."""
        rows = (self.mentions_of_row[case.row] for case in cases)
        return self.ontology.with_ancestors({name for row in rows for one in TAG_COLUMNS.values() for name in row[one]})

    def target(self, cases: Sequence[Case]) -> TagTarget:
        if not 0 < len(terms := self.terms(cases)) <= MAX_TAGS:
            advice = f"Separate tags with '|', and put free text in the column 'report'. The limit is {MAX_TAGS:,}."
            raise LesionaryError(f"The training rows have {counted(len(terms), 'different tag')}. {advice}")
        return TagTarget.of(self.ontology, terms)

    def truth(self, target: TagTarget, cohort: Cohort) -> TagTruth:
        rows = [self.mentions_of_row[case.row] for case in cohort.cases]
        support = np.zeros((len(rows), len(target.tags)), np.int8)
        for level in (Support.IRRELEVANT, Support.UNCERTAIN, Support.PRESENT):
            support[target.encoded(self.ontology.with_ancestors(row.get(level, ())) for row in rows)] = level
        if unseen := sorted(self.terms(cohort.cases) - set(target.tags)):
            cohort.notes.append(f"Not scored, since no training lesion has them: {listed(unseen)}.")
        present = support == Support.PRESENT
        is_torn = (target.consistent(support, present) != present).any(axis=1)
        if torn := sorted(case.row for case, is_so in zip(cohort.cases, is_torn, strict=True) if is_so):
            cohort.notes.append(
                f"In {counted(len(torn), 'row')} the tags exclude each other, and were kept: row {listed(torn, 10)}."
            )
        return TagTruth(target, support)


def choose_ontology(cohort: Cohort, source: TableSource | None) -> Ontology:
    """Without a source: the built-in one, or a flat list if the tags plainly come from elsewhere.

    A few unknown tags are typos. They stop the run, so that no single row decides what all the others mean.
    """
    ontology, notes = read_ontology(source)
    cohort.notes += notes
    spellings = Counter(tag for case in cohort.cases for column in TAG_COLUMNS for tag in _written(case, column))
    unknown = [tag for tag in sorted(spellings) if _resolved(ontology, tag) is None]
    unknown_count = sum(spellings[tag] for tag in unknown)
    is_foreign = unknown_count > max(_MOST_TYPOS, _LEAST_FOREIGN_SHARE * spellings.total())
    if source is not None or not is_foreign or "tags" not in cohort.roles:
        return ontology
    cohort.notes.append(
        f"The built-in ontology does not know {listed(map(repr, unknown), 5)}, so the tags were taken as a flat list, "
        "with no synonyms, parents or exclusions. Give yours with --ontology."
    )
    _refuse_other_separators(cohort, spellings)
    names = {fold(tag): tag for tag in sorted(spellings, key=lambda tag: (spellings[tag], tag))}
    return Ontology(terms=tuple(Term(name=name) for name in sorted(names.values()) if fold(name) != _NO_TAG))


def read_tags(cohort: Cohort, ontology: Ontology, progress: Progress, *, allows_unknown: bool = False) -> TagTable:
    """Rows that say nothing are left out: a blank cell is no label, and 'none' a lesion with no tag."""
    cohort.sort_by_case_id()
    if "tags" in cohort.roles:
        mentions, advice = _from_cells(cohort, ontology, allows_unknown), "Write 'none' for a lesion that has none."
    elif "report" in cohort.roles:
        mentions, advice = _from_reports(cohort, ontology, progress), "'lesionary mine --html' shows what is found."
        cohort.notes.append(f"The tags were mined from '{cohort.roles['report']}', so scores measure them as mined.")
    else:
        cohort.column("tags", "or 'report' with anything in it (name yours with --column tags=NAME)")
        cohort.problems += [] if cohort.problems else [Problem("no row has tags. Fill the column 'tags' or 'report'.")]
        cohort.stop_on_problems(allow_failures=False)
    if blank := [case for case in cohort.cases if case.row not in mentions]:
        cohort.leave_out([(case, "") for case in blank], Reason.UNLABELLED)
        rows = listed(sorted(case.row for case in blank), 10)
        cohort.notes.append(f"Left out {counted(len(blank), 'row')} with no tags: row {rows}. {advice}")
        if not cohort.cases:
            cohort.problems.append(Problem(f"no row has tags. {advice}"))
    return TagTable(ontology, mentions)


def check_tags(cohort: Cohort, source: TableSource | None) -> None:
    """Add the problems and notes that training would find in the tags, and leave every case in."""
    ontology = choose_ontology(cohort, source)
    if "tags" not in cohort.roles:
        return
    table = TagTable(ontology, _from_cells(cohort, ontology, allows_unknown=False))
    tagged = replace(cohort, cases=[case for case in cohort.cases if case.row in table.mentions_of_row])
    if table.terms(tagged.cases):
        try:
            table.truth(table.target(tagged.cases), tagged)
        except LesionaryError as error:
            cohort.problems.append(Problem(str(error)))


def _written(case: Case, column: str) -> list[str]:
    return [tag for tag in split_list(case.cells.get(column, "")) if not is_missing(tag)]


def _resolved(ontology: Ontology, tag: str) -> frozenset[str] | None:
    for names in ([tag], _parts(tag)):
        with suppress(LesionaryError):
            return ontology.resolve(names)
    return frozenset() if fold(tag) == _NO_TAG else None


def _parts(tag: str) -> list[str]:
    """The items of what may be a list written another way: with commas or semicolons, or as Python prints one."""
    return [part for item in re.split("[,;]", tag.strip("[]")) if (part := item.strip(" '\""))]


def _refuse_other_separators(cohort: Cohort, spellings: Iterable[str]) -> None:
    """A name may hold a comma, but one whose parts all turn up in other tags is a list."""
    parts_of = {tag: set(map(fold, _parts(tag))) for tag in spellings}
    uses = Counter(part for parts in set(map(frozenset, parts_of.values())) for part in parts)
    lists = {tag for tag, parts in parts_of.items() if len(parts) > 1 and min(uses[part] for part in parts) > 1}
    found = [(case.row, tag) for case in cohort.cases for name in TAG_COLUMNS for tag in _written(case, name)]
    if first := min(((row, tag) for row, tag in found if tag in lists), default=None):
        advice = "Separate tags with '|', in all rows. If it is one tag, give an --ontology that lists it."
        cohort.problems.append(Problem(f"'{first[1][:80]}' looks like several tags. {advice}", first[0]))


def _from_cells(cohort: Cohort, ontology: Ontology, allows_unknown: bool) -> dict[int, Mentions]:
    rows_of: dict[str, list[int]] = {}
    for case in cohort.cases:
        for tag in {tag for column in TAG_COLUMNS for tag in _written(case, column)}:
            rows_of.setdefault(tag, []).append(case.row)
    terms_of = {tag: _resolved(ontology, tag) for tag in rows_of}
    unknown = sorted(tag for tag, terms in terms_of.items() if terms is None)
    if unknown and allows_unknown:
        cohort.notes.append(f"Not scored, since the model does not know them: {listed(map(repr, unknown))}.")
    for tag in () if allows_unknown else unknown:
        message = (
            f"the ontology has no term or synonym '{tag[:80]}' ({counted(len(rows_of[tag]), 'row')}). "
            "Mend it, or give an --ontology that has it; a plain list of terms will do. Tags are separated by '|'."
        )
        cohort.problems.append(Problem(message, min(rows_of[tag])))
    return {
        case.row: {
            level: frozenset(term for tag in _written(case, column) for term in terms_of[tag] or ())
            for column, level in TAG_COLUMNS.items()
        }
        for case in cohort.cases
        if any(_written(case, column) for column in TAG_COLUMNS)
    }


def _from_reports(cohort: Cohort, ontology: Ontology, progress: Progress) -> dict[int, Mentions]:
    from lesionary.text.bookmarks import read_bookmark
    from lesionary.text.miner import Miner

    miner, mentions, faulty = Miner(ontology), {}, []
    rows_with = Counter(case.cells["report"] for case in cohort.cases)
    with progress.bar("Mining reports", len(cohort.cases)) as advance:
        for case in cohort.cases:
            advance(1)
            try:
                found = miner.mine(case.cells["report"], read_bookmark(case.cells.get("bookmark", "")))
            except CaseError as error:
                faulty.append((case, str(error)))
                continue
            if len(found.bookmarks) > 1 and rows_with[case.cells["report"]] > 1:
                advice = "Enter the number of this lesion's in the column 'bookmark'."
                faulty.append((case, f"its report has several bookmarks, and is that of other rows too. {advice}"))
            elif found.tags or found.uncertain_tags:
                mentions[case.row] = {
                    Support.PRESENT: found.tags,
                    Support.UNCERTAIN: found.uncertain_tags,
                    Support.IRRELEVANT: frozenset(mention.term for mention in found.mentions),
                }
    cohort.leave_out(faulty, Reason.FAILED)
    return mentions
