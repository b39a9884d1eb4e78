"""Stores tiny models of `tissue` and of `classify` on slides. Run it once for each new format version."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

import lesionary
from lesionary.engine.model import FORMAT_VERSION
from lesionary.phantoms.slides import write_slide
from lesionary.phantoms.tissue import tissue_phantom, write_tissue_cohort

MODELS = {
    "network": {"task": "tissue", "settings": {"encoder": "none", "steps": 60, "normalise": True, "int8": True}},
    "colour-texture": {"task": "tissue", "method": "colour-texture"},
    "classify": {"task": "classify", "settings": {"encoder": "none"}},
}

if __name__ == "__main__":
    folder = Path(__file__).parent / f"format-{FORMAT_VERSION}" / "slides"
    folder.mkdir()  # Fails if it exists: what was stored with a release must stay as it is.
    write_slide(folder / "new.tiff", tissue_phantom(np.random.default_rng(1), (480, 384))[0], 1.0)
    with tempfile.TemporaryDirectory() as scratch:
        table = write_tissue_cohort(Path(scratch), 6).assign(label=["benign", "malignant"] * 3)
        table.to_csv(cohort := Path(scratch, "cohort.csv"), index=False)
        for name, options in MODELS.items():
            run = lesionary.train(cohort, validate=False, out=Path(scratch, name), workers=1, **options)
            new = lesionary.predict(folder / "new.tiff", model=run.model_path, out=Path(scratch, f"new-{name}"))
            shutil.copytree(run.model_path, folder / name / "model")
            new.predictions.filter(regex="^(p|area)_").to_csv(folder / name / "expected.csv", index=False)
