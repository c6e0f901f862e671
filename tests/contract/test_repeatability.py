"""The same bits for any number of threads, and no trace left on the input or the process."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import bigpca
from tests.reference import gaussian


def results(X, **options):
    pca = bigpca.PCA(5, **options).fit(X)
    return [array.tobytes() for array in (pca.components_, pca.explained_variance_, pca.mean_, pca.transform(X))]


def blas_threads():
    return [info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"]


@pytest.mark.parametrize(
    ("n_rows", "n_features", "dtype"),
    [(600_001, 33, "float32"), (100_003, 100, "float64"), (5_001, 777, "float32"), (2_001, 530, "float64")],
)
def test_same_bits_however_it_is_run(n_rows, n_features, dtype):
    X = gaussian(n_rows, n_features, dtype) + 1
    expected = results(X, n_jobs=1)
    assert results(X, n_jobs=2) == expected
    assert results(X, n_jobs=7, memory_limit="200MB") == expected
    with threadpool_limits(2):
        assert results(X) == expected


def test_same_bits_from_an_iterator_for_any_n_jobs():
    X = gaussian(200_000, 30)
    scatters = [bigpca.summarize(iter(np.split(X, 8)), n_jobs=n_jobs).scatter for n_jobs in (1, 3)]
    np.testing.assert_array_equal(*scatters)


def test_fits_at_once_agree_and_leave_blas_threads_as_found():
    inputs = [gaussian(150_000, 30), gaussian(1000, 520)] * 3
    alone = [results(X) for X in inputs[:2]] * 3
    with threadpool_limits(3, user_api="blas"), ThreadPoolExecutor(4) as pool:
        before = blas_threads()
        assert list(pool.map(results, inputs)) == alone
        assert blas_threads() == before


def test_failure_leaves_blas_threads_as_found():
    X = gaussian(150_000, 30)
    X[-1, -1] = np.nan
    bigpca.PCA().fit(X[:10])  # every BLAS is loaded after this
    with threadpool_limits(3, user_api="blas"):
        before = blas_threads()
        with pytest.raises(ValueError, match="NaN"):
            bigpca.PCA().fit(X)
        assert blas_threads() == before


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("order", "CF")
def test_input_is_never_written_to(dtype, order):
    X, weights = np.asarray(gaussian() + 3, dtype, order), np.full(4000, 2.0)
    original = X.copy()
    pca = bigpca.PCA(whiten=True, scale=True, copy=False)
    pca.fit_transform(X, sample_weight=weights)
    pca.partial_fit(X).inverse_transform(X)
    np.testing.assert_array_equal(X, original)
    np.testing.assert_array_equal(weights, 2)


def test_summaries_are_never_written_to():
    X = gaussian()
    summary = bigpca.summarize(X)
    scatter, mean = summary.scatter.copy(), summary.mean.copy()
    bigpca.PCA(scale=True, center=False).fit(summary + summary)
    assert bigpca.PCA().fit(summary).partial_fit(X).components_.any()
    np.testing.assert_array_equal(summary.scatter, scatter)
    np.testing.assert_array_equal(summary.mean, mean)
