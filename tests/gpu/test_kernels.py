"""The CUDA kernel and the eigensolve on the device, against the yardstick."""

import numpy as np
import pytest

import bigpca
from bigpca.kernels.cuda import kernel
from tests.distributions import DISTRIBUTIONS
from tests.reference import assert_promises, assert_scores, gaussian

pytestmark = pytest.mark.gpu
ROWS = 16_461


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n_features", [1, 7, 100, 129, 300])
@pytest.mark.parametrize("dtype", ["u1", "i1", "?"])
def test_bytes_match_exact_integer_sums(cupy, dtype, n_features, order):
    X = np.random.default_rng(0).integers(0, 2 if dtype == "?" else 256, (1531, n_features)).astype(dtype, order=order)
    whole = X.astype(np.int64)
    sums = whole.sum(axis=0)
    exact = (len(X) * (whole.T @ whole) - np.outer(sums, sums)) / len(X)
    summary = bigpca.summarize(cupy.asarray(X))
    assert summary.precision == "float64"
    np.testing.assert_allclose(summary.scatter, exact, rtol=0, atol=1e-13 * exact.max())


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("dtype", "n_features"), [("f4", 7), ("f2", 100), ("f4", 261)])
def test_narrow_floats_take_one_pass_in_float64(cupy, dtype, n_features, weighted):
    X = (gaussian(2 * ROWS, n_features) + 3).astype(dtype)
    weights = np.random.default_rng(1).integers(0, 4, len(X)) if weighted else None
    pca = bigpca.PCA(3).fit(cupy.asarray(X), sample_weight=weights)
    assert (pca.fit_info_.backend, pca.fit_info_.precision, pca.fit_info_.passes) == ("cupy", "float64", 1)
    exact = assert_promises(pca, X, sample_weight=weights)
    np.testing.assert_allclose(
        pca.summary_.scatter / (pca.summary_.weight - 1), exact.axes.T * exact.variances @ exact.axes, atol=1e-12
    )
    assert_scores(pca.transform(cupy.asarray(X)).get(), pca, exact)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_hard_distributions(cupy, request, name):
    for n_rows in (4096, 32_768, 262_144) if request.config.getoption("--gpu") else (ROWS,):
        X = DISTRIBUTIONS[name](np.random.default_rng(n_rows), n_rows, 24)
        on_device = cupy.asarray(X)
        for pca in (bigpca.PCA(2), bigpca.PCA(), bigpca.PCA(2, scale=True)):
            assert_promises(pca.fit(on_device), X)


@pytest.mark.parametrize("factor", [1e18, 1e-24])
def test_products_have_the_range_of_float64(cupy, factor):
    X = (gaussian(ROWS) * factor).astype(np.float32)
    X[:, 2] = X[0, 2]
    assert_promises(bigpca.PCA(3).fit(cupy.asarray(X)), X)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_products_do_not_hide_a_missing_value(cupy, value):
    X = gaussian(ROWS, dtype=np.float32)
    X[-1, 4] = value
    with pytest.raises(ValueError, match=f"row {ROWS - 1}, column 4"):
        bigpca.PCA(2).fit(cupy.asarray(X))


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_many_blocks_with_a_drifting_mean(cupy, monkeypatch, dtype):
    monkeypatch.setattr(kernel, "BLOCK_BYTES", 2**17)
    X = (5 * gaussian(ROWS, 20) + np.linspace(60, 180, ROWS)[:, None]).astype(dtype)
    assert_promises(bigpca.PCA(1).fit(cupy.asarray(X)), X)


@pytest.mark.parametrize("n_components", [4, 150, None])
@pytest.mark.parametrize("spectrum", ["falling", "tied", "steep"])
def test_eigensolve_on_the_device(cupy, spectrum, n_components):
    d = 400
    rng = np.random.default_rng(0)
    roots = {"falling": 1 / np.arange(1, d + 1), "tied": 0.7 ** (np.arange(d) // 6), "steep": 0.1 ** np.arange(d)}
    rows = np.linalg.qr(rng.standard_normal((600, d)))[0]
    X = np.vstack([rows, -rows]) * roots[spectrum] @ np.linalg.qr(rng.standard_normal((d, d)))[0]
    X[:, 5] = 7
    assert_promises(bigpca.PCA(n_components).fit(cupy.asarray(X)), X)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
@pytest.mark.parametrize(("n_features", "n_axes"), [(1, 1), (7, 3), (33, 33), (131, 50), (131, 70)])
def test_projections_of_any_shape(cupy, n_features, n_axes, dtype, order):
    X = np.random.default_rng(0).uniform(0, 255, (777, n_features)).astype(dtype, order=order)
    pca = bigpca.PCA(n_axes).fit(X.astype(np.float64))
    scores = pca.transform(cupy.asarray(X))
    expected, tolerance = (X - pca.mean_) @ pca.components_.T, 1e-3 if dtype in ("f2", "f4") else 1e-11
    np.testing.assert_allclose(scores.get(), expected, rtol=0, atol=tolerance)
    rows = pca.inverse_transform(scores).get()
    np.testing.assert_allclose(rows, expected @ pca.components_ + pca.mean_, rtol=0, atol=tolerance)


def test_wide_data_by_syrk(cupy, monkeypatch):
    monkeypatch.setattr(kernel, "SYRK_FROM", 64)
    X = gaussian(2000, 70) + 1e6
    assert_promises(bigpca.PCA(5).fit(cupy.asarray(X)), X)
