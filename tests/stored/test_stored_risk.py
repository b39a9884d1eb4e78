from pathlib import Path

import pandas as pd
import pytest

import lesionary

FOLDERS = sorted(Path(__file__).parent.glob("format-*/risk"))


@pytest.mark.parametrize("method", ["auto", "three-stage"])
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.parent.name)
def test_a_stored_model_of_risk_predicts_what_it_did_when_it_was_saved(folder, method, tmp_path):
    then = pd.read_csv(folder / "expected.csv", index_col="method").loc[method].dropna()
    now = lesionary.predict(folder / "new.csv", model=folder / method, out=tmp_path, quiet=True).predictions
    assert now.loc[0, then.index].tolist() == pytest.approx(then.tolist(), abs=0.02)
