"""Spectra that are hard to solve."""

import numpy as np
import pytest

import bigpca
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


@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.parametrize(
    ("dtype", "solver"), [("float32", "krylov"), ("float64", "krylov"), ("float32", "covariance_eigh")]
)
def test_more_components_than_a_lanczos_block_is_wide(name, dtype, solver, jit_for_any_job):
    X = with_exact_spectrum(SPECTRA[name], 700).astype(dtype)
    assert_promises(bigpca.PCA(34 if solver == "krylov" else 20, svd_solver=solver).fit(X), X)


@pytest.mark.parametrize("solver", ["covariance_eigh", "gram_eigh", "krylov", "full"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_column_that_is_constant_but_for_rounding_is_not_scaled_up(solver, dtype):
    rows = gaussian(200, 5, dtype)
    total = np.random.default_rng(0).dirichlet(np.ones(4), 200).astype(dtype).sum(axis=1)
    assert total.std() > 0
    pca = bigpca.PCA(5, scale=True, svd_solver=solver).fit(np.c_[rows, total])
    np.testing.assert_allclose(pca.explained_variance_, np.linalg.eigvalsh(np.corrcoef(rows.T))[::-1], rtol=1e-5)
    assert pca.scale_[5] == 1


def test_whole_numbers_are_never_taken_for_rounding():
    X = np.random.default_rng(0).integers(0, 2, (200, 3))
    pca = bigpca.PCA(scale=True).fit(X + 2**60)
    np.testing.assert_allclose(pca.explained_variance_, np.linalg.eigvalsh(np.corrcoef(X.T))[::-1])


@pytest.mark.parametrize("weights", [np.full(20, 1 / 20), np.full(21, 1 / 21), np.full(45, 1 / 45, "f4")])
def test_weights_that_sum_to_one_are_refused_however_they_round(weights):
    with pytest.raises(ValueError, match=r"sums to 1, .* frequencies"):
        bigpca.PCA(2).fit(gaussian(len(weights)), sample_weight=weights)


def test_wide_bytes_are_multiplied_exactly(jit_for_any_job):
    X = np.random.default_rng(0).binomial(2, np.linspace(0.1, 0.9, 3000), (60, 3000)).astype(np.uint8)
    pca = bigpca.PCA(5, svd_solver="gram_eigh").fit(X)
    assert_promises(pca, X)
    assert pca.fit_info_.precision == "float64"


@pytest.mark.parametrize(("dtype", "mean"), [("float32", 900), ("float32", 1e5), ("float64", 7), ("float64", 1e12)])
@pytest.mark.parametrize("scale", [False, True])
def test_wide_columns_are_centred_wherever_their_means_would_cost_digits(dtype, mean, scale):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((40, 40)) * np.geomspace(1, 1e-3, 40) @ rng.standard_normal((40, 400))
    X = ((rows / rows.std(axis=0) + mean) * rng.uniform(-3, 3, 400)).astype(dtype)
    X[:, 7], weights = 1e30, rng.uniform(0.9, 1.1, 40)
    pca = bigpca.PCA(30, scale=scale, svd_solver="gram_eigh").fit(X, sample_weight=weights)
    assert_promises(pca, X, sample_weight=weights)
