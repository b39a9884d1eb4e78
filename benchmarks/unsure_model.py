"""The comparison of Wu et al. 2019 on LIDC: the Unsure Data Model's variants, its comparators, and `auto`."""

import numpy as np
import pandas as pd
from harness import Bench, run_parts, show, timed_command
from sklearn.metrics import roc_auc_score

import lesionary

VARIANTS = ["udm", "udm-cs", "udm-cs-ca"]
OTHERS = ["softmax", "binary", "regression", "auto", "auto:rule=udm", "auto:rule=udm-cs", "auto:rule=udm-cs-ca"]
METRICS = ("macro_f1", "f_beta", "accuracy", "sensitivity", "ppv_benign", "unsure_share", "decided_accuracy")


def auc_with_network(predictions: pd.DataFrame, network_share: float) -> str:
    """The AUC of auto's held-out probabilities with the network's mixed in."""
    auto, network = (predictions[predictions["method"] == name].set_index("case_id") for name in ("auto", "udm"))
    aucs = [
        roc_auc_score(
            auto["label"] == name, (1 - network_share) * auto[f"p_{name}"] + network_share * network[f"p_{name}"]
        )
        for name in ("benign", "malignant")
    ]
    return f"{np.mean(aucs):.4f}"


def measure(place: Bench) -> None:
    table, cache = place.data / "lidc/cohort.csv", place.out / "cache"
    methods = [part for name in VARIANTS for part in ("--method", name)]
    seconds, _ = timed_command(
        "compare", table, "--task", "triage", *methods, "-o", place.out / "udm", "--cache", cache
    )
    print(f"The three variants together: {seconds:.0f} s", flush=True)
    run = lesionary.compare(table, task="triage", methods=VARIANTS + OTHERS, out=place.out / "all", cache=cache)
    rows = [{"method": name} | {m: f"{each[m].value:.3f}" for m in METRICS} for name, each in run.metrics.items()]
    show("LIDC triage, five folds", rows)
    mixes = [{"share of udm": share, "AUC": auc_with_network(run.predictions, share)} for share in (0, 0.25, 0.5)]
    show("Does the network add to auto?", mixes)


if __name__ == "__main__":
    run_parts(__doc__, {"all": measure})
