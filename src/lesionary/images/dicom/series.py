"""Opens a DICOM series as a Volume."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lesionary.errors import CaseError, listed
from lesionary.images.dicom.catalogue import Catalogue, Wish
from lesionary.images.dicom.files import Scope
from lesionary.images.dicom.headers import Frame, Header, read_header
from lesionary.images.dicom.pixels import measured_values, require_decoder
from lesionary.images.dicom.placement import place
from lesionary.images.dicom.references import wish_for
from lesionary.images.dicom.stacks import Stack, stacks_of
from lesionary.images.intensity import Modality
from lesionary.images.volume import Volume, pick_volume

_MODALITIES: dict[str, Modality] = {"CT": "CT", "MR": "MR"}


def open_series(
    path: Path, *, volume_index: int | None, series_uid: str | None, mask: Path | None, files: Sequence[str] = ()
) -> Volume:
    """`path` is a folder, or one file of the series. `files` spares the search, where the series' files are known."""
    headers = list(filter(None, map(read_header, files or Scope.of(path).files())))
    catalogue, wish = Catalogue.of(headers), wish_for(path, series_uid, mask)
    own_files = set(catalogue.files_for(catalogue.choose(wish)))
    stacks = _stacks([header for header in headers if header.path in own_files])
    return _volume(_chosen(stacks, volume_index, wish))


def _stacks(headers: Sequence[Header]) -> list[Stack]:
    if damaged := next((header for header in headers if header.damage), None):
        raise CaseError(f"its file {Path(damaged.path).name} cannot be read: {damaged.damage}")
    if len({header.elements.text("PatientID") for header in headers}) > 1:
        raise CaseError("its series has slices under several patient ids. Give the folder of one patient.")
    return stacks_of(frame for header in headers for frame in header.frames)


def _volume(stack: Stack) -> Volume:
    frames, elements = stack.frames, stack.frames[0].elements
    if elements.number("SamplesPerPixel", 1) != 1 or "PALETTE" in elements.text("PhotometricInterpretation"):
        raise CaseError("it is a colour picture, such as a screenshot. Give the original series.")
    require_decoder(frames[0])
    placement = place(frames)
    acquired_z = np.array(placement.acquired_z)

    def read_slices(slices: slice) -> np.ndarray:
        return _interpolated(frames, acquired_z, range(*slices.indices(placement.grid.shape_zyx[0])))

    return Volume(
        grid=placement.grid,
        read_slices=read_slices,
        has_scale=placement.has_scale,
        is_flat=len(frames) == 1 and not frames[0].is_placed,
        modality=_MODALITIES.get(elements.text("Modality"), "other") if elements.text("Modality") else None,
        series_uid=elements.text("SeriesInstanceUID") or None,
        frame_of_reference=elements.text("FrameOfReferenceUID") or None,
        acquired_z=placement.acquired_z,
        gaps_z=placement.gaps_z,
        inverted_from=frames[0].sum_of_black_and_white,
        notes=placement.notes,
    )


def _chosen(stacks: list[Stack], volume_index: int | None, wish: Wish) -> Stack:
    """A file that was named narrows the choice to the echoes or phases that it holds, unless it holds but one."""
    holding = [stack for stack in stacks if any(frame.path == wish.file for frame in stack.frames)]
    if holding and (volume_index is None or len(holding) > 1):
        stacks = holding
    if volume_index is None and len(stacks) > 1:
        shown = listed(f"{index} ({stack})" for index, stack in enumerate(stacks))
        raise CaseError(f"its series holds {len(stacks)} volumes. Enter one in the column 'volume_index': {shown}.")
    return stacks[pick_volume(len(stacks), volume_index)]


def _interpolated(frames: list[Frame], acquired_z: np.ndarray, wanted_z: range) -> np.ndarray:
    """Each wanted slice is an acquired one, or lies linearly between two. No other frame is decoded."""
    places = np.interp(wanted_z, acquired_z, np.arange(len(frames)))
    shares: dict[int, list[tuple[int, float]]] = {}
    for row, position in enumerate(places):
        below, fraction = int(position), float(position % 1)
        shares.setdefault(below, []).append((row, 1 - fraction))
        if fraction:
            shares.setdefault(below + 1, []).append((row, fraction))
    result = np.zeros((len(wanted_z), *frames[0].shape_yx), np.float32)
    for rows, values in zip(shares.values(), measured_values([frames[index] for index in shares]), strict=True):
        for row, share in rows:
            if share == 1:
                result[row] = values
            else:
                result[row] += np.float32(share) * values
    return result
