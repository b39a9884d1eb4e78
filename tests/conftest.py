import os
from pathlib import Path

import pytest
from hypothesis import settings

import lesionary
from lesionary.phantoms.nodules import write_nodule_cohort

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps tests out of the user's cache, while pretrained weights stay where they are."""
    os.environ.setdefault(
        "HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "huggingface")
    )
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public cohorts are not beside the project")
    return folder


@pytest.fixture(scope="session")
def phantom_table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phantoms")
    table = write_nodule_cohort(folder, 50)
    return table.assign(image=f"{folder}/" + table["image"], mask=f"{folder}/" + table["mask"])


@pytest.fixture
def rated(phantom_table):
    """60 nodule phantoms of 50 patients, with ratings and no label."""
    return phantom_table.drop(columns="diagnosis")


@pytest.fixture
def diagnosed(phantom_table):
    """The same phantoms, labelled benign or malignant."""
    return phantom_table.drop(columns="ratings").rename(columns={"diagnosis": "label"})


@pytest.fixture(scope="session")
def trained(phantom_table, tmp_path_factory):
    """A finished classify run on the first 40 patients."""
    table = phantom_table.drop(columns="ratings").rename(columns={"diagnosis": "label"}).head(48)
    out = tmp_path_factory.mktemp("trained")
    settings = {"encoder": "none", "trees": 20}
    return lesionary.train(table, task="classify", out=out, repeats=2, settings=settings, workers=1, quiet=True)
