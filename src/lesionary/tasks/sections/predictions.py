"""What every report of `predict` starts and ends with."""

from collections.abc import Sequence

from lesionary.cohort.cases import Cohort
from lesionary.errors import counted
from lesionary.report.accounting import notes_section
from lesionary.report.blocks import Contents, Section, Verdict


def framed(cohort: Cohort, headline: str, details: Sequence[str], sections: Sequence[Section]) -> Contents:
    failed = f" {counted(len(cohort.failures), 'case')} failed." * bool(cohort.failures)
    return Contents(Verdict("Predictions", headline + failed, details, "plain"), [*sections, *notes_section(cohort)])
