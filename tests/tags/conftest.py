import pytest
from builders import QUIET

import lesionary
from lesionary.phantoms.bodies import write_body_cohort


@pytest.fixture(scope="session")
def bodies(tmp_path_factory):
    """50 body phantoms of 40 patients, with tags and reports."""
    folder = tmp_path_factory.mktemp("bodies")
    table = write_body_cohort(folder, 40)
    return table.assign(image=f"{folder}/" + table["image"])


@pytest.fixture(scope="session")
def tag():
    def run(table, out, settings=None, verb=lesionary.train, **options):
        settings = {"encoder": "none"} | (settings or {})
        return verb(table, task="tag", out=out, settings=settings, **{"repeats": 1, "folds": 2, **QUIET, **options})

    return run


@pytest.fixture(scope="session")
def tagged(bodies, tag, tmp_path_factory):
    """A finished run on the first 32 patients."""
    out = tmp_path_factory.mktemp("tagged")
    return tag(bodies.head(40), out, covariates=["age"], subgroups=["age"], learning_curve=True)
