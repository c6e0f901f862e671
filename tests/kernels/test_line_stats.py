"""Native statistics of column-major and sparse blocks, and the choice of sparse columns."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from bigpca.kernels.simd import line_stats
from bigpca.kernels.simd.sparse_columns import kept_columns
from bigpca.kernels.simd.targets import best_target

pytestmark = pytest.mark.skipif(best_target() is None, reason="this CPU has no generated kernels")
LAYOUTS = {line_stats.by_column: np.asfortranarray, line_stats.of_sparse: csr_array}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("measure", LAYOUTS)
def test_awkward_columns(measure, dtype):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((203, 9)) * (rng.random((203, 9)) < 0.3), rng.random(203) * (rng.random(203) < 0.8)
    X[:, 0], X[:, 1], X[:, 2], X[:, 3] = 0.1, 1e5 + rng.standard_normal(203), np.nan, 0
    X[::7, [0, 4]] = np.nan
    X[5, 8] = np.inf
    X = X.astype(dtype)
    stats = measure(best_target(), LAYOUTS[measure](X), weights)

    present = ~np.isnan(X[:, :8]) * weights[:, None]
    values = np.nan_to_num(X[:, :8]).astype(np.float64)
    mean = (present * values).sum(axis=0) / np.maximum(present.sum(axis=0), 1e-300)
    np.testing.assert_allclose(stats.weight[:8], present.sum(axis=0), rtol=1e-13)
    np.testing.assert_allclose(stats.mean[:8], mean, rtol=1e-13)
    np.testing.assert_allclose(stats.squares[:8], (present * (values - mean) ** 2).sum(axis=0), rtol=1e-13, atol=1e-25)
    np.testing.assert_array_equal(stats.missing, np.isnan(X).sum(axis=0))
    assert not stats.squares[[0, 2, 3]].any() and not np.isfinite(stats.squares[8])


@pytest.mark.parametrize("dtype", [bool, np.int16, np.float32, np.float64])
def test_kept_columns(dtype):
    rng = np.random.default_rng(0)
    X, kept = rng.poisson(0.3, (50, 30)).astype(dtype), rng.permutation(30)[:11]
    X[[0, 20, 49]] = 0
    np.testing.assert_array_equal(kept_columns(best_target(), csr_array(X), kept).toarray(), X[:, kept])
