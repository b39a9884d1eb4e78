import subprocess
import sys

import pandas as pd
import pytest

import lesionary
from lesionary.errors import LesionaryError

REPORTS = """case_id;Report;tags
007;"  Jane Doe, seen 3 May: no
effusion. A <b>nodule</b> <5 mm, café. ";old
7;;
=1+1;- Possible cyst;
NA;Kein Nachweis einer Raumforderung.;
"""


@pytest.fixture
def reports(tmp_path):
    (tmp_path / "reports.csv").write_text(REPORTS, encoding="cp1252")
    return tmp_path / "reports.csv"


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_r3_t1_t2_t6_rows_keep_their_ids_and_unread_ones_are_flagged(reports, tmp_path):
    result = lesionary.mine(reports, out=tmp_path / "tags.csv", quiet=True)
    assert read(tmp_path / "tags.csv").drop(columns="Report").to_dict("list") == {
        "case_id": ["007", "7", "'=1+1", "NA"],
        "input_tags": ["old", "", "", ""],
        "tags": ["nodule", "", "", ""],
        "uncertain_tags": ["", "", "cyst", ""],
        "negated_tags": ["effusion", "", "", ""],
        "mining_problem": ["", "empty report", "", "not English"],
    }
    assert "(empty report): 1 row (3)" in str(result)


def test_r2_offsets_index_the_report_as_it_is_written_out(reports, tmp_path):
    lesionary.mine(reports, out=tmp_path / "tags.csv", quiet=True)
    written = read(tmp_path / "tags.csv").set_index("case_id")["Report"]
    mentions = read(tmp_path / "tags-mentions.csv")
    assert list(mentions["text"]) == ["effusion", "nodule", "5 mm", "cyst"]
    assert [written[one.case_id][int(one.start) : int(one.end)] for one in mentions.itertuples()] == list(
        mentions["text"]
    )


def test_r4_x1_the_command_shows_no_text_and_loads_no_heavy_library(reports, tmp_path):
    heavy = {"torch", "scipy", "sklearn", "SimpleITK", "pydicom", "matplotlib", "onnxruntime", "skimage"}
    code = (
        f"import atexit, sys, lesionary.cli as c; atexit.register(lambda: print({heavy} & set(sys.modules))); c.main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, "mine", reports, "-o", tmp_path / "tags.csv"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "set()")
    assert "Jane" not in done.stdout + done.stderr + (tmp_path / "tags-mentions.csv").read_text()
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"reports.csv", "tags.csv", "tags-mentions.csv"}


def test_t6_r4_only_the_page_that_is_asked_for_shows_the_text_and_literally(reports, tmp_path):
    result = lesionary.mine(reports, html=tmp_path / "page.html", quiet=True)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert '&lt;b&gt;<mark class="present" title="nodule: present">nodule</mark>&lt;/b&gt;' in page
    assert "Jane" in page
    assert "Jane" not in result._repr_html_() + repr(result)


def test_only_earlier_outputs_are_overwritten(reports, tmp_path):
    outputs = {"out": tmp_path / "tags.csv", "html": tmp_path / "tags.html", "quiet": True}
    lesionary.mine(reports, **outputs)
    lesionary.mine(pd.DataFrame({"report": ["A mass."]}), **outputs)
    assert list(read(tmp_path / "tags.csv")["tags"]) == ["mass"]
    with pytest.raises(LesionaryError, match="is an input"):
        lesionary.mine(tmp_path / "tags.csv", **outputs)
    for name in ("tags.html", "tags-mentions.csv", "tags.csv"):
        (tmp_path / name).write_text("report,tags\r\nmine,own\r\n")
        with pytest.raises(LesionaryError, match=f"{name} exists"):
            lesionary.mine(reports, **outputs)
        assert "mine,own" in (tmp_path / name).read_text()


def test_a_column_picks_each_row_s_bookmark():
    table = pd.DataFrame({"Text": ["Cyst BOOKMARK and nodule BOOKMARK"] * 3, "bookmark": [2, 1, None]})
    result = lesionary.mine(table, columns={"report": "Text"}, quiet=True)
    assert list(result.tags["tags"]) == ["nodule", "cyst", "cyst|nodule"]
    assert "several bookmarks" in result.notes[0]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"text": ["A mass."]}, {}, "no column 'report'. Its columns: text. Name yours with --column report=NAME"),
        ({"report": ["A mass."]}, {"columns": {"image": "x"}}, "--column takes report"),
        ({"report": []}, {}, "no rows"),
        ({"case_id": ["a"], "report": [""]}, {}, "must hold English reports"),
        ({"report": ["BOOKMARK"] * 2, "bookmark": ["x", "2"]}, {}, "(?s)row 2: its bookmark is 'x'.*row 3: .*no bookm"),
        ({"report": ["A mass."]}, {"relations": __file__}, "not a relation model"),
        ({"report": ["A mass."]}, {"html": "page"}, "--html takes"),
    ],
)
def test_bad_input_names_the_fix_and_writes_nothing(tmp_path, table, options, message):
    with pytest.raises(LesionaryError, match=message):
        lesionary.mine(pd.DataFrame(table), out=tmp_path / "tags.csv", quiet=True, **options)
    assert list(tmp_path.iterdir()) == []


def test_t6_negative_numbers_of_the_input_stay_numbers(tmp_path):
    table = pd.DataFrame({"report": ["Nodule."], "change": [-0.5], "sign": ["-ve"]})
    lesionary.mine(table, out=tmp_path / "tags.csv", quiet=True)
    assert "Nodule.,-0.5,'-ve," in (tmp_path / "tags.csv").read_text(encoding="utf-8")
