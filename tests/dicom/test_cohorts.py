import shutil

import pandas as pd
import pytest
from dicom_builders import Scan, l_shape, noise, save

import lesionary
from lesionary.images.dicom import headers


def check(rows, tmp_path):
    return lesionary.check(pd.DataFrame(rows), cache=tmp_path / "cache", workers=1, quiet=True)


def flat_export(tmp_path, patients, chosen_by):
    rows, folder = [], tmp_path / "export"
    for number in range(patients):
        scan = Scan(noise(seed=number), patient_id=f"P{number}")
        scan.write(folder, prefix=f"{number}-")
        row = {"patient_id": scan.patient_id, "image": str(folder)}
        if chosen_by == "mask":
            row["mask"] = str(save(scan.seg({"a": l_shape()}), folder / f"seg{number}"))
        else:
            row["mask"] = str(scan.nifti(tmp_path / f"{number}.nii", l_shape()))
            row |= {"series_uid": scan.series_uid} if chosen_by == "uid" else {"image": str(folder / f"{number}-0003")}
        rows.append(row)
    return rows


@pytest.mark.parametrize("chosen_by", ["uid", "mask", "file"])
def test_t5_patients_in_one_folder_are_no_copies_and_it_is_searched_once(tmp_path, monkeypatch, chosen_by):
    rows, parsed, parse = flat_export(tmp_path, 5, chosen_by), [], headers.parse
    monkeypatch.setattr(headers, "parse", lambda path, tags: parsed.append(path) or parse(path, tags))
    result = check(rows, tmp_path)
    assert not result.problems
    assert list(result.cases.mask_mean) == pytest.approx([noise(seed=seed)[l_shape()].mean() for seed in range(5)])
    assert sum(path.endswith("4-0007") for path in parsed) == 2  # To find the series, and to open it.
    parsed.clear()
    assert check(rows, tmp_path).cases.equals(result.cases)
    assert not any("-00" in path for path in parsed)


def test_t5_one_series_under_two_patients_is_a_problem(tmp_path):
    folder = Scan().write(tmp_path / "a")
    images = folder, shutil.copytree(folder, tmp_path / "b")
    rows = [{"patient_id": path.name, "image": str(path), "box": f"{x} 2 3 19 9 6"} for x, path in enumerate(images)]
    assert "same image as patient 'a'" in str(check(rows, tmp_path).problems[0])


def test_a_damaged_file_in_an_export_fails_its_own_case_only(tmp_path):
    rows = flat_export(tmp_path, 3, "uid")
    damaged = tmp_path / "export" / "1-0005"
    damaged.write_bytes(damaged.read_bytes()[:-100])
    cases = check(rows, tmp_path).cases
    assert list(cases.status) == ["ok", "failed", "ok"]
    assert "1-0005 cannot be read: it is cut short" in cases.problem[1]


def test_x4_changed_pixels_are_read_again(tmp_path):
    scan = Scan()
    rows = [{"image": str(scan.write(tmp_path / "ct")), "mask": str(scan.nifti(tmp_path / "mask.nii", l_shape()))}]
    before = check(rows, tmp_path).cases.mask_mean[0]
    scan.values += 7
    scan.write(tmp_path / "ct")
    assert check(rows, tmp_path).cases.mask_mean[0] == pytest.approx(before + 7)
