"""LIDC-IDRI as published: groups the readers' outlines into nodules, each with a consensus mask and its ratings."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import connected_components

from lesionary.errors import CaseError, LesionaryError, listed
from lesionary.executor import WORKER_DIED, Executor
from lesionary.geometry import Grid
from lesionary.images.dicom.catalogue import Series
from lesionary.images.formats import open_volume
from lesionary.images.outline import Outline
from lesionary.images.planes import Drawing, fill_polygon, pixel_drawing, stack_drawings
from lesionary.images.volume import Volume
from lesionary.importers.draft import Cells, Draft, Leftover, numbered
from lesionary.importers.export import Export, series_cells, series_folder
from lesionary.importers.lidc_xml import ATTRIBUTES, Mark, read_marks
from lesionary.importers.saving import save_nifti
from lesionary.store.files import safe_file_name
from lesionary.store.records import digest_of


def draft_lidc(folder: Path, out: Path, executor: Executor) -> Draft:
    export = Export.read(folder, executor)
    draft = Draft(leftovers=export.damaged())
    files = [file for file in export.files if file.lower().endswith(".xml")]
    versions: defaultdict[str, dict[str, str]] = defaultdict(dict)  # By series and by content: copies count once.
    for file, found in zip(files, executor.map(_identify, files, label="Reading XML", batch_size=8), strict=True):
        if isinstance(found, str):
            draft.leftovers.append(Leftover("failed", "reading", export.name_of(file), found))
        elif found:
            versions[found[0]].setdefault(found[1], file)
    if not versions and not draft.leftovers:
        raise LesionaryError(f"{folder} holds no LIDC reading. Put the XML files anywhere inside it.")

    scans = []
    for uid, by_content in versions.items():
        names = listed(map(export.name_of, by_content.values()))
        if uid not in export.catalogue.series:
            draft.leftovers.append(Leftover("unmatched", "reading", names, f"its series {uid} is not in the folder."))
        elif len(by_content) > 1:
            problem = "these files give different readings of one series. Remove all but the right one."
            draft.leftovers.append(Leftover("ambiguous", "reading", names, problem))
        else:
            scans.append((export.catalogue.series[uid], Path(*by_content.values())))
    for series in export.catalogue.series.values():
        if series.is_volume and series.uid not in versions:
            draft.leftovers.append(Leftover("unmatched", "series", f"{series.patient_id}, {series}", "it has no XML."))

    scans.sort(key=lambda scan: (scan[0].patient_id, scan[0].uid))
    jobs = [(name, *scan) for name, scan in zip(numbered([one.patient_id for one, _ in scans]), scans, strict=True)]
    of_scans: list[list[Cells | Leftover]] = executor.map(
        partial(_nodules, out),
        jobs,
        label="Outlining nodules",
        if_worker_dies=lambda job: [Leftover("failed", "series", job[0], WORKER_DIED)],
    )
    draft.add([outcome for outcomes in of_scans for outcome in outcomes])
    draft.notes.append("Outlines that overlap are one nodule; its mask is what at least half of its readers included.")
    return draft


def _identify(file: str) -> tuple[str, str] | str | None:
    try:
        found = read_marks(Path(file))
    except CaseError as error:
        return str(error)
    return found and (found[0], digest_of(repr(found[1])))


def _nodules(out: Path, job: tuple[str, Series, Path]) -> list[Cells | Leftover]:
    name, series, xml = job
    try:
        image = open_volume(series_folder(series), series_uid=series.uid, series_files=series.files)
        _, marks = read_marks(xml) or ("", [])
    except CaseError as error:
        return [Leftover("failed", "series", name, str(error))]
    outcomes: list[Cells | Leftover] = []
    outlined = []
    for mark in marks:
        try:
            outlined.append((mark, mark_outline(mark, image)))
        except CaseError as error:
            outcomes.append(Leftover("failed", "outline", f"{name}, reader {mark.reader}", str(error)))

    for number, group in enumerate(_overlapping(outlined), start=1):
        case_id, readers = f"{name}_nodule{number}", [mark.reader for mark, _ in group]
        if len(set(readers)) < len(readers):
            problem = f"the readers disagree on whether it is one nodule or several (outlines by {listed(readers)})."
            outcomes.append(Leftover("ambiguous", "nodule", case_id, problem))
            continue
        grid = _grid_around([outline for _, outline in group], image.grid)
        consensus = 2 * np.sum([outline.on(grid) for _, outline in group], axis=0) >= len(group)
        mask = f"masks/{safe_file_name(case_id)}.nii.gz"
        save_nifti(out / mask, consensus, grid)
        scores = {
            column: "|".join(mark.scores.get(attribute, "") for mark, _ in group)
            for column, attribute in [("ratings", "malignancy"), *zip(ATTRIBUTES, ATTRIBUTES, strict=True)]
        }
        outcomes.append(
            {"case_id": case_id, **series_cells(series, out), "mask": mask, "readers": str(len(group))} | scores
        )
    return outcomes


def mark_outline(mark: Mark, image: Volume) -> Outline:
    """LIDC's readers traced the first pixels outside a nodule, so the traced pixels themselves are left out."""
    grid, shape_yx = image.grid, image.grid.shape_zyx[1:]
    slices: defaultdict[float, np.ndarray] = defaultdict(lambda: np.zeros(shape_yx, bool))
    for contour in sorted(mark.contours, key=lambda contour: contour.is_hole):
        pixels = np.reshape(contour.pixels_yx, (-1, 2))
        if not ((pixels >= 0) & (pixels <= np.subtract(shape_yx, 1))).all():
            raise CaseError("it lies outside the image. Check that XML and series belong together.")
        region = fill_polygon(pixels, shape_yx)
        region[tuple(pixels.round().astype(int).T)] = contour.is_hole
        slices[contour.z_mm] = slices[contour.z_mm] & ~region if contour.is_hole else slices[contour.z_mm] | region

    drawings: list[Drawing] = []
    for z_mm, mask in slices.items():
        index = (z_mm - grid.affine[2, 3]) / (grid.steps_zyx[0, 2] or 1)
        if not -0.5 < index < grid.shape_zyx[0] - 0.5:
            raise CaseError(f"its slice at z = {z_mm:g} mm is not in the series. Download the series again.")
        plane = Grid.from_axes((1, *shape_yx), grid.steps_zyx, grid.to_lps(np.array([index, 0, 0])))
        drawings += filter(None, [pixel_drawing(mask, plane)])
    if not drawings:
        raise CaseError("it encloses no pixel.")
    return stack_drawings(drawings, grid, image, combine=np.logical_or, is_drawn_on_image=True)


def _overlapping(outlined: list[tuple[Mark, Outline]]) -> list[list[tuple[Mark, Outline]]]:
    outlines = [outline for _, outline in outlined]
    if not outlines:
        return []
    overlaps = [[_overlap(one, other) for other in outlines] for one in outlines]
    count, groups = connected_components(np.array(overlaps), directed=False)
    return [[outlined[index] for index in np.flatnonzero(groups == group)] for group in range(count)]


def _overlap(one: Outline, other: Outline) -> bool:
    return bool((other.on(one.grid) & one.mask).any())


def _grid_around(outlines: list[Outline], image_grid: Grid) -> Grid:
    box = image_grid.box_covering(np.concatenate([outline.grid.corners_lps() for outline in outlines]))
    assert box is not None
    return image_grid.crop(box)
