"""Pairs each SEG or RTSTRUCT with the series that it names."""

from collections.abc import Collection
from pathlib import Path

from lesionary.errors import CaseError, listed
from lesionary.executor import WORKER_DIED, Executor
from lesionary.images.dicom.catalogue import Catalogue, Wish
from lesionary.images.dicom.masks import describe_mask
from lesionary.images.segments import Segment
from lesionary.importers.draft import Leftover
from lesionary.importers.pairs import Pair

_Described = tuple[str, list[Segment], Wish]  # With the instance's UID first.


def pair_by_reference(
    names: dict[str, str], catalogue: Catalogue, allowed_uids: Collection[str], executor: Executor
) -> list[Pair | Leftover]:
    """`names` maps each mask file to its name in messages."""
    described = executor.map(_describe, list(names), label="Reading contours", if_worker_dies=lambda _: WORKER_DIED)
    outcomes: list[Pair | Leftover] = []
    seen = set()
    for (file, name), mask in zip(names.items(), described, strict=True):
        if isinstance(mask, str):
            outcomes.append(Leftover("failed", "mask", name, mask))
            continue
        instance_uid, segments, wish = mask
        identity = instance_uid or file, tuple(segments), wish
        if identity in seen:  # A second copy.
            continue
        seen.add(identity)
        candidates = [series for series in catalogue.candidates_for_mask(wish) if series.uid in allowed_uids]
        if len(candidates) == 1:
            is_named = candidates[0].uid in wish.mask_series_uids
            how = "reference" if is_named else "frame of reference"
            outcomes.append(Pair(candidates[0], Path(file), tuple(segments), how))
        elif candidates:
            problem = f"it fits {len(candidates)} series: {listed(candidates, 10)}. Choose with --series."
            outcomes.append(Leftover("ambiguous", "mask", name, problem))
        else:
            wanted = f"series {listed(wish.mask_series_uids)}" if wish.mask_series_uids else "scan"
            problem = f"its {wanted} is not in the export, or --series leaves it out."
            outcomes.append(Leftover("unmatched", "mask", name, problem))
    return outcomes


def _describe(file: str) -> _Described | str:
    try:
        header, segments, wish = describe_mask(Path(file))
    except CaseError as error:
        return str(error)
    return header.elements.text("SOPInstanceUID"), segments, wish
