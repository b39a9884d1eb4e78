"""Tagging on DeepLesion: accuracy and time, the paper's ablation table, and the tags of similar lesions."""

import numpy as np
from harness import Bench, estimate, run_parts, show, timed_command

import lesionary

COHORT, ONTOLOGY = "deeplesion/cohort.csv", "deeplesion/lesion_ontology_181022.xlsx"
ABLATION = (
    *("lesanet", "lesanet:propagation=false", "lesanet:hard_examples=false", "lesanet:expansion=false"),
    *("lesanet:triplets=false", "lesanet:positives=certain", "lesanet:least_cases=20", "lesanet:least_cases=50"),
    *("plain", "warp", "lesion-embedding"),
)
METRICS = ("macro_auc_frequent", "macro_auc", "macro_f1_frequent", "micro_f1")


def accuracy(place: Bench) -> None:
    """Each whole command, from an empty cache."""
    rows = []
    for method in ("auto", "lesanet"):
        out = place.out / method
        study = (place.data / COHORT, "--task", "tag", "--ontology", place.data / ONTOLOGY, "--method", method)
        seconds, megabytes = timed_command("train", *study, "-o", out, "--cache", place.out / f"cache-{method}", "-q")
        run = lesionary.open_run(out)
        for name, cost in {"frozen": "", method: f"{seconds:.0f} s, {megabytes:,.0f} MB"}.items():
            rows.append({"method": name} | {m: estimate(run, name, m) for m in METRICS} | {"train": cost})
    show("DeepLesion, 5 folds", rows[:2] + rows[3:])


def ablation(place: Bench) -> None:
    run = lesionary.compare(
        place.data / COHORT, task="tag", methods=ABLATION, ontology=place.data / ONTOLOGY, out=place.out / "ablation"
    )
    metrics = [f"macro_{name}_frequent" for name in ("auc", "precision", "recall", "f1")] + ["macro_auc_100_or_more"]
    rows = [{"method": name} | {m: f"{run.metrics[name][m].value:.3f}" for m in metrics} for name in ABLATION]
    show("LesaNet's parts, small preset, 5 folds", rows)


def retrieval(place: Bench) -> None:
    """Every lesion is a query once, to a model and an index that lack its fold's patients."""
    table, rows = place.table(COHORT), []
    patients = np.unique(table["patient_id"], return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(patients.max() + 1)[patients] % 5
    tags = dict(zip(table["case_id"], table["tags"].str.split("|").map(set), strict=True))
    for method in ("auto", "lesanet"):
        overlaps = []
        for fold in range(5):
            out, study = place.out / f"{method}-{fold}", {"method": method, "ontology": place.data / ONTOLOGY}
            run = lesionary.train(table[folds != fold], task="tag", out=out, validate=False, quiet=True, **study)
            found = lesionary.similar(
                table[folds == fold], model=run.model_path, out=out / "similar", quiet=True
            ).similar
            pairs = zip(found["case_id"].map(tags), found["similar_case_id"].map(tags), strict=True)
            overlaps += [len(own & other) / len(own | other) for own, other in pairs]
        rows.append({"method": method, "mean Jaccard of the top 5": f"{np.mean(overlaps):.3f}"})
    show("Similar lesions", rows)


if __name__ == "__main__":
    run_parts(__doc__, {"accuracy": accuracy, "ablation": ablation, "retrieval": retrieval})
