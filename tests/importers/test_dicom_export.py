import gzip
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from dicom_builders import BIRTH_DATE, Scan, assert_same_lesion, l_shape, load, noise, rectangle, save

import lesionary
from lesionary import LesionaryError


@pytest.fixture
def run(tmp_path):
    def run(**options):
        defaults = {"out": tmp_path / "out", "cache": tmp_path / "cache", "workers": 1, "quiet": True}
        return lesionary.import_dicom(tmp_path / "export", **defaults | options)

    return run


def patients(tmp_path, ids, *, apart_mm=3.1):
    """Each with a series in a folder that bears their name, and a Slicer mask whose name tells nothing."""
    scans = []
    for number, patient in enumerate(ids):
        scan = Scan(noise(seed=number), origin=(-31 + apart_mm * number, 12.5, -204), patient_id=patient)
        scan.write(tmp_path / "export" / f"Quenneville {patient}" / "SE1")
        path = tmp_path / "masks" / f"Segmentation_{len(ids) - number}.seg.nrrd"
        scan.slicer(path, {"Tumour of Ottoline": (0, 1, l_shape())}, start_zyx=(1, 2, 3))
        scans.append(scan)
    return scans


def checked(result, tmp_path):
    return lesionary.check(result.cohort_path, cache=tmp_path / "cache", workers=1, quiet=True).cases


def leftovers(result):
    return sorted(map(tuple, result.unmatched[["status", "kind", "item"]].to_numpy()))


def test_segs_and_rtstructs_find_their_series_and_orphans_are_listed(tmp_path, run):
    first, second, unmasked = (Scan(noise(seed=seed), patient_id=f"P{seed}") for seed in (1, 2, 3))
    twin = Scan(noise(seed=4), frame_of_reference=first.frame_of_reference)
    for number, scan in enumerate([first, second, unmasked, twin]):
        scan.write(tmp_path / "export", prefix=f"{number}-")
    contours = {"GTV": [(4, rectangle(6, 9, 5, 8))], "Cord": [(4, rectangle(1, 1, 2, 3))], "Empty": []}
    save(first.seg({"gtv": l_shape()}), tmp_path / "export" / "seg")
    save(second.rtstruct(contours, names_series=False), tmp_path / "export" / "rs")
    save(first.rtstruct(contours, names_series=False), tmp_path / "export" / "either")
    save(Scan().seg({"gtv": l_shape()}), tmp_path / "export" / "orphan")
    unmasked.nifti(tmp_path / "export" / "mask.nii.gz", l_shape())

    result = run()
    assert "Not read: 1 NRRD, NIfTI or MetaImage file." in str(result)
    assert list(result.cohort.case_id) == ["P1", "P2_1", "P2_2"]
    assert list(result.cohort.series_uid) == [first.series_uid, second.series_uid, second.series_uid]
    assert list(checked(result, tmp_path).mask_voxels) == [114, 40, 6]
    assert leftovers(result) == [
        ("ambiguous", "mask", "either"),
        ("unmatched", "mask", "orphan"),
        ("unmatched", "patient", "P3"),
    ]
    assert list(run(segments="gt*").cohort.segment) == ["gtv", "GTV"]


def test_masks_pair_by_geometry_whatever_they_are_called(tmp_path, run):
    scans = patients(tmp_path, ["1", "2", "3"])
    scans[0].nifti(tmp_path / "masks" / "extra.nii.gz", l_shape())
    replace(scans[0], origin=(500, 0, 0)).nifti(tmp_path / "masks" / "far.nii.gz", l_shape())
    scans[0].nifti(tmp_path / "masks" / "scan.nii.gz")
    result = run(masks=tmp_path / "masks")
    names = [mask.removeprefix("../masks/") for mask in result.cohort["mask"]]
    assert names == ["Segmentation_3.seg.nrrd", "extra.nii.gz", "Segmentation_2.seg.nrrd", "Segmentation_1.seg.nrrd"]
    means = [scans[index].values[l_shape()].mean() for index in (0, 0, 1, 2)]
    assert list(checked(result, tmp_path).mask_mean) == pytest.approx(means)
    assert leftovers(result) == [("unmatched", "mask", "far.nii.gz"), ("unmatched", "mask", "scan.nii.gz")]


def test_t3_equal_geometry_is_settled_only_by_a_whole_id(tmp_path, run):
    scans = patients(tmp_path, ["P1", "P10"], apart_mm=0)
    (tmp_path / "masks" / "Segmentation_1.seg.nrrd").rename(tmp_path / "masks" / "p10_tumour.seg.nrrd")
    result = run(masks=tmp_path / "masks")
    assert list(result.cohort.series_uid) == [scans[1].series_uid]
    assert leftovers(result) == [("ambiguous", "mask", "Segmentation_2.seg.nrrd"), ("unmatched", "patient", "P1")]


def test_a_name_that_contradicts_the_geometry_is_listed(tmp_path, run):
    patients(tmp_path, ["P1", "P2"])
    (tmp_path / "masks" / "Segmentation_1.seg.nrrd").rename(tmp_path / "masks" / "P1.seg.nrrd")
    assert ("ambiguous", "mask", "P1.seg.nrrd") in leftovers(run(masks=tmp_path / "masks"))


def test_phases_on_one_grid_need_a_choice(tmp_path, run):
    [scan] = patients(tmp_path, ["P1"])
    venous = Scan(noise(seed=5), origin=scan.origin, tags={"SeriesDescription": "Portal Venous [2.5]"})
    venous.write(tmp_path / "export" / "SE2")
    with pytest.raises(LesionaryError, match=r"(?s)No case.*fits 2 series.*--series"):
        run(masks=tmp_path / "masks")
    assert list(run(masks=tmp_path / "masks", series="*venous [2.5]").cohort.series_uid) == [venous.series_uid]


def test_the_sheet_is_joined_and_what_does_not_fit_is_listed(tmp_path, run):
    patients(tmp_path, ["007", "Ö2", "P3", "P4"])
    rows = ["Studie 2024;;", "", "Pat. Nr.;Histologie;Image", "7;benign;a", "ö2 ;bösartig;b", "P3;x;c", "P3;y;c"]
    (tmp_path / "sheet.csv").write_bytes("\r\n".join([*rows, "P4;=1+1;d", "P4;=1+1;d"]).encode("cp1252"))
    for path in (tmp_path / "export").glob("*Ö2/SE1/*"):
        path.unlink()
    scan = Scan(origin=(-27.9, 12.5, -204), patient_id="Ö2", tags={"SpecificCharacterSet": "ISO_IR 192"})
    scan.write(tmp_path / "export" / "unicode")

    result = run(masks=tmp_path / "masks", table=tmp_path / "sheet.csv", on="pat nr")
    assert dict(zip(result.cohort.patient_id, result.cohort.Histologie, strict=True)) == {
        "007": "",
        "P3": "",
        "P4": "=1+1",
        "Ö2": "bösartig",
    }
    assert "sheet_Image" in result.cohort
    assert "'=1+1" in result.cohort_path.read_text(encoding="utf-8")
    assert leftovers(result) == [
        ("ambiguous", "case", "P3"),
        ("unmatched", "case", "007"),
        ("unmatched", "sheet row", "4"),
    ]
    assert "Is it '007'?" in str(result)


def test_the_sheet_may_go_by_accession_number_but_must_go_by_something(tmp_path, run):
    patients(tmp_path, ["P1", "P2"])
    sheet = pd.DataFrame({"Acc": ["A-P2", "A-P1"], "label": ["b", "a"]})
    assert list(run(table=sheet, on="Acc").cohort.label) == ["a", "b"]
    with pytest.raises(LesionaryError, match="No value of 'label'"):
        run(table=sheet, on="label")
    with pytest.raises(LesionaryError, match=r"no column 'MRN'.*Acc, label"):
        run(table=sheet, on="MRN")


def test_a_cohort_that_is_foreign_or_edited_is_never_overwritten(tmp_path, run):
    patients(tmp_path, ["P1"])
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "cohort.csv").write_text("mine")
    with pytest.raises(LesionaryError, match=r"already holds cohort\.csv"):
        run(out=tmp_path / "own")
    path = run().cohort_path
    with pytest.raises(LesionaryError, match="--series"):
        run(series="none")
    assert run().cohort_path == path
    path.write_text("edited")
    with pytest.raises(LesionaryError, match="has changed since"):
        run()
    assert path.read_text() == "edited"


def test_r4_pseudonymised_output_gives_nothing_away_and_measures_the_same(tmp_path, run):
    ids = ["MRN55501", "MRN55502", "MRN55503", "MRN55504"]
    scans = patients(tmp_path, ids)
    Scan(patient_id="MRN55509", origin=(900, 0, 0)).write(tmp_path / "export" / "unmasked")
    sheet = pd.DataFrame(
        {
            "Hospital no": ids,
            "Who": ["Quenneville", "Ottoline", "Smith", "Jones"],
            "Born": ["23.08.1947"] * 4,
            "Remark": ["see MRN55501"] * 4,
            "Histology": ["benign", "malignant"] * 2,
            "Age": [61, 48, 73, 55],
        }
    )
    options = {"masks": tmp_path / "masks", "table": sheet, "on": "Hospital no"}
    run(**options)  # What an earlier, open import left in the folder must go too.
    result = run(**options, pseudonymise=True)

    assert list(result.cohort) == ["case_id", "patient_id", "image", "mask", "Histology", "Age", "modality"]
    secrets = ["MRN555", "Quenneville", "Ottoline", "1947082", "export", "Segmentation", scans[0].series_uid]
    for path in (tmp_path / "out").rglob("*"):
        content = path.read_bytes() if path.is_file() else b""
        content = path.name.encode() + (gzip.decompress(content) if path.suffix == ".gz" else content)
        assert not path.is_symlink()
        assert not [secret for secret in secrets if secret.encode() in content], path
    assert result.key_path == tmp_path / "out-key.csv"
    assert "MRN55509" in result.unmatched_path.read_text()

    key = pd.read_csv(result.key_path).set_index("original").pseudonym
    row = result.cohort.set_index("patient_id").loc[key[ids[1]]]
    original = load(tmp_path / "export" / f"Quenneville {ids[1]}", tmp_path / "masks" / "Segmentation_3.seg.nrrd")
    assert (row.Histology, row.Age) == ("malignant", "48")
    assert_same_lesion(load(tmp_path / "out" / row.image, tmp_path / "out" / row["mask"]), original)
    again = run(**options, pseudonymise=True, keep="who").cohort
    assert again.drop(columns="Who").equals(result.cohort)
    with pytest.raises(LesionaryError, match="--key a file elsewhere"):
        run(pseudonymise=True, key=tmp_path / "out" / "key.csv")


def test_pseudonymised_copies_keep_fractions_and_refuse_a_missing_slice(tmp_path, run):
    scan = Scan(tags={"RescaleSlope": 0.5})
    save(scan.seg({"a": l_shape()}), scan.write(tmp_path / "export" / "a") / "seg")
    broken = Scan(patient_id="P2")
    save(broken.seg({"a": l_shape()}), broken.write(tmp_path / "export" / "b") / "seg")
    (tmp_path / "export" / "b" / "IM0005").unlink()
    result = run(pseudonymise=True)
    assert list(checked(result, tmp_path).mask_mean) == pytest.approx([np.mean(scan.values[l_shape()]) / 2])
    assert leftovers(result) == [("failed", "case", "P2")]
    assert len(list((tmp_path / "out" / "images").iterdir())) == 1


def test_r4_the_command_reports_a_damaged_file_with_status_3_and_no_name(tmp_path):
    for number in (1, 2):
        Scan(patient_id=f"P{number}").write(tmp_path / "export" / f"PA{number}")
    damaged = tmp_path / "export" / "PA2" / "IM0004"
    damaged.write_bytes(damaged.read_bytes()[:1200])
    command = [sys.executable, "-m", "lesionary", "import", "dicom", tmp_path / "export", "-o", tmp_path / "out"]
    done = subprocess.run([*command, "--cache", tmp_path / "cache"], capture_output=True, text=True)
    assert done.returncode == 3
    assert "PA2/IM0004: it is cut short" in done.stdout
    shown = done.stdout + done.stderr + "".join(path.read_text("utf-8") for path in (tmp_path / "out").iterdir())
    assert not [secret for secret in ("Quenneville", BIRTH_DATE, "Traceback") if secret in shown]


def test_scans_that_share_their_voxels_are_told_apart_by_slicers_offset(tmp_path, run):
    scans = patients(tmp_path, ["P1", "P2", "P3"], apart_mm=1.0)  # Two whole pixels.
    assert list(run(masks=tmp_path / "masks").cohort.series_uid) == [scan.series_uid for scan in scans]


def test_a_mask_near_another_patients_voxels_is_not_given_to_them(tmp_path, run):
    [scan] = patients(tmp_path, ["P1"])
    absent = replace(scan, origin=(-29.98, 12.53, -204.1))
    absent.slicer(tmp_path / "masks" / "other.seg.nrrd", {"a": (0, 1, l_shape())}, start_zyx=(1, 2, 3))
    assert leftovers(run(masks=tmp_path / "masks")) == [("unmatched", "mask", "other.seg.nrrd")]


def test_d2_echoes_under_one_uid_are_listed_until_one_is_chosen(tmp_path, run):
    [scan] = patients(tmp_path, ["P1"])
    replace(scan, values=noise(seed=9), tags={"EchoTime": 30}).write(tmp_path / "export" / "second echo")
    assert leftovers(run(masks=tmp_path / "masks")) == [("ambiguous", "case", "P1")]
    result = run(masks=tmp_path / "masks", volume_index=1)
    assert checked(result, tmp_path).mask_mean[0] == pytest.approx(noise(seed=9)[l_shape()].mean())


def test_folders_stand_in_for_blanked_patient_ids_only_when_asked(tmp_path, run):
    for name in ("A", "B"):
        Scan(patient_id="").write(tmp_path / "export" / name / "CT")
    with pytest.raises(LesionaryError, match="--patients-by-folder"):
        run()
    assert list(run(patients_by_folder=True).cohort.patient_id) == ["A", "B"]


def test_t6_negative_numbers_from_the_sheet_stay_numbers(tmp_path, run):
    patients(tmp_path, ["P1"])
    result = run(table=pd.DataFrame({"id": ["P1"], "change": ["-0.50"], "sign": ["-ve"]}), on="id")
    assert result.cohort_path.read_text("utf-8").rstrip().endswith(",-0.50,'-ve")


def test_importing_again_removes_a_withdrawn_patient_and_spares_a_corrected_mask(tmp_path):
    patients(tmp_path, ["A1", "B2"])
    options = {"masks": tmp_path / "masks", "out": tmp_path / "out", "pseudonymise": True, "workers": 1, "quiet": True}
    lesionary.import_dicom(tmp_path / "export", **options)
    next((tmp_path / "masks").iterdir()).unlink()
    kept = lesionary.import_dicom(tmp_path / "export", **options).cohort
    files = {path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.nii.gz")}
    assert files == {kept["image"][0], kept["mask"][0]}
    (tmp_path / "out" / kept["mask"][0]).write_bytes(b"corrected")
    with pytest.raises(LesionaryError, match="has changed since"):
        lesionary.import_dicom(tmp_path / "export", **options)


def test_masks_are_found_below_the_output_folder(tmp_path):
    patients(tmp_path, ["A1"])
    imported = lesionary.import_dicom(
        tmp_path / "export", masks=tmp_path / "masks", out=tmp_path, workers=1, quiet=True
    )
    assert imported.cohort["mask"][0].startswith("masks/")
