import shutil
from pathlib import Path

import numpy as np
import pytest
from builders import QUIET, command

import lesionary
from lesionary.tasks.similar.index import Index

STORED = Path(__file__).parents[1] / "stored" / "format-1"


def similar(table, run, out, **options):
    return lesionary.similar(table, model=run.model_path, out=out, **QUIET, **options)


def test_new_lesions_get_five_neighbours_from_their_own_part_of_the_body(tagged, bodies, tmp_path):
    found = similar(bodies.tail(10).drop(columns=["tags", "report"]), tagged, tmp_path).similar
    assert list(found.columns[:4]) == ["case_id", "rank", "similar_case_id", "distance"]
    assert found["rank"].tolist() == [1, 2, 3, 4, 5] * 10
    assert all(own.is_monotonic_increasing for _, own in found.groupby("case_id")["distance"])
    in_lung = bodies.set_index("case_id")["tags"].str.contains("lung")
    assert in_lung[found["case_id"]].tolist() == in_lung[found["similar_case_id"]].tolist()


def test_embeddings_have_length_1(tagged, trained):
    for run in (tagged, trained):
        assert np.linalg.norm(Index.load(run.model_path, None).embeddings, axis=1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("known_by", ["id", "image", "image alone"])
def test_no_neighbour_is_of_the_cases_own_patient(tagged, bodies, tmp_path, known_by):
    own = bodies[bodies["patient_id"] == "phantom-004"].head(1)
    table = {
        "id": bodies.tail(1).assign(patient_id="PHANTOM-004"),
        "image": own.assign(patient_id="renamed", case_id="renamed"),
        "image alone": own.drop(columns=["patient_id", "case_id"]),
    }[known_by]
    run = similar(table, tagged, tmp_path, count=40)
    assert len(run.similar) == 38 and "phantom-004" not in set(run.similar["similar_patient_id"])
    assert "fewer than 40" in run.verdict


def test_report_text_is_shown_only_when_asked(tagged, bodies, tmp_path):
    bodies.tail(2).to_csv(tmp_path / "new.csv", index=False)
    done = command(
        "similar", tmp_path / "new.csv", "--model", tagged.model_path, "-o", tmp_path / "a", "--show-reports"
    )
    assert done.returncode == 0, done.stderr
    similar(bodies.tail(2), tagged, tmp_path / "b")
    for name in ("report.html", "similar.csv"):
        assert [b"No pleural effusion" in (tmp_path / run / name).read_bytes() for run in "ab"] == [True, False]


def test_the_model_holds_nothing_of_patients_and_its_index_can_be_kept_elsewhere(tagged, bodies, tmp_path):
    shared = shutil.copytree(tagged.model_path, tmp_path / "shared")
    content = b"".join(path.read_bytes() for path in shared.iterdir())
    assert not any(mark in content for mark in (b"phantom-0", b"JFIF", b"No pleural effusion"))
    with pytest.raises(lesionary.LesionaryError, match="give --index"):
        lesionary.similar(bodies.tail(1), model=shared, out=tmp_path / "run", **QUIET)
    run = lesionary.similar(bodies.tail(1), model=shared, index=tagged.folder / "index", out=tmp_path / "run", **QUIET)
    assert len(run.similar) == 5


def test_another_models_index_a_damaged_one_and_an_older_model_are_refused(tagged, trained, bodies, tmp_path):
    with pytest.raises(lesionary.LesionaryError, match="belongs to another model"):
        similar(bodies, tagged, tmp_path / "run", index=trained.folder)
    damaged = shutil.copytree(tagged.folder / "index", tmp_path / "index")
    (damaged / "lesions.safetensors").write_bytes(b"cut short")
    with pytest.raises(lesionary.LesionaryError, match="damaged"):
        similar(bodies, tagged, tmp_path / "run", index=damaged)
    with pytest.raises(lesionary.LesionaryError, match="train it again"):
        lesionary.similar(STORED / "new.csv", model=STORED / "auto/model", out=tmp_path / "run", **QUIET)


def test_a_classifiers_neighbours_mostly_share_the_label(trained, diagnosed, tmp_path):
    found = similar(diagnosed.tail(12), trained, tmp_path).similar
    labels = diagnosed.set_index("case_id")["label"]
    assert found["similar_label"].tolist() == labels[found["similar_case_id"]].tolist()
    assert (labels[found["case_id"]].to_numpy() == found["similar_label"]).mean() > 0.65
