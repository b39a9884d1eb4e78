import pytest
from builders import QUIET

import lesionary
from lesionary.phantoms.tissue import write_tissue_cohort


@pytest.fixture(scope="session")
def annotated(tmp_path_factory):
    """Four generated slides with stroma, tumour and lymphocytes."""
    folder = tmp_path_factory.mktemp("slides")
    table = write_tissue_cohort(folder, 4)
    return table.assign(**{column: f"{folder}/" + table[column] for column in ("image", "annotations")})


@pytest.fixture(scope="session")
def textured(annotated, tmp_path_factory):
    """A run of the quick method on the first three."""
    out = tmp_path_factory.mktemp("textured")
    return lesionary.train(annotated.head(3), task="tissue", method="colour-texture", out=out, **QUIET)
