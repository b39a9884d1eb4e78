import gzip
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from builders import QUIET, lopsided_ct, lps_affine, quick_train, write_nifti
from PIL import Image

import lesionary
from lesionary import CohortError
from lesionary.cohort.labels import read_labels
from lesionary.cohort.reading import read_cohort
from lesionary.cohort.variables import read_variable
from lesionary.errors import Problem


def cohort_with(**columns):
    count = len(next(iter(columns.values())))
    return read_cohort(pd.DataFrame({"patient_id": range(count), "image": __file__, **columns}), needs_patients=True)


def labels_of(cohort, **options):
    labels = read_labels(cohort, **options)
    return [
        labels.classes[labels.index_of_row[case.row]] if case.row in labels.index_of_row else None
        for case in cohort.cases
    ]


def test_t1_awkward_ids_stay_apart_and_keep_their_spelling(diagnosed, tmp_path):
    awkward = ["007", "7", "1E5", "NA", "1234567890123456789"]
    diagnosed.loc[:4, "patient_id"] = diagnosed.loc[:4, "case_id"] = awkward
    diagnosed.to_csv(tmp_path / "t.csv", index=False)
    run = quick_train(tmp_path / "t.csv", tmp_path / "out", method="size")
    for name in ("predictions.csv", "splits.csv"):
        written = pd.read_csv(tmp_path / "out" / name, dtype=str, keep_default_na=False)
        assert set(awkward) <= set(written["patient_id"]) & set(written["case_id"])
    assert set(awkward) <= set(run.predictions["patient_id"])
    lesionary.check(pd.read_csv(tmp_path / "t.csv", dtype=str, na_filter=False).head(5), out=tmp_path / "seen", **QUIET)
    page = BeautifulSoup((tmp_path / "seen/report.html").read_bytes(), "html.parser")
    assert set(awkward) <= set(re.findall(r"\w+", " ".join(one.get_text(" ") for one in page.select("figure"))))


def test_all_problems_are_listed_at_once_with_their_rows(diagnosed, tmp_path):
    diagnosed.loc[0, "patient_id"] = ""  # T1
    diagnosed.loc[[1, 2], "image"] = ["gone-1.nii", "gone-2.nii"]  # T3
    diagnosed.loc[3, "label"] = "cyst"
    diagnosed.loc[6, "case_id"] = diagnosed.loc[7, "case_id"]
    diagnosed.loc[8, "mask"] = str(write_nifti(tmp_path / "empty.nii", np.zeros((2, 2, 2), np.uint8)))
    with pytest.raises(CohortError) as raised:
        quick_train(diagnosed, tmp_path / "out", classes=["benign", "malignant"])
    assert [problem.row for problem in raised.value.problems] == [2, 3, 4, 5, 9, 10]
    assert not (tmp_path / "out").exists()


def test_t2_a_missing_column_shows_those_present_and_can_be_named(diagnosed, tmp_path):
    table = diagnosed.rename(columns={"label": "Histology", "patient_id": "MRN"})
    with pytest.raises(CohortError, match=r"(?s)no column 'patient_id'.*MRN.*Histology.*no column 'label'"):
        quick_train(table, tmp_path / "a")
    run = quick_train(table, tmp_path / "b", method="size", columns={"label": "histology", "patient_id": "MRN"})
    assert run.predictions["patient_id"].nunique() == 50


def test_t3_paths_resolve_exactly_from_the_tables_folder(tmp_path, monkeypatch):
    folder, names = tmp_path / "my study", ["a/P1.nii.gz", "b/P1.nii.gz", "a/P10.nii.gz", "é v1.2/P1.nii.gz"]
    for seed, name in enumerate(names):
        write_nifti(folder / name, lopsided_ct(seed)[0] + 100 * seed)
    write_nifti(folder / "mask.nii.gz", lopsided_ct()[1])
    images = [name.replace("/", "\\") for name in names] + ["a/P.nii.gz"]
    pd.DataFrame({"image": images, "mask": "mask.nii.gz"}).to_csv(folder / "t.csv", index=False)
    monkeypatch.chdir(tmp_path)
    cases = lesionary.check("my study/t.csv", **QUIET).cases
    assert list(cases["status"]) == ["ok"] * 4 + ["failed"]
    assert np.diff(cases["mask_mean"][:4]) == pytest.approx(100, abs=15)
    assert cases["case_id"].nunique() == 5


def test_t3_rows_in_equal_rows_used_plus_rows_left_out(diagnosed, tmp_path):
    diagnosed.loc[0, "image"], diagnosed.loc[1, "label"] = "gone.nii", ""
    table = pd.concat([diagnosed, diagnosed.tail(1)])  # T5: an exact repeat.
    with pytest.raises(CohortError, match="--skip-bad"):
        quick_train(table, tmp_path / "a", method="size")
    run = quick_train(table, tmp_path / "b", method="size", skip_bad=True)
    assert run.record["rows"] == {
        "in the table": 61,
        "used": 58,
        "failed": 1,
        "no label": 1,
        "repeat of another row": 1,
    }
    assert list(run.failures["row"]) == [2]
    assert "gone.nii" in run.report_path.read_text(encoding="utf-8")


def test_t4_spellings_fold_and_blank_is_no_class():
    cohort = cohort_with(label=["Malignant", "malignant ", "", "BENIGN", "n/a"])
    assert labels_of(cohort) == ["malignant", "malignant", None, "benign", None]
    assert read_labels(cohort).classes == ("benign", "malignant")
    assert "'n/a' were read as blank" in cohort.notes[0]
    assert "one class" in cohort.notes[1]


def test_t4_labels_are_mapped_and_numbers_sort_as_numbers():
    cohort = cohort_with(label=["Adenocarcinoma", "benign", "cyst"])
    assert labels_of(cohort, label_map={"adenocarcinoma": "malignant", "cyst": ""}) == ["malignant", "benign", None]
    assert read_labels(cohort_with(label=["10", "2", "2.0"])).classes == ("2", "10")


def test_t4_triage_stops_until_text_grades_have_an_order(diagnosed, tmp_path):
    diagnosed["label"] = ["low", "medium", "high"] * 20
    with pytest.raises(CohortError, match=r"order of the classes.*--classes"):
        quick_train(diagnosed, tmp_path / "a", task="triage", method="size")
    run = quick_train(diagnosed, tmp_path / "b", task="triage", method="size", classes=["low", "medium", "high"])
    assert [name for name in run.predictions if name.startswith("p_")] == ["p_low", "p_medium", "p_high"]
    assert "The positive class is high" in run.report_path.read_text(encoding="utf-8")


def test_t4_the_alphabet_picks_no_positive_class(diagnosed, tmp_path):
    first, second = (
        quick_train(diagnosed, tmp_path / name, label_map={"benign": name, "malignant": "m"}) for name in ("a", "z")
    )
    assert first.predictions["p_m"].to_numpy() == pytest.approx(second.predictions["p_m"].to_numpy(), abs=1e-6)
    assert first.metrics["auto"]["sensitivity_m"].value == second.metrics["auto"]["sensitivity_m"].value
    assert "sensitivity" not in first.metrics["auto"]
    assert any("no known order" in note for note in first.notes)


def test_v4_ratings_are_averaged_before_the_cut_and_ties_are_unsure():
    cohort = cohort_with(ratings=["2.49", "2|3", "3|4", "3.51", "5|5|4", "1; 2"])
    assert labels_of(cohort) == ["benign", "unsure", "unsure", "malignant", "malignant", "benign"]
    assert "from 2.5 to 3.5 inclusive is unsure" in cohort.notes[0]


@pytest.mark.parametrize("ratings", ["4|high", "7|8"])
def test_v4_ratings_that_give_no_label_stop_the_run(ratings):
    cohort = cohort_with(ratings=["1|2", ratings])
    read_labels(cohort)
    assert [problem.row for problem in cohort.problems] == [3]


@pytest.mark.parametrize("column", ["label", "ratings"])
def test_v4_answers_cannot_be_inputs(phantom_table, tmp_path, column):
    with pytest.raises(CohortError, match="cannot be a covariate"):
        quick_train(phantom_table, tmp_path, columns={"label": "diagnosis"}, covariates=[column])


@pytest.mark.parametrize("recompress", [False, True])
def test_t5_one_image_under_two_patients_stops_the_run(diagnosed, tmp_path, recompress):
    copy = tmp_path / ("copy.nii" if recompress else "copy.nii.gz")
    shutil.copy(diagnosed.loc[0, "image"], copy)
    if recompress:
        copy.write_bytes(gzip.decompress(copy.read_bytes()))
    diagnosed.loc[9, ["image", "mask"]] = str(copy), diagnosed.loc[0, "mask"]
    with pytest.raises(CohortError, match=r"row 11: .*same image .* in row 2"):
        quick_train(diagnosed, tmp_path / "out", skip_bad=True)


def test_t5_one_lesion_with_two_labels_stops_the_run(diagnosed, tmp_path):
    twin = diagnosed.head(1).assign(
        case_id="twin", label={"benign": "malignant"}.get(diagnosed.loc[0, "label"], "benign")
    )
    with pytest.raises(CohortError, match="row 62: the same lesion has another label in row 2"):
        quick_train(pd.concat([diagnosed, twin]), tmp_path)


def test_t5_a_patients_outcome_must_agree_but_labels_may_differ():
    table = {"case_id": [1, 2, 3], "patient_id": "a", "image": __file__, "time": ["5", "5.0", "6"], "label": [0, 1, 1]}
    (problem,) = read_cohort(pd.DataFrame(table), needs_patients=True).problems
    assert problem.row == 4
    assert "row 2" in problem.message


def test_ids_that_differ_only_in_case_are_not_taken_for_two_patients():
    table = pd.DataFrame({"case_id": [1, 2], "patient_id": ["p1", "P1"], "image": __file__})
    assert "letter case" in read_cohort(table, needs_patients=True).problems[0].message


@pytest.mark.parametrize("cell", ["1.5 2 30 40", "1,5 2 30 40", "[1.5, 2, 30, 40]", "1.5,2,30,40", "1.5|2|30|40"])
def test_a_box_reads_however_it_is_written(cell):
    assert cohort_with(box=[cell]).cases[0].source.box_px == (1.5, 2, 30, 40)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"box": "1 2 3"}, "is not 'x0 y0 x1 y1'"),
        ({"box": "10 10 5 5"}, "low to high"),
        ({"x_mm": "1", "y_mm": "2"}, "needs all of"),
        ({"spacing": "0"}, "above zero"),
        ({"modality": "CAT"}, "not known"),
        ({"mask": ""}, "not marked"),
    ],
)
def test_a_bad_cell_fails_its_own_case(cells, message):
    assert message in cohort_with(**{name: [cell] for name, cell in cells.items()}).failures[0].detail


def test_a_typo_in_a_measurement_does_not_turn_it_into_categories():
    cohort = cohort_with(age=[*range(50, 58), "6O", "NA"], stage=["1", "2", "3", "4a", "4A"] * 2)
    assert set(read_variable(cohort, "stage", "").value_of_row.values()) == {"1", "2", "3", "4a"}
    assert read_variable(cohort, "age", "").is_numeric
    assert [failure.row for failure in cohort.failures] == [10]


def test_millimetres_and_pixels_do_not_mix(diagnosed, tmp_path):
    for name, values in zip(("image", "mask"), lopsided_ct(), strict=True):
        Image.fromarray(values[4].clip(0, 255).astype(np.uint8)).save(tmp_path / f"{name}.png")
        diagnosed.loc[0, name] = str(tmp_path / f"{name}.png")
    diagnosed.loc[0, "modality"] = ""
    with pytest.raises(CohortError, match=r"row 2: .*in pixels, but most give CT volumes in mm"):
        quick_train(diagnosed, tmp_path / "out")


def test_volumes_with_no_marked_lesion_are_not_trained_on(diagnosed, tmp_path):
    with pytest.raises(CohortError, match="--column mask=NAME"):
        quick_train(diagnosed.rename(columns={"mask": "outline"}), tmp_path)


def test_m1_check_measures_and_draws_every_case_and_points_out_outliers(diagnosed, tmp_path):
    affine = lps_affine((0.8, 0.8, 9.0))
    paths = [str(write_nifti(tmp_path / f"{n}.nii", values, affine)) for n, values in enumerate(lopsided_ct())]
    diagnosed.loc[0, ["image", "mask"]] = paths
    result = lesionary.check(diagnosed, out=tmp_path / "out", **QUIET)
    first = pd.read_csv(tmp_path / "out" / "cases.csv").iloc[0]
    assert (first["status"], first["size"], first["spacing_mm"], first["mask_voxels"]) == (
        "ok",
        "30 40 9",
        "0.8 0.8 9",
        156,
    )
    assert first["mask_volume_mm3"] == pytest.approx(156 * 0.8 * 0.8 * 9)
    assert "Unusual slice spacing: 9 mm" in first["outlier"]
    assert result.report_path.read_text(encoding="utf-8").count("data:image/jpeg") == 60


def test_check_can_be_repeated_in_its_folder_after_a_fix(diagnosed, tmp_path):
    assert len(lesionary.check(diagnosed.assign(mask="gone.nii").head(3), out=tmp_path, **QUIET).problems) == 3
    assert not lesionary.check(diagnosed.head(3), out=tmp_path, **QUIET).problems
    assert Path(tmp_path / "failures.csv").read_text().count("\n") == 1


def test_t2_rows_of_units_and_totals_are_no_cases_but_are_accounted_for():
    rows = [["", "", "years"], ["a", __file__, 61], ["b", "", 70], ["Total", "", 131]]
    cohort = read_cohort(pd.DataFrame(rows, columns=["patient_id", "image", "age"]), needs_patients=True)
    assert [case.patient_id for case in cohort.cases] == ["a"]
    assert {entry.row: entry.reason for entry in cohort.left_out} == {
        2: "totals or units",
        4: "failed",
        5: "totals or units",
    }


def test_v4_labels_from_ratings_can_be_mapped_but_do_not_fill_in_for_diagnoses():
    rated = cohort_with(ratings=["1|2", "3", "5"])
    assert labels_of(rated, label_map={"unsure": ""}, classes=["benign", "malignant"]) == ["benign", None, "malignant"]
    assert labels_of(cohort_with(ratings=["1", "5", "5"], label=["benign", "", "malignant"])) == [
        "benign",
        None,
        "malignant",
    ]


def test_t4_a_dash_is_a_class_only_beside_a_plus():
    assert labels_of(cohort_with(label=["-", "+", "++"])) == ["-", "+", "++"]
    assert labels_of(cohort_with(label=["-", "1", "+1"])) == [None, "1", "1"]


def test_a_column_with_a_standard_name_can_be_given_no_role(diagnosed, tmp_path):
    table = diagnosed.assign(segment=["S6", "S1", "S1"] * 20, split="")
    run = quick_train(table, tmp_path, method="size", columns={"segment": ""}, subgroups=["segment"])
    assert {"S1", "S6"} <= set(run.table("tables/subgroups.csv")["group"])


def test_a_stray_full_stop_makes_no_category_of_its_own():
    cohort = cohort_with(stage=["II", "ii.", "I", "n.o.s."])
    assert read_variable(cohort, "stage", "").values(cohort.cases).tolist() == ["ii", "ii", "i", "n.o.s."]


def test_a_blank_standard_column_does_not_hide_the_one_that_is_named_for_it():
    table = pd.DataFrame({"patient_id": [1, 2], "image": __file__, "split": "", "Set": ["train", "test"]})
    cohort = read_cohort(table, columns={"split": "Set"}, needs_patients=True)
    assert [case.cells["split"] for case in cohort.cases] == ["train", "test"]


def test_t4_numbers_sort_as_numbers_however_they_are_typed():
    assert read_labels(cohort_with(label=["1 000", "−1", "0,5", "-1"])).classes == ("-1", "0,5", "1 000")


def test_t5_na_in_one_of_a_patients_rows_is_no_conflict():
    table = {"case_id": [1, 2], "patient_id": "a", "image": __file__, "time": ["5", "NA"], "event": ["Dead", "dead."]}
    assert read_cohort(pd.DataFrame(table), needs_patients=True).problems == []


@pytest.mark.parametrize(
    ("cells", "rows"),
    [({"series_uid": ["1.2", "1.3"]}, [3]), ({"volume_index": 1}, [3]), ({"volume_index": [0, 1]}, [])],
)
def test_t5_two_lesions_of_one_scan_cannot_belong_to_two_patients(tmp_path, cells, rows):
    values = np.stack([lopsided_ct(seed)[0] for seed in (0, 1)])
    image = write_nifti(tmp_path / "i.nii", values if "volume_index" in cells else values[0], lps_affine((4, 4, 4)))
    table = {"patient_id": ["a", "b"], "image": str(image), "box": ["1 1 1 4 4 4", "20 30 1 25 36 4"], **cells}
    assert [problem.row for problem in lesionary.check(pd.DataFrame(table), **QUIET).problems] == rows


def test_a_long_run_of_rows_with_one_problem_shares_a_line():
    problems = [Problem("no scale.", row) for row in (*range(2, 22), 23, 24)]
    lines = ["t.csv has 22 problems:", "  rows 2 to 21: no scale.", "  row 23: no scale.", "  row 24: no scale."]
    assert str(CohortError("t.csv", problems)).splitlines() == lines


def test_missing_columns_list_the_present_ones_once_and_a_list_of_them_gets_advice():
    cohort = cohort_with(age=["61"], sex=["f"])
    for name in ("grade", "grade", "age,sex"):
        read_variable(cohort, name, "for the covariate")
    assert list(map(str, cohort.all_problems)) == [
        "there is no column 'grade' for the covariate. The columns are: patient_id, image, age, sex.",
        "there is no column 'age,sex' for the covariate. Repeat the option, once for each column.",
    ]


def test_an_image_or_a_folder_in_place_of_the_table_is_called_so(diagnosed, tmp_path):
    for path, kind in ((diagnosed["image"][0], "an image"), (tmp_path, "a folder")):
        with pytest.raises(lesionary.LesionaryError, match=f"is {kind}, not a table.*import dicom"):
            lesionary.check(path, **QUIET)


def test_a_slice_spacing_that_a_third_of_the_cohort_shares_is_not_unusual(tmp_path):
    rows = []
    for number, step_mm in enumerate([2.5] * 7 + [1.25] * 4 + [20]):
        affine, names = lps_affine((0.8, 0.8, step_mm)), (f"{number}.nii", f"{number}-mask.nii")
        image, mask = lopsided_ct()
        rows.append(
            [write_nifti(tmp_path / names[0], image + number, affine), write_nifti(tmp_path / names[1], mask, affine)]
        )
    outliers = lesionary.check(pd.DataFrame(rows, columns=["image", "mask"]), **QUIET).cases["outlier"]
    assert outliers.str.contains("slice spacing").tolist() == [False] * 11 + [True]
