import os
import stat

import pytest
from builders import lopsided_ct, quick_train, write_nifti
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

import lesionary
from lesionary import LesionaryError
from lesionary.learners.forest import Forest
from lesionary.store.cache import Cache
from lesionary.store.files import atomic_folder, safe_file_name
from lesionary.tasks.classes.report import paper


def test_the_cache_is_private_checksummed_and_drops_the_longest_unused(tmp_path):
    (tmp_path / "mine.txt").write_text("the user's")
    cache = Cache.open(tmp_path)
    assert os.name == "nt" or stat.S_IMODE(cache.folder.stat().st_mode) == 0o700
    for age, key in enumerate(["aa1", "bb2", "cc3"]):
        cache.write(key, bytes(68))
        os.utime(cache.folder / key[:2] / key, (age, age))
    assert cache.read("aa1") == bytes(68)
    assert cache.trim(200) == 100
    assert [cache.read(key) is not None for key in ("aa1", "bb2", "cc3")] == [True, False, True]
    (cache.folder / "cc" / "cc3").write_bytes(bytes(100))
    assert cache.read("cc3") is None
    cache.trim(0)
    assert (cache.size_bytes(), (tmp_path / "mine.txt").exists()) == (0, True)


def test_a_corrected_mask_is_read_again(tmp_path):
    hu, mask = lopsided_ct()
    write_nifti(tmp_path / "i.nii", hu)
    (tmp_path / "t.csv").write_text("image,mask\ni.nii,m.nii\n")
    voxels = []
    for version in (mask, mask * (hu > 100)):
        write_nifti(tmp_path / "m.nii", version)
        voxels.append(lesionary.check(tmp_path / "t.csv", quiet=True).cases["mask_voxels"][0])
    assert voxels == [156, (mask * (hu > 100)).sum()]


def test_a_folder_appears_whole_or_not_at_all_and_spares_foreign_files(tmp_path):
    with pytest.raises(KeyboardInterrupt), atomic_folder(tmp_path / "model") as partial:
        (partial / "half").touch()
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
    for name in ("notes.txt", "model.json"):
        with atomic_folder(tmp_path / "model") as partial:
            (partial / name).touch()
    assert {path.name for path in tmp_path.rglob("*")} == {"model", "notes.txt", "model.json"}


@given(st.lists(st.text("aN1./\\:é ~_") | st.sampled_from(["CON", "nul.txt", "x" * 300]), unique_by=str.casefold))
def test_file_names_are_safe_and_distinct(ids):
    names = [safe_file_name(one) for one in ids if one]
    assert len({name.lower() for name in names}) == len(names)
    for name in names:
        assert len(name) < 120 and not set(name) & set('/\\:*?"<>| ') and name.strip(".") == name
        assert name.split(".")[0].upper() not in ("CON", "NUL")


def test_an_interrupted_run_resumes_without_fitting_again(diagnosed, tmp_path, monkeypatch):
    whole = quick_train(diagnosed, tmp_path / "whole", cache=tmp_path / "other")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(paper, "cohort_section", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        quick_train(diagnosed, tmp_path / "run", cache=tmp_path / "cache")
    with pytest.raises(LesionaryError, match="has not finished"):
        lesionary.open_run(tmp_path / "run")
    monkeypatch.setattr(Forest, "fit", None)
    resumed = quick_train(diagnosed, tmp_path / "run", cache=tmp_path / "cache")
    assert resumed.predictions.equals(whole.predictions)


def test_a_folder_belongs_to_one_run(diagnosed, tmp_path):
    first = quick_train(diagnosed, tmp_path, method="size").predictions
    with pytest.raises(LesionaryError, match="other settings: seed"):
        quick_train(diagnosed, tmp_path, method="size", seed=1)
    with pytest.raises(LesionaryError, match="have changed"):
        quick_train(diagnosed[1:], tmp_path, method="size")
    with FileLock(tmp_path / ".lesionary.lock"), pytest.raises(LesionaryError, match="Another lesionary command"):
        quick_train(diagnosed, tmp_path, method="size")
    (tmp_path / "predictions.csv").unlink()
    assert quick_train(diagnosed, tmp_path, method="size").predictions.equals(first)


def test_someone_elses_files_are_never_overwritten(diagnosed, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(LesionaryError, match=r"already holds report\.html"):
        quick_train(diagnosed, tmp_path, method="size")
    assert (tmp_path / "report.html").read_text() == "mine"


def test_running_again_keeps_a_file_that_the_user_has_edited(diagnosed, tmp_path):
    quick_train(diagnosed, tmp_path, method="size")
    (tmp_path / "methods.txt").write_text("my wording")
    quick_train(diagnosed, tmp_path, method="size")
    assert [path.read_text() for path in tmp_path.glob("methods.txt.edited-*")] == ["my wording"]


def test_a_run_refused_midway_gives_way_to_its_correction(rated, tmp_path):
    with pytest.raises(LesionaryError, match="no room"):
        quick_train(rated, tmp_path, "triage", method="size", settings={"rule": "udm-cs-ca", "gamma_upper": 10})
    assert quick_train(rated, tmp_path, "triage", method="size", settings={"rule": "udm-cs-ca"}).model_path.exists()
