"""Stores tiny models of the tasks other than classify on lesions and triage, with what each says of a new phantom.

What is stored already stays as it is. Run it for a new format version, or after adding to `MODELS`.
"""

import shutil
import tempfile
from pathlib import Path

import lesionary
from lesionary.engine.model import FORMAT_VERSION
from lesionary.phantoms.bodies import write_body_cohort
from lesionary.phantoms.glomeruli import write_biopsy_cohort
from lesionary.phantoms.outcomes import write_outcome_cohort
from lesionary.phantoms.tissue import write_tissue_cohort

COHORTS = {
    "bodies": (write_body_cohort, 16),
    "tissue": (write_tissue_cohort, 2),
    "biopsies": (write_biopsy_cohort, 6),
    "outcomes": (write_outcome_cohort, 24),
}
NONE = {"encoder": "none"}
MODELS = {
    "tag-auto": ("bodies", {"task": "tag", "settings": NONE}),
    "tissue-auto": ("tissue", {"task": "tissue", "settings": NONE | {"steps": 60, "normalise": True}}),
    "tissue-colour-texture": ("tissue", {"task": "tissue", "method": "colour-texture"}),
    "detect-auto": ("biopsies", {"task": "detect", "settings": NONE | {"steps": 100, "learning_rate": 0.01, "object_px": 24}}),
    "risk-auto": ("outcomes", {"task": "risk", "settings": NONE, "covariates": ["age", "grade"], "horizon": 40}),
    "classify-slides": ("outcomes", {"task": "classify", "settings": NONE, "columns": {"label": "event"}}),
}

if __name__ == "__main__":
    for name, (images, options) in MODELS.items():
        folder = Path(__file__).parent / f"format-{FORMAT_VERSION}" / images
        if (folder / name).exists():
            continue
        write_cohort, patient_count = COHORTS[images]
        if not folder.exists():
            folder.mkdir()
            write_cohort(folder, 1, seed=1, prefix="new").head(1).to_csv(folder / "new.csv", index=False)
        with tempfile.TemporaryDirectory() as scratch:
            write_cohort(Path(scratch), patient_count).to_csv(table := Path(scratch, "cohort.csv"), index=False)
            run = lesionary.train(table, validate=False, out=Path(scratch, "run"), workers=1, **options)
            new = lesionary.predict(folder / "new.csv", model=run.model_path, out=Path(scratch, "new"), workers=1)
            shutil.copytree(run.model_path, folder / name / "model")
            shutil.copy(new.folder / "predictions.csv", folder / name / "expected.csv")
