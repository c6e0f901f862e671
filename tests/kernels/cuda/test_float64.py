"""Products in float64, for any type and layout."""

import numpy as np
import pytest

import bigpca
from bigpca.kernels.cuda import float64
from tests.reference import assert_promises, gaussian

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("syrk_from", [1, 2048])
def test_several_runs_and_bands(cupy, monkeypatch, order, syrk_from):
    monkeypatch.setattr(float64, "SYRK_FROM", syrk_from)
    monkeypatch.setattr(float64, "RUN", 300)
    X, weights = np.asarray(gaussian(701, 261) + 1e6, order=order), np.arange(701) % 3
    pca = bigpca.PCA(5, svd_solver="covariance_eigh").fit(cupy.asarray(X), sample_weight=weights)
    assert pca.fit_info_.kernel == "cuda float64"
    assert_promises(pca, X, sample_weight=weights)


@pytest.mark.parametrize("dtype", ["i8", *(pytest.param(t, marks=pytest.mark.slow) for t in ("u8", "u4", "i4", "u2"))])
def test_integers_at_the_top_of_their_range(cupy, dtype):
    X = np.iinfo(dtype).max - np.random.default_rng(0).integers(0, 50, (500, 5)).astype(dtype)
    assert_promises(bigpca.PCA().fit(cupy.asarray(X)), X)


def test_no_sum_is_longer_than_a_run(cupy, monkeypatch):
    lengths, gemm = [], float64.upper_products
    monkeypatch.setattr(float64, "upper_products", lambda runs, *how: lengths.append(runs.shape[1]) or gemm(runs, *how))
    X = gaussian(50_001, 3)
    assert_promises(bigpca.PCA().fit(cupy.asarray(X)), X)
    assert 3500 < max(lengths) <= 4096
