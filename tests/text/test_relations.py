"""The relation network, on generated sentences."""

import random
import subprocess
import sys

import pandas as pd
import pytest

import lesionary
from lesionary.errors import CohortError

SITES = ["liver", "lung", "kidney", "spleen", "pelvic", "adrenal"]
TYPES = ["cyst", "nodule", "mass", "metastasis", "abscess", "hemangioma"]
CLAUSES = ["{site} {type} {mark}", "a {type} in the {site} {mark}", "{site} {type} {mark} measuring 9 mm"]
# A hedge that the rules do not know, so that only learning can explain a right answer.
HEDGED = "{site} lesion {mark} masquerading as {type}"


def generated_rows(count, rng):
    rows = []
    for _ in range(count):
        forms, target = [rng.choice([*CLAUSES, HEDGED]) for _ in range(2)], rng.randrange(2)
        lesions = list(zip(forms, rng.sample(SITES, 2), rng.sample(TYPES, 2), strict=True))
        clauses = [form.format(site=site, type=kind, mark="BOOKMARK") for form, site, kind in lesions]
        sentence = rng.choice(["", "There is ", "Stable "]) + rng.choice([" and ", "; ", ", and "]).join(clauses)
        for index, (form, site, kind) in enumerate(lesions):
            for term, own in [(site, "relevant"), (kind, "uncertain" if form == HEDGED else "relevant")]:
                rows.append((sentence, term, own if index == target else "irrelevant", target + 1))
    return pd.DataFrame(rows, columns=["sentence", "term", "relation", "bookmark"])


@pytest.fixture(scope="module")
def trained_relations(tmp_path_factory):
    out = tmp_path_factory.mktemp("relations") / "relations.model"
    return lesionary.train_relations(generated_rows(120, random.Random(0)), out=out, quiet=True)


def test_the_network_learns_what_the_rules_do_not_know(trained_relations):
    scores = trained_relations.scores.set_index("relation")
    assert scores["network_f1"].min() > 0.9
    assert (scores.loc["irrelevant", "rules_f1"], scores.loc["uncertain", "rules_f1"]) == (1, 0)


def test_r4_the_model_holds_no_word_of_the_sentences(trained_relations):
    assert b"masquerading" not in trained_relations.model_path.read_bytes()


def test_x1_trap_the_network_keeps_labels_with_their_bookmark_without_torch(trained_relations, tmp_path):
    text = "Thyroid lesion BOOKMARK masquerading as stone and rib fracture BOOKMARK. No effusion."
    pd.DataFrame({"report": text, "bookmark": [1, 2]}).to_csv(tmp_path / "in.csv", index=False)
    code = "import sys; sys.modules['torch'] = None; import lesionary.cli as c; c.main()"
    options = ["-o", tmp_path / "out.csv", "--relations", trained_relations.model_path, "-q"]
    subprocess.run([sys.executable, "-c", code, "mine", tmp_path / "in.csv", *options], check=True)
    assert pd.read_csv(tmp_path / "out.csv", keep_default_na=False)[["tags", "uncertain_tags"]].to_numpy().tolist() == [
        ["neck|thyroid", "stone"],
        ["bone|chest|chest wall|fracture|rib", ""],
    ]


def test_bad_rows_are_all_named(tmp_path):
    rows = generated_rows(3, random.Random(0)).astype(object)
    rows.loc[0, "relation"], rows.loc[1, "term"], rows.loc[2, "bookmark"] = "yes", "polyp", ""
    with pytest.raises(CohortError) as raised:
        lesionary.train_relations(rows, out=tmp_path / "model")
    assert [problem.row for problem in raised.value.problems] == [2, 3, 4]
    with pytest.raises(CohortError, match="at least 30"):
        lesionary.train_relations(rows, out=tmp_path / "model", skip_bad=True)
