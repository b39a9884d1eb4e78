"""What is known of every case that could be read, be it a lesion, a slide or a score map."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from lesionary.cohort.cases import Cohort
from lesionary.store.records import digest_of


class AnyReading(Protocol):
    @property
    def image_hashes(self) -> tuple[str, ...]: ...

    @property
    def mask_hash(self) -> str | None: ...

    @property
    def fingerprints(self) -> set[str]: ...


@dataclass(frozen=True)
class NoImage:
    image_hashes: tuple[str, ...] = ()
    mask_hash: None = None
    fingerprints: set[str] = field(default_factory=set)


ReadingT = TypeVar("ReadingT", bound=AnyReading)


def input_hashes(cohort: Cohort, readings: Sequence[AnyReading]) -> dict[str, object]:
    """What run.json records of the inputs, whatever the order of the rows."""
    return {
        "table": digest_of(sorted(sorted(row.cells.items()) for row in cohort.table.rows)),
        "cases": {
            case.case_id: {"images": reading.image_hashes, "mask": reading.mask_hash}
            for case, reading in zip(cohort.cases, readings, strict=True)
        },
    }
