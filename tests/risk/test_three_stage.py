import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats
from scipy.special import expit
from sklearn.neighbors import KNeighborsClassifier

from lesionary.cohort.folds import assign_folds
from lesionary.errors import CaseError
from lesionary.features.score_maps import map_features, slide_features
from lesionary.features.tile_bags import TileBag, pooled
from lesionary.images.score_maps import read_score_maps
from lesionary.learners.three_stage.imputing import Imputer
from lesionary.learners.three_stage.models import MODEL_NAMES, fit_classifier, fit_estimator
from lesionary.learners.three_stage.slide_model import Search, fit_slide_model, passing, t_scores, worst_slides
from lesionary.metrics.concordance import concordance
from lesionary.targets.outcome import OutcomeTruth

nan = np.nan
GRID = np.array([[1.0, 0.9, nan, 0.6], [0.0, 0.95, 0.2, 0.05]], np.float32)


def test_map_features_by_hand():
    features, scores = map_features(GRID, 14), GRID[~np.isnan(GRID)]
    expected = {
        "skewness": stats.skew(scores),
        "excess kurtosis": stats.kurtosis(scores),
        "share in 0.9 to 1": 3 / 7,
        "entropy": stats.entropy([2, 1, 1, 3], base=2),
        "count ≥ 0.9": 3,
        "count ≥ 0.9999": 1,
        "share < 0.1": 2 / 7,
        "clusters ≥ 0.5": 2,
        "largest cluster ≥ 0.5": 3,
        "share in the largest cluster ≥ 0.5": 3 / 4,
        "neighbours of a tile ≥ 0.5": 6 / 4,
        "share of tissue": 0.5,
        "highest 3×3 mean": 2.85 / 4,
        "mean of the top 1%": 1,
    }
    assert {name: features[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_morans_i_and_gearys_c_follow_their_definitions():
    places, scores = np.argwhere(~np.isnan(GRID)), GRID[~np.isnan(GRID)].astype(float)
    links, z = np.abs(places[:, None] - places).max(axis=2) == 1, scores - scores.mean()
    features = map_features(GRID, 7)
    assert features["Moran's I"] == pytest.approx(7 / links.sum() * (z @ links @ z) / (z @ z), rel=1e-5)
    assert features["Geary's C"] == pytest.approx(
        6 * (links * (z[:, None] - z) ** 2).sum() / (2 * links.sum() * (z @ z))
    )


@pytest.mark.filterwarnings("error")
def test_a_slide_without_stroma_still_has_150_named_columns():
    features = slide_features({"cancer": GRID, "stroma": np.full((1, 1), nan)}, 7)
    assert len(features) == 150
    of_stroma = {name: value for name, value in features.items() if name.startswith("stroma") and not np.isnan(value)}
    assert set(of_stroma.values()) == {0}
    assert {"stroma: tile count", "stroma: count ≥ 0.5", "stroma: clusters ≥ 0.9"} <= of_stroma.keys()
    assert np.isnan(features["stroma: mean"])


def test_shuffling_positions_changes_only_spatial_features():
    rng = np.random.default_rng(0)
    ordered = np.sort(rng.random(400)).reshape(20, 20)
    before, after = map_features(ordered, 400), map_features(rng.permutation(ordered.ravel()).reshape(20, 20), 400)
    changed = {name.partition(" ≥")[0] for name in before if not np.isclose(before[name], after[name], equal_nan=True)}
    assert changed == {
        *("clusters", "largest cluster", "mean cluster size", "share in the largest cluster", "neighbours of a tile"),
        *("Moran's I", "Geary's C", "highest 3×3 mean"),
    }


def test_pictures_and_tile_tables_give_the_same_maps(tmp_path):
    Image.fromarray(np.uint8([[[255, 0, 9], [51, 102, 255], [200, 200, 0]]])).save(tmp_path / "colour.png")
    Image.fromarray(np.uint16([[65535, 13107, 0]])).save(tmp_path / "grey.png")
    tiles = {"x": [300, 451, 602], "y": 0, "size": 151, "p_red": [1, 0.2, nan], "p_green": [0, 0.4, nan]}
    pd.DataFrame(tiles).to_parquet(tmp_path / "tiles.parquet")
    for name in ("colour.png", "tiles.parquet"):
        read = read_score_maps(tmp_path / name)
        np.testing.assert_allclose([read.maps["red"], read.maps["green"]], [[[1, 0.2, nan]], [[0, 0.4, nan]]], 1e-6)
        assert read.tissue_tiles == 2
    np.testing.assert_allclose(read_score_maps(tmp_path / "grey.png").maps["score"], [[1, 0.2, nan]], 1e-6)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"x": [0], "y": [0], "size": [1], "p_a": [7.0]}, "outside 0 to 1"),
        ({"x": [0], "p_a": [0.5]}, "needs x, y, size"),
        ({"x": [0, 1, 1e9], "y": [0, 1, 1e9], "size": 1, "p_a": 0.5}, "over 25,000,000 cells"),
    ],
)
def test_a_bad_tile_table_is_refused_by_name(table, message, tmp_path):
    pd.DataFrame(table).to_parquet(tmp_path / "bad.parquet")
    with pytest.raises(CaseError, match=f"bad.parquet.*{message}"):
        read_score_maps(tmp_path / "bad.parquet")


def test_pooling_shows_a_minority_of_tiles_whatever_all_tiles_share():
    embeddings = np.zeros((24, 2), np.float16)
    embeddings[[3, 7], 1] = 6
    cells = np.argwhere(np.ones((4, 6)))
    bag = TileBag(
        cells=cells,
        spacing=2,
        side_px=10,
        embeddings=embeddings,
        names=(),
        compartments=np.zeros(24),
        tissue_tiles=24,
        damaged_px=np.empty(0),
    )
    assert pooled(bag).values.tolist() == [0, 0.5, 0, 5.5, 0, -0.5]
    assert pooled(bag.model_copy(update={"embeddings": embeddings + 3})).values[2:].tolist() == [0, 5.5, 0, -0.5]
    assert bag.corners_px[7].tolist() == [30, 30]


def test_mice_fills_a_blank_from_the_columns_that_go_with_it():
    rng = np.random.default_rng(0)
    base = rng.normal(size=60)
    whole = np.c_[base, 100 + 5 * base + rng.normal(0, 0.1, 60), rng.normal(size=60), np.ones(60), np.full(60, nan)]
    holed = whole.copy()
    holed[::6, 1] = nan
    imputer = Imputer.fit(holed, seed=0)
    filled = imputer.apply(np.array([[1, nan, nan, 7, 7]]))[0]
    assert filled[1] * imputer.deviations[1] + imputer.means[1] == pytest.approx(105, abs=0.2)
    assert filled[2:].tolist() == [0, 0, 0]


def test_the_filter_is_welchs_t_and_keeps_the_best_if_none_passes():
    matrix, events = np.random.default_rng(0).normal(size=(30, 5)), np.arange(30) < 8
    expected = np.abs(stats.ttest_ind(matrix[events], matrix[~events], equal_var=False).statistic)
    assert t_scores(matrix, events) == pytest.approx(expected)
    assert passing(np.array([1.3, nan, 1.1, 2]), 1.2).tolist() == [0, 3]
    assert passing(np.array([0.3, nan, 1.1]), 1.2).tolist() == [2]


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_each_of_the_18_models_predicts_from_plain_arrays_as_scikit_learn_does(name):
    rng, events = np.random.default_rng(0), np.arange(60) % (2 if name.startswith("knn") else 4) == 0
    matrix, new = rng.normal(size=(60, 4)) + events[:, None], rng.normal(size=(20, 4))
    if name.startswith("knn"):
        theirs = KNeighborsClassifier(
            1 if name == "knn-1" else 10,
            weights="distance" if name == "knn-weighted" else "uniform",
            metric="cosine" if name == "knn-cosine" else "euclidean",
        ).fit(matrix, events)
    else:
        theirs = fit_estimator(name, matrix, events, trees=5, seed=0)
    expected = expit(theirs.decision_function(new)) if name.startswith("svm") else theirs.predict_proba(new)[:, 1]
    ours = fit_classifier(name, matrix, events, trees=5, seed=0)
    assert type(ours).from_bytes(ours.to_bytes()).probabilities(new) == pytest.approx(expected, abs=1e-5)
    assert fit_classifier(name, matrix, events & False, trees=5, seed=0).probabilities(new).tolist() == [0.5] * 20
    assert len(MODEL_NAMES) == 18


def test_a_patient_has_the_risk_of_the_worst_slide():
    assert worst_slides(np.array([0.1, 0.7, 0.3, 0.2]), np.array([0, 0, 0, 1])).tolist() == [0.7, 0.2]


def test_on_150_noise_features_the_nested_score_is_not_above_chance():
    honest, leaky, patients = [], [], np.arange(60)
    for seed in range(12):
        rng = np.random.default_rng(seed)
        features, truth = rng.normal(size=(60, 150)), OutcomeTruth(np.where(patients < 15, 1.0, 2), patients < 15)
        folds, selected = assign_folds(patients, truth.strata, 3, rng), t_scores(features, truth.events) >= 1.2
        for results, matrix in (honest, features), (leaky, features * selected):
            risks = np.empty(60)
            for out in (folds == fold for fold in range(3)):
                search = Search(group="both", model="naive-bayes", cut=1.2)
                model = fit_slide_model(
                    matrix[~out], patients[:40], truth.take(~out), patients[:40] % 2, "ab", search, 0
                )
                risks[out] = model.probabilities(matrix[out])
            results.append(concordance(truth.times, truth.events, risks, folds))
    assert np.mean(honest) < 0.56
    assert np.mean(leaky) > 0.7  # The same filter before the split.


def test_stage_3_finds_the_compartment_that_carries_the_signal():
    rng, patients = np.random.default_rng(0), np.arange(60)
    truth = OutcomeTruth(np.where(patients < 20, 1.0, 2), patients < 20)
    features = rng.normal(size=(60, 8)) + np.outer(truth.events, [0, 0, 0, 0, 4, 0, 0, 0])
    model = fit_slide_model(features, patients, truth, patients % 2, ["cancer", "stroma"], Search(trees=2), 0)
    assert [member.group for member in model.members] == ["stroma"]
    assert {group: len(merits) for group, merits in model.inner_c_index.items()} == {
        **dict.fromkeys(["cancer", "stroma", "both"], 18),
        "ensemble": 1,
    }
    search = Search(group="ensemble", model="lda")
    both = fit_slide_model(features, patients, truth, patients % 2, ["cancer", "stroma"], search, 0)
    each = [one.classifier.probabilities(both.imputer.apply(features)[:, one.columns]) for one in both.members]
    assert both.probabilities(features) == pytest.approx((each[0] + each[1]) / 2)
