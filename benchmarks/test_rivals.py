"""Every installed rival on the same rows. dask-ml is in test_dask.py, and cuML in test_gpu.py."""

import pytest

import bigpca
from benchmarks import rivals
from benchmarks.data import make_data, make_sparse, variance_error

pytestmark = pytest.mark.filterwarnings("default")

K = 16


@pytest.mark.parametrize(("n", "d"), [(1_000_000, 128), (100_000, 768)])
def test_fit(race, size, n, d):
    X, pca = make_data(size.rows(n, fewest=1000), d), bigpca.PCA(K)
    others = {
        "scikit-learn": rivals.pca_fit("sklearn", X, K),
        "sklearnex": rivals.pca_fit("sklearnex", X, K),
        "FAISS": rivals.faiss_fit(X, K),
        "NumPy": rivals.numpy_fit(X, K),
    }
    assert race(lambda: pca.fit(X), others, error=variance_error(X))["bigpca"].error < 1e-5
    race.fit_work(X, pca)


@pytest.mark.parametrize("storage", ["dense", pytest.param("sparse", marks=pytest.mark.slow_rival)])
def test_cells_to_scores(race, size, storage):
    """scanpy always computes the scores too."""
    counts = make_sparse(size.rows(50_000), size.pick(tiny=200, quick=2000, full=2000), 0.08)
    dense = counts.toarray()
    X = dense if storage == "dense" else counts
    others = {
        "scanpy": rivals.scanpy_fit_transform(X, 50),
        "scikit-learn": lambda: rivals.fit_and_transform(rivals.sklearn_pca(50), X),
    }
    results = race(lambda: rivals.fit_and_transform(bigpca.PCA(50), X), others, error=variance_error(dense))
    assert results["bigpca"].error < 1e-5
