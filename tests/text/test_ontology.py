import pandas as pd
import pytest

from lesionary.errors import CohortError, LesionaryError
from lesionary.ontology.reading import read_ontology
from lesionary.ontology.terms import Ontology

TABLE = """term,kind,synonyms,parents,excludes
chest,body part,,,abdomen
abdomen,body part,,,
upper abdomen,body part,,abdomen,
kidney,body part,renal,upper abdomen,
left kidney,body part,left renal,kidney|abdomen,
lung,body part,pulmonary,chest,
nodule,type,,,
"""


def read(tmp_path, text, name="terms.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_ontology(tmp_path / name)


def test_v5_synonyms_merge_and_parents_are_added(tmp_path):
    ontology, _ = read(tmp_path, TABLE)
    assert ontology.resolve(["Left  Renal", "left kidney"]) == {"left kidney"}
    assert ontology.with_ancestors(["left kidney"]) == {"left kidney", "kidney", "upper abdomen", "abdomen"}


def test_v5_unknown_tags_stop_and_are_all_named(tmp_path):
    with pytest.raises(LesionaryError, match="'spleen', 'lungg'"):
        read(tmp_path, TABLE)[0].resolve(["spleen", "lung", "lungg"])


@pytest.mark.parametrize(("rows", "cycle"), [("a,b\nb,c\nc,a", "a > b > c > a"), ("a,A", "a > a")])
def test_v5_cycles_stop_with_their_path(tmp_path, rows, cycle):
    with pytest.raises(CohortError, match=rf"(?s)terms.csv.*row 2: .*{cycle}"):
        read(tmp_path, f"term,parents\n{rows}")


def test_v5_exclusion_is_inherited_on_both_sides_and_silence_excludes_nothing(tmp_path):
    ontology, _ = read(tmp_path, TABLE)
    assert ontology.excluded_by(["left kidney"]) == {"chest", "lung"}
    assert ontology.excluded_by(["lung"]) == {"abdomen", "upper abdomen", "kidney", "left kidney"}
    assert ontology.excluded_by(["nodule"]) == set()


def test_v5_a_positive_is_never_a_reliable_negative(tmp_path):
    assert read(tmp_path, TABLE)[0].excluded_by(["lung", "kidney", "kidney"]) == {"left kidney"}


def test_v5_restriction_keeps_relations_through_dropped_terms_and_survives_saving(tmp_path):
    restricted = read(tmp_path, TABLE)[0].restricted_to(["left kidney", "upper abdomen", "lung"])
    loaded = Ontology.from_bytes(restricted.to_bytes())
    assert loaded.ancestors("left kidney") == {"upper abdomen"}
    assert loaded.excluded_by(["lung"]) == {"left kidney", "upper abdomen"}
    assert [term.kind for term in loaded.terms] == ["body part"] * 3


def test_every_repair_is_reported(tmp_path):
    extra = "Lung,,lungs,,\nhilum,organ,,chest|thorax,chest\ncyst,type,,lesion,\nmass,type,,lesion,\n"
    ontology, notes = read(tmp_path, TABLE + extra)
    assert [note.removeprefix("terms.csv: ") for note in notes] == [
        "Left out kinds other than body part, type and attribute: organ.",
        "Merged the rows of 1 repeated term: lung.",
        "Added, for want of a row, 1 parent: lesion.",
        "Dropped, for want of a row, 1 name: thorax.",
        "Completed the ancestors of 2 terms: kidney, left kidney.",
        "Mirrored 2 one-sided exclusions: chest / abdomen, hilum / chest.",
        "Ignored the exclusion of itself or an ancestor by 1 term: hilum.",
    ]
    assert ontology.by_name["lung"].synonyms == ("pulmonary", "lungs")
    assert ontology.excluded_by(["hilum"]).isdisjoint({"hilum", "chest"})
    assert "hilum" not in ontology.excluded_by(["chest"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", "\ufeff# Mine\r\nnodule\r\n\r\n mass | tumour\r\n"),
        ("list.csv", "nodule\nmass|tumour\n"),
        ("table.csv", "My terms\n\nTerm;Synonyms\nnodule;\nmass;tumour\n"),
        ("excel.txt", "term\tsynonyms\nnodule\t\nmass\ttumour\n"),
    ],
)
def test_t2_lists_and_tables_load_alike(tmp_path, name, text):
    ontology, notes = read(tmp_path, text, name)
    assert ([(term.name, term.synonyms) for term in ontology.terms], notes) == (
        [("nodule", ()), ("mass", ("tumour",))],
        [],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("word,meaning\na,b", "no column 'term'"),
        ("term,synonyms\n", "has no terms"),
        ("", "is empty"),
        ("term,synonyms\na,\n,b", "row 3: its 'term' is blank"),
        ("term,parents\n" + "".join(f"t{n},t{n + 1}\n" for n in range(150)), "limit of 100 levels"),
    ],
)
def test_bad_ontologies_name_the_cause(tmp_path, text, message):
    with pytest.raises(LesionaryError, match=message):
        read(tmp_path, text)


def test_the_built_in_ontology_needs_no_repair_but_mirroring():
    from lesionary.ontology.reading import _DEFAULT

    ontology, notes = read_ontology(_DEFAULT)
    assert [note for note in notes if "Mirrored" not in note] == []
    assert all(term.kind for term in ontology.terms)
    assert "liver" in ontology.excluded_by(["lingula"])


def test_v5_trap_one_step_expansion_on_the_published_file(shared_data):
    path = shared_data / "deeplesion/lesion_ontology_181022.xlsx"
    ontology, notes = read_ontology(path)
    assert set(pd.read_excel(path)["term"]) <= set(ontology.by_name)
    assert "upper abdomen" in ontology.ancestors("left kidney")
    assert any("26 terms" in note for note in notes)
    excluded = {name: ontology.excluded_by([name]) for name in ontology.by_name}
    for name in ontology.by_name:
        lineage = ontology.with_ancestors([name])
        assert ontology.with_ancestors(lineage) == lineage
        assert excluded[name].isdisjoint(lineage)
        assert all(name in excluded[other] for other in excluded[name])


def test_t2_na_is_no_term_and_odd_spaces_are_plain(tmp_path):
    ontology, notes = read(tmp_path, "term,kind,synonyms,parents\nliver\xa0cyst,NA,NA,NA\nmass,type,-,NA\n")
    assert ([(term.name, term.synonyms, term.parents) for term in ontology.terms], notes) == (
        [("liver cyst", (), ()), ("mass", (), ())],
        [],
    )
    assert list(read(tmp_path, "liver\xa0cyst\u200b\n", "list.txt")[0].by_name) == ["liver cyst"]


def test_synonyms_that_were_separated_by_semicolons_are_pointed_out(tmp_path):
    assert "only '|' separates them: 'tumour; growth'" in read(tmp_path, "term,synonyms\nmass,tumour; growth\n")[1][0]
