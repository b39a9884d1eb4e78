"""Stores tiny models of generated phantoms in the current format. Run it once for each new format version."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from PIL import Image

import lesionary
from lesionary.engine.model import FORMAT_VERSION
from lesionary.phantoms import glomeruli, outcomes
from lesionary.phantoms.bodies import write_body_cohort
from lesionary.phantoms.nodules import write_nodule_cohort
from lesionary.phantoms.slides import write_slide
from lesionary.phantoms.tissue import tissue_phantom, write_tissue_cohort

NO_ENCODER = {"encoder": "none"}


def fitted(table, scratch, name, kept_in, **options):
    table.to_csv(scratch / "cohort.csv", index=False)
    run = lesionary.train(scratch / "cohort.csv", out=scratch / name, workers=1, **{"validate": False} | options)
    shutil.copytree(run.model_path, kept_in)
    return run


def applied(run, cases, verb=lesionary.predict, **options):
    return verb(cases, model=run.model_path, out=run.folder / verb.__name__, workers=1, **options)


def tiny_encoder(scratch):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], layer_type="basic")
    transformers.ResNetModel(config).save_pretrained(scratch / "encoder")
    return {"encoder": "tiny/resnet", "weights": scratch / "encoder"}


def store_classes(folder, scratch):
    write_nodule_cohort(folder, 1, seed=1, prefix="new").to_csv(folder / "new.csv", index=False)
    table, diagnosed = write_nodule_cohort(scratch, 40), {"task": "classify", "columns": {"label": "diagnosis"}}
    validated = {"task": "triage", "covariates": ["age", "site"], "max_miss_rate": 0.2, "repeats": 1, "validate": True}
    methods = {
        "auto": validated | {"settings": tiny_encoder(scratch) | {"trees": 5}},
        "mcms-2d": diagnosed | {"settings": {"steps": 30, "channels": "raw+lbp+hog+gradient", "vote": "soft"}},
        "voxel-1d": diagnosed | {"settings": {"steps": 30, "patch_px": 3, "vote": "soft"}},
        "udm-cs-ca": {"task": "triage", "settings": {"steps": 30, "cube_px": 16}},
    }
    expected = []
    for method, options in methods.items():
        run = fitted(table, scratch, method, folder / method / "model", method=method, **options)
        new = applied(run, folder / "new.csv").predictions
        expected.append(new[["prediction", "p_benign", "p_malignant"]].assign(method=method))
    for file in ("run.json", "metrics.json", "predictions.csv", "failures.csv"):
        shutil.copy(scratch / "auto" / file, folder / "auto")
    pd.concat(expected).to_csv(folder / "expected.csv", index=False)


def store_tags(folder, scratch):
    """They predict the nodule that `store_classes` left."""
    table = write_body_cohort(scratch, 10)
    options = {"task": "tag", "settings": tiny_encoder(scratch), "covariates": ["age"]}
    for method in ("auto", "lesanet"):
        kept = folder / f"tag-{method}"
        run = fitted(table, scratch, method, kept / "model", method=method, **options)
        shutil.copytree(run.folder / "index", kept / "index")
        for verb, file in ((lesionary.predict, "predictions.csv"), (lesionary.similar, "similar.csv")):
            shutil.copy(applied(run, folder / "new.csv", verb).folder / file, kept)


def store_slides(folder, scratch):
    (folder := folder / "slides").mkdir()
    write_slide(folder / "new.tiff", tissue_phantom(np.random.default_rng(1), (480, 384))[0], 1.0)
    table = write_tissue_cohort(scratch, 6).assign(label=["benign", "malignant"] * 3)
    models = {
        "network": {"task": "tissue", "settings": NO_ENCODER | {"steps": 60, "normalise": True, "int8": True}},
        "colour-texture": {"task": "tissue", "method": "colour-texture"},
        "classify": {"task": "classify", "settings": NO_ENCODER},
    }
    for name, options in models.items():
        new = applied(fitted(table, scratch, name, folder / name / "model", **options), folder / "new.tiff")
        new.predictions.filter(regex="^(p|area)_").to_csv(folder / name / "expected.csv", index=False)


def store_detector(folder, scratch):
    (folder := folder / "detect").mkdir()
    picture = glomeruli.biopsy_phantom("PAS", np.random.default_rng(1))[0][60:280, 60:560]
    Image.fromarray(picture).save(folder / "new.png")
    table = glomeruli.write_biopsy_cohort(scratch, 8)
    settings = NO_ENCODER | {"steps": 120, "learning_rate": 0.01, "object_px": 24}
    run = fitted(table, scratch, "run", folder / "model", task="detect", settings=settings)
    found = applied(run, [folder / "new.png"], cells={"mpp": str(glomeruli.MPP)}).table("detections.csv")
    found.drop(columns="case_id").to_csv(folder / "expected.csv", index=False)


def store_risk(folder, scratch):
    (folder := folder / "risk").mkdir()
    outcomes.write_outcome_cohort(folder, 1, shape=(2, 3), seed=1, prefix="new").to_csv(folder / "new.csv", index=False)
    rng, rows = np.random.default_rng(0), []
    for number in range(60):
        tile = outcomes.draw_slide(np.array([[number % 3]]), rng)[96:-96, 96:-96]
        Image.fromarray(tile).save(path := scratch / f"{number}.png")
        rows.append((f"t{number % 2}", str(path), outcomes.MPP, "tumor" if number % 3 else "stroma"))
    tiles = pd.DataFrame(rows, columns=["patient_id", "image", "mpp", "label"])
    tissue = lesionary.train(tiles, task="tissue", method="colour-texture", validate=False, out=scratch / "tissue")
    methods = {
        "auto": {"covariates": ["grade", "age"], "horizon": 60, "settings": NO_ENCODER},
        "three-stage": {
            "tissue_model": tissue.model_path,
            "compartments": ["tumor", "stroma"],
            "settings": NO_ENCODER | {"group": "ensemble", "classifier": "svm-rbf"},
        },
    }
    table, expected = outcomes.write_outcome_cohort(scratch, 30, shape=(3, 4)), []
    for method, options in methods.items():
        run = fitted(table, scratch, method, folder / method, task="risk", method=method, **options)
        expected.append(applied(run, folder / "new.csv").predictions.filter(["risk", "p_event"]).assign(method=method))
    pd.concat(expected).to_csv(folder / "expected.csv", index=False)


def store_all(folder):
    folder.mkdir()  # Fails if it exists: what was stored with a release must stay as it is.
    for store in (store_classes, store_tags, store_slides, store_detector, store_risk):
        with tempfile.TemporaryDirectory() as scratch:
            store(folder, Path(scratch))


if __name__ == "__main__":
    store_all(Path(__file__).parent / f"format-{FORMAT_VERSION}")
