import numpy as np
import pytest
from builders import lesion_of, lopsided_ct, lps_affine
from scipy import stats
from skimage.feature import graycomatrix, graycoprops

from lesionary.features.radiomics import radiomic_features
from lesionary.features.texture import cooccurrence


def test_an_ellipsoid_has_its_known_sizes(tmp_path):
    z, y, x = np.ogrid[-10:11, -40:41, -30:31]
    mask = ((z * 1.0 / 6) ** 2 + (y * 0.5 / 15) ** 2 + (x * 0.8 / 10) ** 2 <= 1).astype(np.uint8)
    features = radiomic_features(
        lesion_of(tmp_path, 900 * mask.astype(np.int16) - 800, mask, lps_affine((0.8, 0.5, 1)))
    )
    expected = {
        "size: volume": 4 / 3 * np.pi * 6 * 15 * 10,
        "size: equivalent diameter": 2 * (6 * 15 * 10) ** (1 / 3),
        "size: longest axial diameter": 30,
        "size: shortest axial diameter": 20,
        "size: largest section area": np.pi * 150,
        "shape: elongation": 10 / 15,
        "shape: flatness": 6 / 15,
        "rim: step across the border": 900,
    }
    assert {name: features[name] for name in expected} == pytest.approx(expected, rel=0.03)


def test_histogram_features_agree_with_scipy(tmp_path):
    hu, mask = lopsided_ct()
    features, inside = radiomic_features(lesion_of(tmp_path, hu, mask)), hu[mask > 0].astype(float)
    expected = {
        "intensity: skewness": stats.skew(inside),
        "intensity: kurtosis": stats.kurtosis(inside),
        "intensity: interquartile range": stats.iqr(inside),
        "intensity: entropy": stats.entropy(np.unique(inside // 25, return_counts=True)[1], base=2),
        "intensity: share of calcium": (inside >= 200).mean(),
    }
    assert {name: features[name] for name in expected} == pytest.approx(expected)


def test_cooccurrence_agrees_with_scikit_image_and_ignores_the_outside():
    levels = np.random.default_rng(0).integers(0, 7, (12, 9))
    pairs = graycomatrix(levels, [1], np.arange(4) * np.pi / 4, levels=7, symmetric=True)[1:, 1:].sum(
        axis=3, keepdims=True
    )
    contrast, dissimilarity, homogeneity, energy, _, correlation, _ = cooccurrence(levels[None])
    expected = [
        graycoprops(pairs, name)[0, 0] for name in ("contrast", "dissimilarity", "homogeneity", "energy", "correlation")
    ]
    assert [contrast, dissimilarity, homogeneity, energy, correlation] == pytest.approx(expected)


def test_how_much_of_the_scan_was_exported_changes_no_feature(tmp_path):
    hu, mask = lopsided_ct()
    wide, wider = (
        lesion_of(tmp_path, np.pad(hu, margin, mode="symmetric") + 1000, np.pad(mask, margin), modalities=("MR",))
        for margin in (40, 55)
    )
    assert radiomic_features(wide) == pytest.approx(radiomic_features(wider))
