import csv
import io
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lesionary import LesionaryError
from lesionary.tables import sheets
from lesionary.tables.cells import NumberColumn
from lesionary.tables.reading import read_table
from lesionary.tables.writing import csv_text, escape_formula, unescape_formula

EXPECTED = ("patient_id", "image", "age")
PLAIN = "patient_id,image,age\nMüller,a.nii,3.5\n007,b.nii,61\n"


def read(path, **options):
    table = read_table(path, expected=EXPECTED, **options)
    patient, image, age = map(table.find, EXPECTED)
    ages = table.numbers(row.cells[age] for row in table.rows)
    return [(row.cells[patient], row.cells[image], ages.read(row.cells[age])) for row in table.rows]


def save_workbook(path, **rows_of_sheet):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in rows_of_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return workbook


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("cp1252"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace(",", ";").replace("3.5", "3,5").replace("\n", "\r\n").encode("cp1252"),
        ("sep=;\n" + PLAIN.replace(",", ";")).encode(),
        PLAIN.replace("3.5", '"3,5"').encode(),
        PLAIN.replace("patient_id,image,age", " Patient ID , IMAGE,Age ").encode(),
        ("Nodule study, 2024\n,,\n" + PLAIN + ",,\n\n").encode(),
        PLAIN.replace("\n", "\r").encode(),
        PLAIN.replace("\n", ",,\n").encode(),
        PLAIN.replace("ü", "u\u0308").encode(),
    ],
)
def test_t2_a_table_as_people_save_it_equals_its_plain_twin(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    assert read(tmp_path / "t.csv") == [("Müller", "a.nii", 3.5), ("007", "b.nii", 61)]


def test_t2_the_sheet_with_the_cohort_is_found_noted_and_can_be_chosen(tmp_path):
    path = tmp_path / "t.xlsx"
    save_workbook(
        path,
        Notes=[["Read me"]],
        Main=[["Title"], [], EXPECTED, ["a", "a.nii", 1]],
        Later=[EXPECTED, ["b", "b.nii", 2]],
    )
    table = read_table(path, expected=EXPECTED)
    assert [row.number for row in table.rows] == [4]
    assert "'Main'" in table.notes[0]
    assert read(path, sheet="later") == [("b", "b.nii", 2)]
    with pytest.raises(LesionaryError, match="Notes, Main, Later"):
        read(path, sheet="Other")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("patient_id,image,Patient ID\na,b,c\n", "more than once.*patient_id, image, Patient ID"),
        ("patient_id,image,age\na,b,3,5\n", "row 2: it has 4 cells"),
        ('patient_id,image,age\na,"b,1\nc,d,2\ne,f,3\n', "row 2: a quotation mark is left open"),
        ('patient_id,image,age\na,",1\nc,d,2\ne,",3\n', "row 2: a quotation mark is left open"),
        ('patient_id\timage\na\t"x"y\nb\t"one, two\nc\tthree\n', "row 3: a quotation mark is left open"),
        ('patient_id,image\na,"one\nb,two\nc,"three"\n', "row 2: a quotation mark is left open"),
        ("\n\n", "is empty"),
    ],
)
def test_t2_a_broken_table_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(LesionaryError, match=message):
        read(tmp_path / "t.csv")


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.xls", "t.csv"])
def test_a_file_that_is_no_table_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x00\x01\x02 not a table")
    with pytest.raises(LesionaryError, match="Save it"):
        read(tmp_path / name)


def test_a_table_past_the_row_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_ROWS", 2)
    (tmp_path / "t.csv").write_text(PLAIN, encoding="utf-8")
    with pytest.raises(LesionaryError, match="past the limit"):
        read(tmp_path / "t.csv")


def test_t1_spreadsheet_numbers_read_as_they_are_shown(tmp_path):
    workbook = save_workbook(tmp_path / "t.xlsx", One=[EXPECTED, [7, "a", 1], [7, "b", 1], [12.0, "c", 1]])
    workbook["One"]["A3"].number_format = "000"
    workbook.save(tmp_path / "t.xlsx")
    assert [row[0] for row in read(tmp_path / "t.xlsx")] == ["7", "007", "12"]


def test_t1_parquet_keeps_a_long_id_beside_a_blank(tmp_path):
    ids = pd.array([1234567890123456789, None], "Int64")
    pd.DataFrame({"patient_id": ids, "image": ["a", "b"], "age": [1, 2]}).to_parquet(tmp_path / "t.parquet")
    assert [row[0] for row in read(tmp_path / "t.parquet")] == ["1234567890123456789", ""]


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234,5", "1 200", "−0,5"], [1234.5, 1200, -0.5]),
        (["1.234", "7"], [1.234, 7]),
        (["0,703", "1e-3"], [0.703, 0.001]),
    ],
)
def test_a_column_settles_its_decimal_mark(texts, values):
    assert list(map(NumberColumn(texts).read, texts)) == values


@pytest.mark.parametrize("texts", [["1,234", "7"], ["1.234", "2,5"]])
def test_an_ambiguous_number_is_not_guessed(texts):
    with pytest.raises(ValueError, match=r"could mean"):
        NumberColumn(texts).read(texts[0])


def test_t6_formulas_are_written_as_text_and_numbers_as_numbers(tmp_path):
    ids = ["=1+1", "+a", "-b", "@c", "'=d", "plain"]
    text = csv_text(pd.DataFrame({"patient_id": ids, "image": "a", "=age": -0.5}))
    header, *rows = csv.reader(io.StringIO(text))
    assert header[2] == "'=age"
    assert [row[0] for row in rows] == ["'=1+1", "'+a", "'-b", "'@c", "''=d", "plain"]
    assert {row[2] for row in rows} == {"-0.5"}
    (tmp_path / "t.csv").write_text(text, newline="")
    assert [row.cells["patient_id"] for row in read_table(tmp_path / "t.csv", expected=EXPECTED).rows] == ids


@given(st.text("'=+-@\t\ra1"))
def test_t6_escaping_is_safe_and_reversible(text):
    assert not escape_formula(text).startswith(tuple("=+-@\t\r"))
    assert unescape_formula(escape_formula(text)) == text


def test_a_very_long_cell_is_read_whole(tmp_path):
    (tmp_path / "t.csv").write_text(f"patient_id,image,age\n{'a' * 200_000},b,1\n")
    assert len(read(tmp_path / "t.csv")[0][0]) == 200_000


def test_t2_a_workbooks_carriage_returns_are_line_breaks(tmp_path):
    save_workbook(tmp_path / "t.xlsx", One=[EXPECTED, ["a_x000D_\n", "one_x000D_\ntwo", 1]])
    assert read(tmp_path / "t.xlsx") == [("a", "one\r\ntwo", 1)]


def test_a_workbook_with_a_damaged_sheet_is_refused(tmp_path):
    save_workbook(tmp_path / "whole.xlsx", One=[EXPECTED, ["a", "b", 1]])
    with zipfile.ZipFile(tmp_path / "whole.xlsx") as whole, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[: -150 if name.endswith("sheet1.xml") else None])
    with pytest.raises(LesionaryError, match="is damaged"):
        read(tmp_path / "t.xlsx")


def test_a_table_that_another_program_has_locked_is_refused(tmp_path, monkeypatch):
    def locked(_):
        raise PermissionError(13, "Permission denied")

    (tmp_path / "t.csv").touch()
    monkeypatch.setattr(Path, "read_bytes", locked)
    with pytest.raises(LesionaryError, match="open in another program"):
        read(tmp_path / "t.csv")


def test_a_sentence_full_of_commas_is_not_taken_for_an_unknown_header(tmp_path):
    lines = ["line\tsentence", "1\tNo cough.", "2\tNo fever, pain, rash, nausea, or edema.", "3\tA mass.", "4\tWell."]
    (tmp_path / "t.tsv").write_text("\n".join(lines))
    table = read_table(tmp_path / "t.tsv", expected=["report"])
    assert (table.columns, len(table.rows)) == (["line", "sentence"], 4)
