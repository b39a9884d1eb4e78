"""Stores tiny models of generated phantoms in the current format. Run it once for each new format version."""

import shutil
import tempfile
from pathlib import Path

import pandas as pd
import torch
import transformers

import lesionary
from lesionary.engine.model import FORMAT_VERSION
from lesionary.phantoms.bodies import write_body_cohort
from lesionary.phantoms.nodules import write_nodule_cohort


def tiny_encoder(scratch):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], layer_type="basic")
    transformers.ResNetModel(config).save_pretrained(scratch / "encoder")
    return {"encoder": "tiny/resnet", "weights": scratch / "encoder"}


def store_classes(folder):
    folder.mkdir()  # Fails if it exists: what was stored with a release must stay as it is.
    write_nodule_cohort(folder, 1, seed=1, prefix="new").to_csv(folder / "new.csv", index=False)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_nodule_cohort(scratch, 40).to_csv(scratch / "cohort.csv", index=False)
        diagnosed = {"task": "classify", "columns": {"label": "diagnosis"}, "validate": False}
        auto = tiny_encoder(scratch) | {"trees": 5}
        methods = {
            "auto": {
                "task": "triage",
                "covariates": ["age", "site"],
                "max_miss_rate": 0.2,
                "repeats": 1,
                "settings": auto,
            },
            "mcms-2d": diagnosed | {"settings": {"steps": 30, "channels": "raw+lbp+hog+gradient", "vote": "soft"}},
            "voxel-1d": diagnosed | {"settings": {"steps": 30, "patch_px": 3, "vote": "soft"}},
            "udm-cs-ca": {"task": "triage", "validate": False, "settings": {"steps": 30, "cube_px": 16}},
        }
        expected = []
        for method, options in methods.items():
            run = lesionary.train(scratch / "cohort.csv", method=method, out=scratch / method, workers=1, **options)
            shutil.copytree(run.model_path, folder / method / "model")
            new = lesionary.predict(folder / "new.csv", model=run.model_path, out=scratch / f"new-{method}")
            expected.append(new.predictions[["prediction", "p_benign", "p_malignant"]].assign(method=method))
        for file in ("run.json", "metrics.json", "predictions.csv", "failures.csv"):
            shutil.copy(scratch / "auto" / file, folder / "auto")
    pd.concat(expected).to_csv(folder / "expected.csv", index=False)


def store_tags(folder):
    """They predict the nodule that `store_classes` left."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_body_cohort(scratch, 10).to_csv(scratch / "cohort.csv", index=False)
        options = {"task": "tag", "validate": False, "settings": tiny_encoder(scratch), "covariates": ["age"]}
        for method in ("auto", "lesanet"):
            run = lesionary.train(scratch / "cohort.csv", method=method, out=scratch / method, workers=1, **options)
            kept = folder / f"tag-{method}"
            for part in ("model", "index"):
                shutil.copytree(run.folder / part, kept / part)
            for verb, file in ((lesionary.predict, "predictions.csv"), (lesionary.similar, "similar.csv")):
                done = verb(folder / "new.csv", model=run.model_path, out=scratch / f"{method}-{file}", workers=1)
                shutil.copy(done.folder / file, kept)


if __name__ == "__main__":
    for store in (store_classes, store_tags):
        store(Path(__file__).parent / f"format-{FORMAT_VERSION}")
