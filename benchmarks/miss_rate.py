"""Whether --max-miss-rate keeps its promise on LIDC, and what it costs."""

import numpy as np
import pandas as pd
from harness import Bench, run_parts, show

import lesionary
from lesionary.targets.miss_rate import MissBound

RATES = (0.02, 0.05, 0.1)
RESAMPLES = 200
CALIBRATION_SHARE = 0.8  # As much as a fold of five trains on.


def resampled(predictions: pd.DataFrame, rate: float) -> dict[str, str]:
    """Set the bound on some patients' out-of-fold scores, and count the others that it alone would clear."""
    rng, patients, outcomes = np.random.default_rng(0), predictions["patient_id"].unique(), []
    for _ in range(RESAMPLES):
        calibrates = predictions["patient_id"].isin(
            rng.permutation(patients)[: round(CALIBRATION_SHARE * len(patients))]
        )
        positives = predictions[calibrates & (predictions["label"] == "malignant")]
        bound = MissBound.fit(positives["p_benign"].to_numpy(), positives["patient_id"].to_numpy(str), rate)
        test = predictions[~calibrates].assign(cleared=lambda rows, bound=bound: rows["p_benign"] > bound.clear_above)
        malignant, benign = (test[test["label"] == name] for name in ("malignant", "benign"))
        by_patient = malignant.groupby("patient_id")["cleared"].mean().mean()
        outcomes.append((by_patient, malignant["cleared"].mean(), benign["cleared"].mean()))
    names = ("missed, per patient", "missed, per lesion", "benign cleared")
    errors = np.std(outcomes, axis=0) / np.sqrt(RESAMPLES)
    return {
        name: f"{mean:.4f} ± {error:.4f}"
        for name, mean, error in zip(names, np.mean(outcomes, axis=0), errors, strict=True)
    }


def measure(place: Bench) -> None:
    for task, label_map in (("classify", {"unsure": ""}), ("triage", {})):
        methods = ["auto", *(f"auto:max_miss_rate={rate}" for rate in RATES)]
        table = place.data / "lidc/cohort.csv"
        run = lesionary.compare(
            table, task=task, methods=methods, label_map=label_map, out=place.out / task, quiet=True
        )
        scores = run.predictions[run.predictions["method"] == "auto"]
        show(
            f"{task}: {RESAMPLES} resamples, mean ± SE",
            [{"promised": rate} | resampled(scores, rate) for rate in RATES],
        )
        metrics = ("miss_rate", "sensitivity_benign", "unsure_share")
        rows = [{"method": name} | {m: f"{run.metrics[name][m].value:.3f}" for m in metrics} for name in methods]
        show(f"{task}: the whole product, five folds", rows)


if __name__ == "__main__":
    run_parts(__doc__, {"all": measure})
