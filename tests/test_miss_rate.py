import numpy as np
import pytest
from builders import QUIET, quick_train

import lesionary
from lesionary import LesionaryError
from lesionary.targets.miss_rate import MissBound, patients_needed


def test_the_threshold_by_hand():
    scores = np.arange(1, 20) / 20
    # 19 patients: at 5% no miss is allowed, (0 + 1) / 20; at 15% two are, (2 + 1) / 20.
    assert MissBound.fit(scores, np.arange(19), 0.05).clear_above == 0.95
    assert MissBound.fit(scores, np.arange(19), 0.15).clear_above == 0.85
    assert [patients_needed(rate) for rate in (0.05, 0.02, 0.3)] == [19, 49, 3]


def test_the_stricter_of_the_counts_by_patient_and_by_lesion_sets_the_threshold():
    # 19 patients at 10% allow a loss of one patient. They have 38 lesions, so that is also two lesions.
    scores, patients = np.arange(1, 39) / 39, np.array([*range(18), *[18] * 20])
    assert MissBound.fit(scores, patients, 0.1).clear_above == 36 / 39  # Two of the last patient's 20.
    assert MissBound.fit(scores, patients[::-1], 0.1).clear_above == 37 / 39  # One patient's only lesion.


@pytest.mark.parametrize("rate", [0.05, 0.2])
def test_the_mean_miss_rate_on_new_patients_is_the_promised_one(rate):
    rng = np.random.default_rng(0)
    # With uniform scores, the true miss rate of a threshold is one less the threshold.
    misses = [1 - MissBound.fit(rng.random(59), np.arange(59), rate).clear_above for _ in range(2000)]
    assert np.mean(misses) == pytest.approx(rate, abs=0.003)


def test_doubtful_cases_become_unsure_even_without_such_a_class(diagnosed, tmp_path):
    plain, bounded = (
        quick_train(diagnosed, tmp_path / str(rate), method="size", max_miss_rate=rate) for rate in (None, 0.06)
    )
    before, after = plain.predictions, bounded.predictions
    assert after["declined"].any()
    assert (after["prediction"] == before["prediction"].mask(after["declined"], "unsure")).all()
    assert set(before["prediction"][after["declined"]]) == {"benign"}
    assert bounded.metrics["size"]["miss_rate"].value < plain.metrics["size"]["miss_rate"].value
    assert bounded.metrics["size"]["coverage"].value == pytest.approx(1 - after["declined"].mean())
    assert "The guarantee is approximate" in bounded.report_path.read_text(encoding="utf-8")
    new = lesionary.predict(diagnosed, model=bounded.model_path, out=tmp_path / "new", **QUIET).predictions
    assert set(new["prediction"]) == {"benign", "unsure", "malignant"}


def test_v4_in_triage_declining_is_kept_apart_from_the_middle_class(rated, tmp_path):
    rows = quick_train(rated, tmp_path, "triage", method="size", max_miss_rate=0.1).predictions
    assert set(rows["declined"][rows["prediction"] == "unsure"]) == {True, False}
    assert not rows["declined"][rows["prediction"] != "unsure"].any()


def test_too_few_positive_patients_are_told_how_many_are_needed(diagnosed, tmp_path):
    with pytest.raises(LesionaryError, match="needs 99 malignant patients"):
        quick_train(diagnosed, tmp_path, max_miss_rate=0.01)
    with pytest.raises(LesionaryError, match="known order"):
        quick_train(diagnosed, tmp_path, max_miss_rate=0.2, label_map={"benign": "scar"})
