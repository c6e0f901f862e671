"""Spectra that are hard to solve, and the repeat of a pass whose rounding was too coarse."""

import numpy as np
import pytest

import bigpca
from tests.distributions import power_law, steep_spectrum
from tests.reference import assert_promises, assert_scores, gaussian


def with_exact_spectrum(variances, n_rows):
    rng, d = np.random.default_rng(0), len(variances)
    noise = rng.standard_normal((n_rows, d))
    scores = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(np.multiply(variances, n_rows - 1))
    return scores @ np.linalg.qr(rng.standard_normal((d, d)))[0]


SPECTRA = {
    "all-tied": np.ones(600),
    "tied-leaders": np.r_[np.full(12, 5.0), 1 / np.arange(1, 589)],
    "tie-wider-than-any-block": np.r_[9, np.full(99, 5.0), 1 / np.arange(1, 501)],
    "tied-pairs": np.repeat(1 / np.arange(1, 301), 2),
    "nearly-flat": np.linspace(1.001, 1, 600),
    "one-dominant": np.r_[1e9, 1 / np.arange(1, 600)],
    "rank-four": np.r_[4, 3, 2, 1, np.zeros(596)],
}


@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_few_axes_of_many_columns(name, dtype):
    X = with_exact_spectrum(SPECTRA[name], 700).astype(dtype)
    assert_promises(bigpca.PCA(8).fit(X), X)


@pytest.mark.parametrize("n_features", [5, 60, 300])
def test_four_digits_down_to_1e_minus_11(n_features):
    variances = np.geomspace(1, 1.5e-11, n_features)
    X = with_exact_spectrum(variances, 1000) + 1
    pca = bigpca.PCA().fit(X)
    assert_promises(pca, X)
    np.testing.assert_allclose(pca.explained_variance_, variances, rtol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_columns_of_every_scale_whiten_to_unit_variance(dtype):
    scales = np.random.default_rng(0).permutation(np.geomspace(1e-4, 1e4, 20))
    X = (gaussian(2000, 20) * scales).astype(dtype)
    pca = bigpca.PCA(whiten=True).fit(X)
    scores = pca.transform(X)
    assert_scores(scores, pca, assert_promises(pca, X))
    np.testing.assert_allclose(np.cov(scores, rowvar=False), np.eye(20), atol=1e-4)


def test_a_share_must_be_strictly_exceeded():
    X = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
    assert [bigpca.PCA(share).fit(X).n_components_ for share in (0.49, 0.5)] == [1, 2]


def narrow_fit(X):
    pca = bigpca.PCA(4).fit(X)
    if pca.fit_info_.precision == "float64":
        pytest.skip("this CPU has no reduced-precision kernel for the job")
    return pca


def test_coarse_rounding_repeats_the_pass_in_float64():
    X = power_law(np.random.default_rng(0), 400_000, 64)
    assert narrow_fit(X).fit_info_.passes == 1
    X[:, 1:] = X[:, :1] + 1e-4 * X[:, 1:]
    pca = bigpca.PCA(4).fit(X)
    assert (pca.fit_info_.passes, pca.fit_info_.precision) == (2, "float64")
    assert_promises(pca, X)


def test_a_coarse_fit_is_not_continued_past_what_it_can_give():
    X = steep_spectrum(np.random.default_rng(0), 400_000, 64)
    pca = narrow_fit(X)
    with pytest.raises(ValueError, match='precision="float64"'):
        pca.set_params(n_components=60).partial_fit(X[:10])
    with pytest.raises(ValueError, match='precision="float64"'):
        bigpca.PCA(60).fit(pca.summary_)
    assert_promises(pca.set_params(n_components=4).partial_fit(X[:10]), np.vstack([X, X[:10]]))


def test_what_cannot_be_read_twice_gets_float64_products():
    X = power_law(np.random.default_rng(0), 400_000, 64)
    fits = [bigpca.PCA(4).partial_fit(X), bigpca.PCA(4).fit(iter([X])), bigpca.PCA(4, precision="float64").fit(X)]
    assert [(pca.fit_info_.precision, pca.fit_info_.passes) for pca in fits] == [("float64", 1)] * 3
