"""Stores a tiny detector of generated phantoms in the current format. Run it once for each new format version."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import lesionary
from lesionary.engine.model import FORMAT_VERSION
from lesionary.phantoms.glomeruli import MPP, biopsy_phantom, write_biopsy_cohort

if __name__ == "__main__":
    folder = Path(__file__).parent / f"format-{FORMAT_VERSION}" / "detect"
    folder.mkdir()  # Fails if it exists: what was stored with a release must stay as it is.
    Image.fromarray(biopsy_phantom("PAS", np.random.default_rng(1))[0][60:280, 60:560]).save(folder / "new.png")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_biopsy_cohort(scratch, 8).to_csv(scratch / "cohort.csv", index=False)
        settings = {"encoder": "none", "steps": 120, "learning_rate": 0.01, "object_px": 24}
        run = lesionary.train(
            scratch / "cohort.csv", task="detect", out=scratch / "run", validate=False, settings=settings
        )
        shutil.copytree(run.model_path, folder / "model")
        lesionary.predict([folder / "new.png"], cells={"mpp": str(MPP)}, model=run.model_path, out=scratch / "new")
        found = lesionary.open_run(scratch / "new").table("detections.csv")
    found.drop(columns="case_id").to_csv(folder / "expected.csv", index=False)
