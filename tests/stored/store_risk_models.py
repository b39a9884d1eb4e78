"""Stores tiny models of risk in the current format. Run it once for each new format version."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import lesionary
from lesionary.engine.model import FORMAT_VERSION
from lesionary.phantoms import outcomes

if __name__ == "__main__":
    folder, rng = Path(__file__).parent / f"format-{FORMAT_VERSION}" / "risk", np.random.default_rng(0)
    folder.mkdir()  # Fails if it exists: what was stored with a release must stay as it is.
    outcomes.write_outcome_cohort(folder, 1, shape=(2, 3), seed=1, prefix="new").to_csv(folder / "new.csv", index=False)
    with tempfile.TemporaryDirectory() as name:
        scratch, tiles = Path(name), []
        outcomes.write_outcome_cohort(scratch, 30, shape=(3, 4)).to_csv(scratch / "cohort.csv", index=False)
        for number in range(60):
            tile = outcomes.draw_slide(np.array([[number % 3]]), rng)[96:-96, 96:-96]
            Image.fromarray(tile).save(path := scratch / f"{number}.png")
            tiles.append((f"t{number % 2}", str(path), outcomes.MPP, "tumor" if number % 3 else "stroma"))
        table = pd.DataFrame(tiles, columns=["patient_id", "image", "mpp", "label"])
        tissue = lesionary.train(table, task="tissue", method="colour-texture", validate=False, out=scratch / "tissue")
        methods = {
            "auto": {"covariates": ["grade", "age"], "horizon": 60, "settings": {"encoder": "none"}},
            "three-stage": {
                "tissue_model": tissue.model_path,
                "compartments": ["tumor", "stroma"],
                "settings": {"encoder": "none", "group": "ensemble", "classifier": "svm-rbf"},
            },
        }
        expected = []
        for method, options in methods.items():
            common = {"task": "risk", "method": method, "validate": False, "workers": 1}
            run = lesionary.train(scratch / "cohort.csv", out=scratch / method, **common, **options)
            shutil.copytree(run.model_path, folder / method)
            new = lesionary.predict(folder / "new.csv", model=run.model_path, out=scratch / f"new-{method}")
            expected.append(new.predictions.filter(["risk", "p_event"]).assign(method=method))
    pd.concat(expected).to_csv(folder / "expected.csv", index=False)
