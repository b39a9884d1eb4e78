"""Drafts a cohort table from a DICOM export."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from lesionary.errors import LesionaryError, counted, listed
from lesionary.executor import Executor
from lesionary.images.dicom.catalogue import Catalogue, Series
from lesionary.images.formats import ITK, NIFTI, has_suffix
from lesionary.images.segments import Segment, cell_for
from lesionary.importers.by_geometry import pair_by_geometry
from lesionary.importers.by_reference import pair_by_reference
from lesionary.importers.draft import Cells, Draft, Leftover, numbered, path_from
from lesionary.importers.export import Export, files_in, series_cells, stack_grids
from lesionary.importers.pairs import Pair
from lesionary.tables.cells import fold


@dataclass(frozen=True)
class DicomDraft:
    draft: Draft
    pairs: list[Pair]  # One for each row.

    @property
    def keys(self) -> list[Cells]:
        """What a user's sheet may know each row by."""
        return [
            {
                "patient id": pair.series.patient_id,
                "accession number": pair.series.accession,
                "study UID": pair.series.study_uid,
                "series UID": pair.series.uid,
                "mask name": pair.mask.name if pair.mask else "",
                "mask name without its suffix": _stem(pair.mask) if pair.mask else "",
            }
            for pair in self.pairs
        ]


@dataclass(frozen=True, kw_only=True)
class Choices:
    """How the user settles what the files leave open."""

    series: Sequence[str]
    segments: Sequence[str]
    volume_index: int | None
    patients_by_folder: bool


def draft_dicom(folder: Path, masks: Path | None, out: Path, choices: Choices, executor: Executor) -> DicomDraft:
    """One row for each segment of each mask that finds its series; in an export with no masks, for each volume."""
    mask_files = files_in(masks) if masks else []
    export = Export.read(folder, executor)
    export = export.with_patients_by_folder() if choices.patients_by_folder else export
    scans = [one for one in export.catalogue.series.values() if one.slice_count]
    allowed = {one.uid: one for one in scans if _matches([one.description, one.modality, one.uid], choices.series)}
    if not allowed:
        described = listed(sorted({f"'{one.description}'" for one in export.catalogue.series.values()}), 30)
        raise LesionaryError(
            f"No scan in {folder}{' matches --series' if choices.series else ' is usable'}. It holds: {described}."
        )
    volumes = [one for one in allowed.values() if one.is_volume]

    contours = {file: export.name_of(file) for file in export.catalogue.masks}
    labels = {}
    if masks:
        # An output folder inside the masks' holds copies from an earlier import.
        own = [file for file in mask_files if masks not in out.parents or out not in Path(file).parents]
        names = {file: Path(file).relative_to(masks).as_posix() for file in own}
        labels = {file: name for file, name in names.items() if has_suffix(Path(file), NIFTI + ITK)}
        others = sorted(names.keys() - labels.keys() - set(export.files))
        contours |= {file: names[file] for file in Catalogue.read_in_parallel(others, executor).masks}
        if not labels and not contours:
            raise LesionaryError(f"{masks} holds no NRRD, NIfTI, MetaImage, SEG or RTSTRUCT file.")
    outcomes = [
        *pair_by_reference(contours, export.catalogue, allowed, executor),
        *pair_by_geometry(labels, volumes, executor),
    ]
    draft = Draft(leftovers=[*export.damaged(), *(one for one in outcomes if isinstance(one, Leftover))])
    pairs = [one for one in outcomes if isinstance(one, Pair)]
    if not outcomes:
        pairs = [Pair(one, None, (), "") for one in volumes]
        draft.notes.append("No masks were found, so each volume has a row. Give --masks DIR, or add a box or a point.")
    elif not masks and (unread := sum(has_suffix(Path(file), NIFTI + ITK) for file in export.files)):
        draft.notes.append(
            f"Not read: {counted(unread, 'NRRD, NIfTI or MetaImage file')}. Give --masks DIR if they are masks."
        )

    pairs.sort(key=lambda pair: (pair.series.patient_id, pair.series.uid, pair.mask or ""))
    shown = {**contours, **labels}
    lesions = [
        (pair, one) for pair in pairs for one in _lesions(pair, shown.get(str(pair.mask), ""), choices.segments, draft)
    ]
    _write_rows(draft, lesions, out)
    _settle_volumes(draft, [pair.series for pair, _ in lesions], choices.volume_index, executor)
    _list_patients_without_case(draft, volumes)
    return DicomDraft(draft, [pair for pair, _ in lesions])


def _matches(names: Sequence[str], patterns: Sequence[str]) -> bool:
    """Whether any name fits any pattern, where `*` and `?` are wildcards. No patterns let everything through."""
    return not patterns or any(
        fnmatchcase(fold(name), fold(pattern).replace("[", "[[]")) for name in names for pattern in patterns
    )


def _lesions(pair: Pair, name: str, patterns: Sequence[str], draft: Draft) -> Sequence[Segment | None]:
    if not pair.series.patient_id:
        problem = "it has no patient id. If each patient has a folder in the export, give --patients-by-folder."
        draft.leftovers.append(Leftover("unmatched", "series", str(pair.series), problem))
        return []
    if not pair.segments:
        return [None]
    chosen = [one for one in pair.segments if not one.is_empty and _matches([one.name, str(one.number)], patterns)]
    if not chosen:
        wanted = " that matches --segment" if patterns else ""
        problem = f"it has no outlined segment{wanted}. It has: {listed(pair.segments, 60)}."
        draft.leftovers.append(Leftover("unmatched", "mask", name, problem))
    return chosen


def _write_rows(draft: Draft, lesions: list[tuple[Pair, Segment | None]], out: Path) -> None:
    case_ids = numbered([pair.series.patient_id for pair, _ in lesions])
    for case_id, (pair, segment) in zip(case_ids, lesions, strict=True):
        row = {"case_id": case_id, **series_cells(pair.series, out)}
        if pair.mask:
            row["mask"] = path_from(out, pair.mask)
            row["segment"] = cell_for(segment, pair.segments) if segment else ""
            row["paired_by"] = pair.paired_by
        draft.rows.append(row | {"series_description": pair.series.description})
    rows_of_mask = Counter(pair.mask for pair, _ in lesions if pair.mask)
    masks_of_series = Counter(uid for uid, _ in {(pair.series.uid, pair.mask) for pair, _ in lesions})
    if shared := sum(count > 1 for count in masks_of_series.values()):
        draft.notes.append(
            f"There are several masks on {shared:,} series, and each is a case. Delete rows that repeat a lesion."
        )
    if several := {mask for mask, count in rows_of_mask.items() if count > 1}:
        names = Counter(one.name or str(one.number) for pair, one in lesions if one and pair.mask in several)
        draft.notes.append(
            f"Each segment is a case, and there are several in {counted(len(several), 'mask')} "
            f"({listed((name for name, _ in names.most_common()), 10)}). If not all are lesions, choose with --segment."
        )


def _settle_volumes(draft: Draft, series_of_row: list[Series], volume_index: int | None, executor: Executor) -> None:
    stacks = stack_grids(list({series.uid: series for series in series_of_row}.values()), executor)
    for row, series in zip(draft.rows, series_of_row, strict=True):
        if len(stacks[series.uid]) > 1:
            row["volume_index"] = "" if volume_index is None else str(volume_index)
            if volume_index is None:
                problem = f"its series holds the volumes {listed(stacks[series.uid])}. Choose with --volume-index."
                draft.leftovers.append(Leftover("ambiguous", "case", row["case_id"], problem))


def _list_patients_without_case(draft: Draft, volumes: list[Series]) -> None:
    with_case = {row["patient_id"] for row in draft.rows}
    counts = Counter(one.patient_id for one in volumes if one.patient_id and one.patient_id not in with_case)
    for patient, count in counts.items():
        problem = f"no mask was paired with this patient's {counted(count, 'volume')}."
        draft.leftovers.append(Leftover("unmatched", "patient", patient, problem))


def _stem(mask: Path) -> str:
    return Path(mask.name.removesuffix(".gz")).stem.removesuffix(".seg")
